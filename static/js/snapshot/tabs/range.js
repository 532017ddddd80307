// What each line allocated, freed and left behind between the mark and the cursor, or in the cursor's step.

import { h, refill } from "../../lib/dom.js";
import { eventName, formatBytes, plural } from "../../lib/format.js";
import { query } from "../facts.js";
import { placeName } from "../parts/names.js";
import { bytesCell, countCell, rowHead, selectableRow, table } from "../parts/table.js";
import { compactButton, empty, signButton, summary, toolbar } from "../parts/toolbar.js";
import { SEARCH_KEYS, cursor, selecting, setView, view } from "../view.js";
import { needsHistory } from "./tab.js";

/** @import {Range, Turnover} from "../../types.js" */

const COLUMNS = ["Line", ">Allocated", ">Freed", ">Left behind", ">Blocks left", ">Net change"];

/** @param {Turnover} flow */
function flowCells({ allocated_bytes, freed_bytes, left_bytes, left_count }) {
  const net = allocated_bytes - freed_bytes;
  const change = net === 0 ? "–" : `${net > 0 ? "+" : ""}${formatBytes(net)}`;
  return [
    bytesCell(allocated_bytes),
    bytesCell(freed_bytes),
    bytesCell(left_bytes),
    countCell(left_count || null),
    h("td", { class: net === 0 ? "number muted" : "number", "data-bytes": net }, change),
  ];
}

/**
 * @param {string} name
 * @param {string} sign
 * @param {Range["next"]} ends
 */
function stepButton(name, sign, ends) {
  const button = signButton(name, sign, () => setView({ mark: ends?.[0], cursor: ends?.[1] }));
  button.disabled = !ends;
  return button;
}

/** @param {Range} range */
function rangeView({ start, end, name, previous, next, total, rows, left_out }) {
  const needsHint = !("mark" in view()) && matchMedia("(hover: hover)").matches;
  const hint = needsHint ? " Shift-drag in the chart to choose another range." : "";
  const head = toolbar(
    h(
      "div",
      { class: "row page-turner" },
      stepButton("Previous step", "‹", previous),
      stepButton("Next step", "›", next),
    ),
    summary(
      name && h("b", { class: "range-name" }, `${name}: `),
      `${name ? "from" : "From"} ${eventName(start)} to ${eventName(end)}.${hint}`,
    ),
    compactButton("Start at the cursor", () => setView({ mark: cursor() })),
  );
  if (start === end) return [head, empty("Now move the cursor to the range's other end.")];
  if (rows.length === 0) return [head, empty("Nothing was allocated or freed in this range.")];
  const body = [
    h("tr", { class: "total" }, rowHead("All lines"), flowCells(total)),
    ...rows.map((row) =>
      selectableRow(selecting({ line: row.place.key }), placeName(row.place), flowCells(row)),
    ),
  ];
  return [
    head,
    table("Changes in the range by line", COLUMNS, body),
    left_out > 0 && empty(`And ${plural(left_out, "smaller line")}.`),
  ];
}

/** @type {import("./tab.js").Tab} */
export const tab = {
  key: "range",
  title: "Range",
  keys: ["cursor", "mark", "depth", ...SEARCH_KEYS],
  unavailable: needsHistory,
  mount: (panel) => async (view, signal) => refill(panel, ...rangeView(await query("range", view, signal))),
};
