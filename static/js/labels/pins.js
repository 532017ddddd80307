// Notes pinned to instants of the chart: their list, and the form that adds one at the cursor.

import { getJson, messageOf, sendJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { onSubmit } from "../lib/forms.js";
import { toast } from "../lib/toast.js";

/** @typedef {{device: number, event: number | null}} Instant `null` is before the first event. */
/** @typedef {Instant & {id: string, text: string, author: string | null}} Pin */
/**
 * @typedef {object} Host The page that shows the chart.
 * @property {string} snapshotId
 * @property {HTMLElement} container Gets the list, and is hidden while there are no pins.
 * @property {() => Instant} cursor
 * @property {(pin: Pin) => void} onSelect Should move the cursor there.
 * @property {(pins: Pin[]) => void} [onChange] For marks on the chart. The list numbers them from 1, in this order.
 */

/**
 * @param {Host} host
 * @returns {() => void} Asks for a note and pins it to the cursor.
 */
export function mountPins({ snapshotId, container, cursor, onSelect, onChange }) {
  const route = `/api/v1/snapshots/${snapshotId}/pins`;

  async function refresh() {
    /** @type {Pin[]} */
    const pins = await getJson(route);
    container.hidden = pins.length === 0;
    container.replaceChildren(h("ol", { class: "pins", "aria-label": "Pinned notes" }, pins.map(item)));
    onChange?.(pins);
  }

  /**
   * @param {Pin} pin
   * @param {number} index
   */
  function item(pin, index) {
    const remove = () => sendJson("DELETE", `${route}/${pin.id}`).then(refresh).catch(report);
    return h(
      "li",
      {},
      h(
        "button",
        {
          class: "pin",
          type: "button",
          title: `${pin.text}\n${describe(pin)}`,
          onclick: () => onSelect(pin),
        },
        h("span", { class: "pin-number" }, index + 1),
        h("span", { class: "prose" }, pin.text),
        pin.author && h("span", { class: "muted" }, pin.author),
      ),
      h(
        "button",
        { class: "button quiet square compact", "aria-label": `Remove note ${index + 1}`, onclick: remove },
        "×",
      ),
    );
  }

  refresh().catch(report);
  return () => {
    const instant = cursor();
    askForNote(instant, (text) => sendJson("POST", route, { ...instant, text }).then(refresh));
  };
}

/** @param {unknown} error */
function report(error) {
  toast(messageOf(error));
}

/** @param {Instant} instant */
function describe({ event }) {
  return event === null ? "Before the first event" : `After event ${formatCount(event)}`;
}

/**
 * @param {Instant} instant
 * @param {(text: string | undefined) => Promise<void>} save
 */
function askForNote(instant, save) {
  const dialog = h("dialog", { "aria-labelledby": "pin-title" });
  const form = h(
    "form",
    { class: "stack" },
    h("h2", { id: "pin-title" }, "Pin a note"),
    h(
      "label",
      { class: "field" },
      h("span", {}, describe(instant)),
      h("input", { class: "input", name: "text", autocomplete: "off", required: true }),
    ),
    h(
      "div",
      { class: "row end" },
      h("button", { class: "button", type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button", { class: "button primary" }, "Pin"),
    ),
  );
  dialog.append(form);
  dialog.onclose = () => dialog.remove();
  onSubmit(form, ({ text }) => save(text).then(() => dialog.close()));
  document.body.appendChild(dialog).showModal();
}
