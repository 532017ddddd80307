// What is alive at the cursor, by the innermost line of the user's own code.

import { refill } from "../../lib/dom.js";
import { formatShare, plural } from "../../lib/format.js";
import { query } from "../facts.js";
import { placeName } from "../parts/names.js";
import { AMOUNT_COLUMNS, amountCells, selectableRow, table } from "../parts/table.js";
import { NOW, choice, empty, nothingHere, summary, toolbar } from "../parts/toolbar.js";
import { SEARCH_KEYS, selecting } from "../view.js";
import { needsStacks } from "./tab.js";

/** @import {Lines} from "../../types.js" */

const DEPTHS = { "": "Your code", library: "Libraries", torch: "PyTorch" };

/** @param {Lines} lines */
function linesView({ total, rows, left_out }) {
  const depths = choice("Whose lines", "depth", DEPTHS, ["line", "layer"]);
  if (rows.length === 0) return [toolbar(depths), nothingHere()];
  const unknown = rows.find(({ place }) => place.key === "none")?.amount.bytes;
  const note = unknown ? `${formatShare(unknown, total.bytes)} has no stack and comes last.` : "";
  const body = rows.map(({ place, amount }) =>
    selectableRow(
      selecting({ line: place.key }),
      placeName(place),
      amountCells(amount, rows[0].amount, total),
    ),
  );
  return [
    toolbar(depths, summary(`Memory ${NOW}, by the line that allocated it. ${note}`)),
    table("Memory at the cursor by line", ["Line", ...AMOUNT_COLUMNS], body),
    left_out > 0 && empty(`And ${plural(left_out, "smaller line")}. A search finds them.`),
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
