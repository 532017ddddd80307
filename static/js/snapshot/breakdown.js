// The breakdown at the cursor. It is also the legend: a click shows a category alone, or selects a line.

import { classes, find, h, refill } from "../lib/dom.js";
import { dotted, eventName, formatBytes, formatDuration, formatPercent } from "../lib/format.js";
import { facts } from "./facts.js";
import { seriesName, swatch } from "./parts/names.js";
import { bytesCell, exactly, minorCell, rowHead, selectableRow } from "./parts/table.js";
import { GROUP_KEYS, selecting, setView, view } from "./view.js";

/** @import {Breakdown} from "../types.js" */

const root = find("#breakdown", HTMLElement);

/** @param {Breakdown} state */
export function showBreakdown(state) {
  const time = view().x === "time" && state.time_us !== null && formatDuration(state.time_us);
  const when = facts.hasHistory ? dotted(state.when, eventName(state.cursor.event), time) : "";
  const shownBytes = state.rows.reduce((sum, { bytes }) => sum + bytes, 0);
  find("#breakdown-title", HTMLElement).textContent = dotted(state.title, state.only && `${state.only} only`);
  find("#breakdown-when", HTMLElement).textContent = when;
  const rows = state.rows.map((row) => legendRow(row, shownBytes));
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
 * @param {Breakdown["rows"][number]} row
 * @param {number} totalBytes
 */
function legendRow({ key, name, colour, is_uncertain, bytes }, totalBytes) {
  const title = "Uncertain: other kinds of tensor would look the same. Select a block to see the evidence.";
  const label = [
    swatch(colour, is_uncertain),
    h(
      "span",
      { class: classes({ truncate: true, path: view().mode === "module" }), title: name },
      h("bdi", {}, name),
    ),
    is_uncertain && h("span", { class: "badge", title, role: "img", "aria-label": "uncertain" }, "?"),
  ];
  const cells = [bytesCell(bytes), minorCell(bytes > 0 && formatPercent(bytes, totalBytes))];
  const { mode } = view();
  if (key === "") return h("tr", {}, rowHead(seriesName({ colour, name }), "fill"), cells);
  if (mode && GROUP_KEYS.includes(mode)) return selectableRow(selecting({ [mode]: key }), label, cells);
  const isIsolated = isolated().includes(key);
  const isLeftOut = isolated().length > 0 && !isIsolated;
  const button = h("button", { class: "row-name", "aria-pressed": String(isIsolated) }, label);
  const attributes = {
    class: classes({ muted: bytes === 0 || isLeftOut, "left-out": isLeftOut }),
    onclick: (/** @type {MouseEvent} */ { shiftKey }) => isolate(key, shiftKey),
  };
  return h("tr", attributes, rowHead(button, "fill"), cells);
}

function isolated() {
  return view().category?.split(",") ?? [];
}

/**
 * Doing the same again undoes it.
 * @param {string} key
 * @param {boolean} keepsOthers
 */
function isolate(key, keepsOthers) {
  const before = isolated();
  const others = keepsOthers ? before.filter((other) => other !== key) : [];
  const undoes = before.includes(key) && (keepsOthers || before.length === 1);
  setView({ category: (undoes ? others : [...others, key]).join(","), bottom: null, top: null, page: null });
}

/**
 * @param {string} name
 * @param {number} bytes
 */
function level(name, bytes) {
  return h("div", {}, h("dt", {}, name), h("dd", exactly(bytes), formatBytes(bytes)));
}

/** @param {number} bytes */
function heldRow(bytes) {
  const title =
    "Reserved by CUDA graphs and other private pools beyond their live blocks. Nothing else can use it.";
  return h(
    "tr",
    { class: "muted", title },
    rowHead(seriesName(facts.held), "fill"),
    bytesCell(bytes),
    h("td"),
  );
}
