// What is alive at the cursor, by the innermost line of the user's own code.

import { refill } from "../../lib/dom.js";
import { formatShare, plural } from "../../lib/format.js";
import { query } from "../facts.js";
import { placeName } from "../parts/names.js";
import { AMOUNT_COLUMNS, amountCells, selectableRow, table } from "../parts/table.js";
import { NOW, choice, empty, nothingHere, summary, toolbar } from "../parts/toolbar.js";
import { SEARCH_KEYS, selecting } from "../view.js";
import { needsStacks } from "./tab.js";

/** @import {Child} from "../../lib/dom.js" */
/** @import {Lines, Place} from "../../types.js" */

const DEPTHS = { "": "Your code", library: "Libraries", torch: "PyTorch" };

/**
 * @param {Lines} groups
 * @param {string} key The key of the view that a row sets.
 * @param {string} heading
 * @param {(place: Place) => Child | Child[]} nameOf
 */
export function groupTable({ total, rows, left_out }, key, heading, nameOf) {
  if (rows.length === 0) return [nothingHere()];
  const fullBytes = Math.max(...rows.map(({ amount }) => amount.bytes));
  const body = rows.map(({ place, amount }) =>
    selectableRow(selecting({ [key]: place.key }), nameOf(place), amountCells(amount, fullBytes, total)),
  );
  return [
    table(`Memory at the cursor by ${key}`, [heading, ...AMOUNT_COLUMNS], body),
    left_out > 0 && empty(`And ${plural(left_out, "smaller row")}. A search finds them.`),
  ];
}

/** @param {Lines} lines */
function linesView(lines) {
  const depths = choice("Whose lines", "depth", DEPTHS, { outdated: ["line", "layer"] });
  const unknown = lines.rows.find(({ place }) => place.key === "none")?.amount.bytes;
  const note = unknown ? `${formatShare(unknown, lines.total.bytes)} has no stack and comes last.` : "";
  return [
    toolbar(depths, summary(`Memory ${NOW}, by the line that allocated it. ${note}`)),
    ...groupTable(lines, "line", "Line", placeName),
  ];
}

/** @type {import("./tab.js").Tab} */
export const tab = {
  key: "code",
  title: "Code",
  keys: ["cursor", "depth", ...SEARCH_KEYS],
  unavailable: needsStacks,
  mount: (panel) => async (view, signal) => refill(panel, ...linesView(await query("lines", view, signal))),
};
