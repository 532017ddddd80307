// Notes pinned to instants: their list, their marks on the chart, and the form that adds one at the cursor.

import { getJson, messageOf, sendJson } from "../lib/api.js";
import { find, h, refill } from "../lib/dom.js";
import { eventName } from "../lib/format.js";
import { onSubmit } from "../lib/forms.js";
import { path } from "../lib/site.js";
import { toast } from "../lib/toast.js";
import { facts, query } from "./facts.js";
import { follow } from "./follow.js";
import { compactButton, signButton } from "./parts/toolbar.js";
import { cursor, setView } from "./view.js";

/** @import {Pin} from "../types.js" */

const route = `/api/v1/snapshots/${facts.id}/pins`;
const list = find("#pins", HTMLElement);
const removed = find("#removed-pins", HTMLDetailsElement);
const dialog = find("#pin-dialog", HTMLDialogElement);
const form = find("form", HTMLFormElement, dialog);

/** @param {number} event */
function describe(event) {
  return event < 0 ? "Before the first event" : `After ${eventName(event)}`;
}

/** @param {Pin} pin */
function eventOf({ event }) {
  return event ?? -1;
}

/** @param {Pin} pin */
function goTo(pin) {
  if (pin.device === facts.device) setView({ cursor: eventOf(pin) });
  else location.assign(path(`/s/${facts.id}`, { device: pin.device, cursor: eventOf(pin) }));
}

/**
 * @param {"POST" | "DELETE"} method
 * @param {string} target Below the route of the pins.
 * @param {() => void} onDone
 */
function change(method, target, onDone) {
  sendJson(method, `${route}/${target}`).then(onDone, (error) => toast(messageOf(error)));
}

/**
 * @param {Pin} pin
 * @param {() => void} onChange
 */
function removedItem(pin, onChange) {
  const restore = compactButton("Restore", () => change("POST", `${pin.id}/restore`, onChange));
  const erase = compactButton("Erase for good", () => change("POST", `${pin.id}/erase`, onChange));
  const text = h("span", { class: "prose" }, pin.text);
  return h("li", { class: "row" }, text, restore, "mayErase" in removed.dataset && erase);
}

/**
 * @param {Pin} pin
 * @param {number} number
 * @param {() => void} onRemoved
 */
function item(pin, number, onRemoved) {
  const remove = () => {
    removed.open = true;
    change("DELETE", pin.id, onRemoved);
  };
  const note = h(
    "button",
    { class: "pin", title: describe(eventOf(pin)), onclick: () => goTo(pin) },
    h("span", { class: "pin-number" }, number),
    h("span", { class: "prose" }, pin.text),
    pin.author && h("span", { class: "muted" }, pin.author),
  );
  return h("li", {}, note, signButton(`Remove note ${number}`, "✕", remove));
}

export function askForPin() {
  find("#pin-instant", HTMLElement).textContent = describe(cursor());
  dialog.showModal();
}

/** @param {import("./chart/timeline.js").Timeline} [timeline] */
export function startPins(timeline) {
  const refresh = follow(["x"], async ({ x }, signal) => {
    /** @type {Pin[][]} */
    const [pins, gone] = await Promise.all(
      [false, true].map((removed) => getJson(route, { removed }, signal)),
    );
    removed.hidden = gone.length === 0;
    find("summary", HTMLElement, removed).textContent = `Removed notes (${gone.length}), kept for 30 days`;
    refill(find("ul", HTMLElement, removed), ...gone.map((pin) => removedItem(pin, refresh)));
    list.hidden = pins.length === 0;
    refill(list, ...pins.map((pin, index) => item(pin, index + 1, refresh)));
    const markOf = async (/** @type {Pin} */ pin) => {
      const marker = await query("marker", { x, cursor: eventOf(pin) }, signal);
      return { number: pins.indexOf(pin) + 1, x: marker.x };
    };
    const here = pins.filter(({ device }) => device === facts.device);
    timeline?.setMarks({ pins: await Promise.all(here.map(markOf)) });
  });
  onSubmit(form, async ({ text }) => {
    await sendJson("POST", route, { device: facts.device, event: cursor() < 0 ? null : cursor(), text });
    dialog.close();
    await refresh();
  });
}
