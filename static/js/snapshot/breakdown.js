// The breakdown at the cursor. It is also the legend: a click shows a category alone, or selects a line.

import { find, h } from "../lib/dom.js";
import { formatBytes, formatPercent } from "../lib/format.js";
import { facts } from "./facts.js";
import { bytesCell, eventName, formatDuration, plural, refill, selectableRow, swatch } from "./parts.js";
import { setView, view } from "./view.js";

/** @import {State} from "./types.js" */

const root = find("#breakdown", HTMLElement);

/** @param {State} state */
export function showBreakdown(state) {
  const time = state.time_us !== null && formatDuration(state.time_us);
  const when = facts.hasHistory
    ? [state.when, eventName(state.cursor.event), view().x === "time" && time]
    : [];
  find("#breakdown-title", HTMLElement).textContent = state.title;
  find("#breakdown-when", HTMLElement).textContent = when.filter(Boolean).join(" · ");
  const rows = state.rows.map((row) => legendRow(row, state.cursor.bytes));
  refill(find("tbody", HTMLElement, root), ...rows, state.held_bytes > 0 && heldRow(state.held_bytes));
  refill(
    find("#levels", HTMLElement),
    level("Requested", state.cursor.bytes),
    level("Allocated", state.allocated_bytes),
    state.reserved_bytes > 0 && level("Reserved", state.reserved_bytes),
  );
  find("#inferred", HTMLElement).hidden = state.inferred === null;
  find("#inferred summary", HTMLElement).textContent = state.inferred;
  find("#inferred p", HTMLElement).textContent = state.recording_advice;
}

/**
 * @param {State["rows"][number]} row
 * @param {number} totalBytes
 */
function legendRow({ key, name, colour, bytes }, totalBytes) {
  const label = [swatch(colour), h("span", { class: "truncate" }, name)];
  const cells = [
    bytesCell(bytes),
    h("td", { class: "number muted" }, bytes > 0 && formatPercent(bytes, totalBytes)),
  ];
  const head = (/** @type {HTMLElement} */ content) => h("th", { scope: "row", class: "fill" }, content);
  const { mode } = view();
  if (key === "") return h("tr", {}, head(h("span", { class: "row-name" }, label)), cells);
  if (mode === "line" || mode === "layer") {
    return selectableRow({ line: null, layer: null, block: null, [mode]: key }, label, ...cells);
  }
  const isolated = view().category?.split(",") ?? [];
  const isIsolated = isolated.includes(key);
  const onclick = (/** @type {MouseEvent} */ { shiftKey }) => {
    const others = shiftKey ? isolated.filter((other) => other !== key) : [];
    const keeps = !isIsolated || (!shiftKey && isolated.length > 1);
    setView({ category: (keeps ? [...others, key] : others).join(","), bottom: null, top: null, page: null });
  };
  const button = h(
    "button",
    { class: "row-name", type: "button", "aria-pressed": String(isIsolated) },
    label,
  );
  const classes = [bytes === 0 && "muted", isolated.length > 0 && !isIsolated && "muted left-out"];
  return h("tr", { onclick, class: classes.filter(Boolean).join(" ") }, head(button), cells);
}

/**
 * @param {string} name
 * @param {number} bytes
 */
function level(name, bytes) {
  const figure = h("dd", { title: plural(bytes, "byte"), "data-bytes": bytes }, formatBytes(bytes));
  return h("div", {}, h("dt", {}, name), figure);
}

/** @param {number} bytes */
function heldRow(bytes) {
  const title =
    "Reserved by CUDA graphs and other private pools beyond their live blocks. Nothing else can use it.";
  const name = h("span", { class: "row-name", title }, swatch(facts.held.colour), facts.held.name);
  return h("tr", { class: "muted" }, h("th", { scope: "row" }, name), bytesCell(bytes), h("td"));
}
