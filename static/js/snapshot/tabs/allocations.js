// The table of allocations. The server filters, sorts and pages it.

import { h, refill } from "../../lib/dom.js";
import { formatBytes, plural } from "../../lib/format.js";
import { facts, query } from "../facts.js";
import { placeName, seriesName, tensorName } from "../parts/names.js";
import { bytesCell, countCell, minorCell, selectableRow, table } from "../parts/table.js";
import { choice, empty, pager, summary, toolbar } from "../parts/toolbar.js";
import { ACROSS_KEYS, GROUP_KEYS, SEARCH_KEYS, setView, view } from "../view.js";

/** @import {AllocationRow, Allocations} from "../../types.js" */
/** @typedef {{name: string, isNumber?: boolean, cell: (row: AllocationRow) => HTMLElement}} Column */

const SCOPES = { "": "At the cursor", zoom: "In view", all: "All" };
/** @type {Record<string, string[] | undefined>} */
const SCOPE_KEYS = { zoom: ["x", ...ACROSS_KEYS], all: [] };

/** The columns after the line, by the key that sorts them. @type {Record<string, Column | false>} */
const ALL_COLUMNS = {
  size: { name: "Size", isNumber: true, cell: (row) => bytesCell(row.bytes) },
  category: {
    name: "Category",
    cell: ({ label, reason }) => h("td", { title: reason }, seriesName(facts.labels[label])),
  },
  allocated: facts.hasHistory && {
    name: "Allocated at",
    isNumber: true,
    cell: (row) => countCell(row.alloc_event),
  },
  freed: facts.hasHistory && { name: "Freed at", isNumber: true, cell: (row) => countCell(row.free_event) },
  address: facts.hasAddresses && {
    name: "Address",
    cell: (row) => h("td", { class: "mono muted" }, row.address),
  },
  stream: facts.streams.length > 1 && {
    name: "Stream",
    isNumber: true,
    cell: (row) => minorCell(row.stream),
  },
};
const COLUMNS = Object.entries(ALL_COLUMNS).flatMap(([key, column]) => (column ? { key, ...column } : []));

/**
 * @param {{key: string, name: string, isNumber?: boolean}} column
 * @param {Allocations["order"]} order
 */
function sortingHead({ key, name, isNumber }, order) {
  const isSorted = key === (view().sort ?? "size");
  const opposite = order === "ascending" ? "descending" : "ascending";
  const onclick = () => setView({ sort: key, order: isSorted ? opposite : null, page: null });
  const attributes = { scope: "col", class: isNumber && "number", "aria-sort": isSorted && order };
  return h("th", attributes, h("button", { onclick }, name));
}

/** @param {Allocations} allocations */
function allocationsView({ total, order, paging, rows }) {
  const head = toolbar(
    facts.hasHistory && choice("Allocations that are alive", "scope", SCOPES),
    summary(`${plural(total.count, "allocation")}, ${formatBytes(total.bytes)} in all`),
    pager(paging),
  );
  if (rows.length === 0) return [head, empty("No allocation matches here. Widen the search, or choose All.")];
  const columns = [{ key: "line", name: facts.hasRecordedModules ? "Tensor" : "Line" }, ...COLUMNS].map(
    (column) => sortingHead(column, order),
  );
  const cells = (/** @type {AllocationRow} */ row) => COLUMNS.map(({ cell }) => cell(row));
  const body = rows.map((row) =>
    selectableRow({ block: String(row.id) }, tensorName(row) ?? placeName(row.line), cells(row)),
  );
  return [head, table("Allocations", columns, body)];
}

/** @type {import("./tab.js").Tab} */
export const tab = {
  key: "allocations",
  title: "Allocations",
  get keys() {
    const scope = SCOPE_KEYS[view().scope ?? ""] ?? ["cursor"];
    return ["scope", "sort", "order", "page", "depth", ...GROUP_KEYS, ...SEARCH_KEYS, ...scope];
  },
  mount: (panel) => async (view, signal) =>
    refill(panel, ...allocationsView(await query("allocations", view, signal))),
};
