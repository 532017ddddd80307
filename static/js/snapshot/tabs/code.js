// What is alive at the cursor, by the innermost line of the user's own code.

import { h } from "../../lib/dom.js";
import { formatBytes, formatCount, formatPercent } from "../../lib/format.js";
import { query } from "../facts.js";
import {
  barCell,
  bytesCell,
  choice,
  summary,
  toolbar,
  empty,
  nothingHere,
  placeName,
  plural,
  refill,
  selectableRow,
  table,
} from "../parts.js";
import { SEARCH_KEYS } from "../view.js";
import { needsStacks } from "./needs.js";

/** @import {Amount, Lines} from "../types.js" */

const DEPTHS = { "": "Your code", library: "Libraries", torch: "PyTorch" };

export const AMOUNT_COLUMNS = ["~By category", ">Size", ">Share", ">Blocks"];

/**
 * @param {Amount} amount
 * @param {Amount} largest Fills the bar.
 * @param {Amount} total
 */
export function amountCells(amount, largest, total) {
  return [
    barCell(amount, Math.max(largest.bytes, amount.bytes)),
    bytesCell(amount.bytes),
    h("td", { class: "number muted" }, formatPercent(amount.bytes, total.bytes)),
    h("td", { class: "number muted" }, formatCount(amount.count)),
  ];
}

/** @param {Lines} lines */
function linesView({ total, rows, left_out }) {
  const depths = choice("Whose lines", "depth", DEPTHS, ["line", "layer"]);
  if (rows.length === 0) return [toolbar(depths), nothingHere()];
  const unknown = rows.find(({ place }) => place.key === "none")?.amount.bytes;
  const note = unknown
    ? `${formatBytes(unknown)} (${formatPercent(unknown, total.bytes)}) has no stack and comes last.`
    : "";
  const body = rows.map(({ place, amount }) =>
    selectableRow(
      { line: place.key, layer: null, block: null },
      placeName(place),
      ...amountCells(amount, rows[0].amount, total),
    ),
  );
  return [
    toolbar(depths, summary(`Alive at the cursor, by innermost line. ${note}`)),
    table("Memory at the cursor by line", ["Line", ...AMOUNT_COLUMNS], body),
    left_out > 0 && empty(`And ${plural(left_out, "smaller line")}. A search finds them.`),
  ];
}

/** @type {import("./index.js").Tab} */
export const tab = {
  key: "code",
  title: "Code",
  keys: ["cursor", "depth", ...SEARCH_KEYS],
  unavailable: needsStacks,
  mount: (panel) => async (view, signal) => refill(panel, ...linesView(await query("lines", view, signal))),
};
