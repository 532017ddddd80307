// The trace's entries around the cursor. The arrow keys step through them.

import { clamp } from "../../../chart/scale.js";
import { h } from "../../../lib/dom.js";
import { formatBytes, formatCount } from "../../../lib/format.js";
import { facts } from "../../facts.js";
import { swatch } from "../../parts.js";
import { cursor, setView } from "../../view.js";

/** @import {Allocator, Entry} from "./types.js" */

const PAGE_EVENTS = 15;
/** @type {Record<string, number>} */
const STEPS = {
  ArrowUp: -1,
  ArrowDown: 1,
  PageUp: -PAGE_EVENTS,
  PageDown: PAGE_EVENTS,
  Home: -Infinity,
  End: Infinity,
};

/** @param {number} distance */
function step(distance) {
  setView({ cursor: clamp(cursor() + distance, -1, facts.events - 1) }, { gesture: "step" });
}

/** @param {Entry} entry */
function note({ location, device_free_bytes }) {
  return device_free_bytes === null ? location : `${formatBytes(device_free_bytes)} free on the device`;
}

/**
 * @param {Entry} entry
 * @param {boolean} isCurrent
 */
function option(entry, isCurrent) {
  const { event, action, size_bytes, address, label } = entry;
  const kind = action === "oom" ? "failure" : action.startsWith("segment") && "reservation";
  const attributes = {
    id: `event-${event}`,
    role: "option",
    class: kind,
    title: [address, entry.location].filter(Boolean).join(" · "),
    "aria-selected": String(isCurrent),
    onclick: () => setView({ cursor: event }),
  };
  return h(
    "li",
    attributes,
    h("span", { class: "number muted" }, formatCount(event)),
    h("span", { class: "row-name" }, swatch(label === null ? "none" : facts.labels[label].colour), action),
    h("span", { class: "number" }, formatBytes(size_bytes)),
    h("span", { class: "muted truncate" }, note(entry)),
  );
}

export class EventList {
  /** @type {Entry | undefined} */
  #current;
  #list = h("ul", { role: "listbox", tabindex: 0, "aria-label": "Events around the cursor" });
  #jumps = [
    ["↑", "Previous segment event"],
    ["↓", "Next segment event"],
  ].map(([sign, name]) =>
    h(
      "button",
      { class: "button quiet square compact", type: "button", "aria-label": name, title: name },
      sign,
    ),
  );
  element = h(
    "div",
    { class: "allocator-events" },
    h(
      "div",
      { class: "row small" },
      h("b", { class: "grow" }, "Events"),
      h("span", { class: "muted" }, "Segment events"),
      this.#jumps,
    ),
    this.#list,
  );

  constructor() {
    this.#list.addEventListener("keydown", (event) => {
      if (event.key in STEPS) step(STEPS[event.key]);
      else if (event.key === "Enter") setView({ block: this.#current?.block });
      else return;
      event.preventDefault();
    });
    this.#list.addEventListener("dblclick", () => setView({ block: this.#current?.block }));
    for (const button of this.#jumps)
      button.onclick = () => button.value && setView({ cursor: button.value });
  }

  /** @param {Allocator} allocator */
  show({ event, nearby }) {
    this.#current = nearby.entries.find((entry) => entry.event === event);
    this.#list.replaceChildren(...nearby.entries.map((entry) => option(entry, entry === this.#current)));
    if (this.#current) this.#list.setAttribute("aria-activedescendant", `event-${event}`);
    else this.#list.removeAttribute("aria-activedescendant");
    [nearby.previous_reservation, nearby.next_reservation].forEach((target, index) => {
      // A button that is disabled outright would drop the keyboard's focus.
      Object.assign(this.#jumps[index], { value: target ?? "", ariaDisabled: String(target === null) });
    });
  }
}
