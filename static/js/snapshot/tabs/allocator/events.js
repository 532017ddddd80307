// The trace's entries around the cursor. The arrow keys step through them.

import { h } from "../../../lib/dom.js";
import { dotted, formatBytes, formatCount } from "../../../lib/format.js";
import { facts } from "../../facts.js";
import { swatch } from "../../parts/names.js";
import { signButton } from "../../parts/toolbar.js";
import { cursor, moveCursor, setView } from "../../view.js";

/** @import {Allocator, EventRow} from "../../../types.js" */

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

/** @param {EventRow} entry */
function note({ location, device_free_bytes }) {
  return device_free_bytes === null ? location : `${formatBytes(device_free_bytes)} free on the device`;
}

/**
 * @param {EventRow} entry
 * @param {boolean} isCurrent
 */
function option(entry, isCurrent) {
  const { event, action, size_bytes, address, label } = entry;
  const kind = action === "oom" ? "failure" : action.startsWith("segment") && "reservation";
  const attributes = {
    id: `event-${event}`,
    role: "option",
    class: kind,
    title: dotted(address, entry.location),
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

/** A button that moves the cursor to an event, if there is one. */
class Jump {
  /** @type {number | null} */
  #target = null;

  /**
   * @param {string} name
   * @param {string} sign
   */
  constructor(name, sign) {
    this.button = signButton(name, sign, () => this.#target !== null && setView({ cursor: this.#target }));
  }

  /** @param {number | null} event */
  aimAt(event) {
    this.#target = event;
    // A button that is disabled outright would drop the keyboard's focus.
    this.button.ariaDisabled = String(event === null);
  }
}

export class EventList {
  /** @type {EventRow | undefined} */
  #current;
  /** The event whose block is to be selected. @type {number | undefined} */
  #awaited;
  #list = h("ul", { role: "listbox", tabindex: 0, "aria-label": "Events around the cursor" });
  #previous = new Jump("Previous segment event", "↑");
  #next = new Jump("Next segment event", "↓");
  #head = h(
    "div",
    { class: "row small" },
    h("b", { class: "grow" }, "Events"),
    h("span", { class: "muted" }, "Segment events"),
    [this.#previous.button, this.#next.button],
  );
  element = h("div", { class: "allocator-events" }, this.#head, this.#list);

  constructor() {
    this.#list.addEventListener("keydown", (event) => {
      if (event.key in STEPS) moveCursor(STEPS[event.key]);
      else if (event.key === "Enter") this.#selectBlock();
      else return;
      event.preventDefault();
    });
    this.#list.addEventListener("dblclick", () => this.#selectBlock());
  }

  /** That of the cursor's event. If the list has not caught up with the cursor yet, it waits for that. */
  #selectBlock() {
    this.#awaited = this.#current?.event === cursor() ? undefined : cursor();
    if (this.#awaited === undefined) setView({ block: this.#current?.block });
  }

  /** @param {Allocator} allocator */
  show({ event, nearby }) {
    this.#current = nearby.entries.find((entry) => entry.event === event);
    this.#list.replaceChildren(...nearby.entries.map((entry) => option(entry, entry === this.#current)));
    if (this.#current) this.#list.setAttribute("aria-activedescendant", `event-${event}`);
    else this.#list.removeAttribute("aria-activedescendant");
    this.#previous.aimAt(nearby.previous_reservation);
    this.#next.aimAt(nearby.next_reservation);
    if (event === this.#awaited) this.#selectBlock();
    else this.#awaited = undefined;
  }
}
