// The table of allocations. The server filters, sorts and pages it.

import { h } from "../../lib/dom.js";
import { formatBytes, formatCount } from "../../lib/format.js";
import { facts, query } from "../facts.js";
import {
  bytesCell,
  choice,
  empty,
  labelName,
  pager,
  placeName,
  plural,
  refill,
  selectableRow,
  summary,
  table,
  toolbar,
} from "../parts.js";
import { SEARCH_KEYS, setView, view } from "../view.js";

/** @import {Allocation, Amount, Paging} from "../types.js" */
/** @typedef {{total: Amount, order: "ascending" | "descending", paging: Paging, rows: Allocation[]}} Allocations */

const SCOPES = { "": "At the cursor", zoom: "In view", all: "All" };

/** @param {number | null} number */
function countCell(number) {
  return h("td", { class: "number muted" }, number === null ? "–" : formatCount(number));
}

/** @type {{key: string, name: string, isNumber?: boolean, isShown: boolean, cell: (row: Allocation) => HTMLElement}[]} */
const ALL_COLUMNS = [
  {
    key: "category",
    name: "Category",
    isShown: true,
    cell: ({ label, reason }) => h("td", { title: reason }, labelName(label)),
  },
  { key: "size", name: "Size", isNumber: true, isShown: true, cell: ({ bytes }) => bytesCell(bytes) },
  {
    key: "allocated",
    name: "Allocated",
    isNumber: true,
    isShown: facts.hasHistory,
    cell: (row) => countCell(row.alloc_event),
  },
  {
    key: "freed",
    name: "Freed",
    isNumber: true,
    isShown: facts.hasHistory,
    cell: (row) => countCell(row.free_event),
  },
  {
    key: "address",
    name: "Address",
    isShown: facts.hasAddresses,
    cell: ({ address }) => h("td", { class: "mono muted" }, address),
  },
  {
    key: "stream",
    name: "Stream",
    isNumber: true,
    isShown: facts.streams.length > 1,
    cell: ({ stream }) => h("td", { class: "number muted" }, stream),
  },
];
const COLUMNS = ALL_COLUMNS.filter(({ isShown }) => isShown);

/**
 * @param {{key: string, name: string, isNumber?: boolean}} column
 * @param {Allocations["order"]} order
 */
function sortingHead({ key, name, isNumber }, order) {
  const isSorted = key === (view().sort ?? "size");
  const opposite = order === "ascending" ? "descending" : "ascending";
  const onclick = () => setView({ sort: key, order: isSorted ? opposite : null, page: null });
  const attributes = { scope: "col", class: isNumber && "number", "aria-sort": isSorted && order };
  return h("th", attributes, h("button", { class: "sort", type: "button", onclick }, name));
}

/** @param {Allocations} allocations */
function allocationsView({ total, order, paging, rows }) {
  const head = toolbar(
    facts.hasHistory && choice("Allocations that are alive", "scope", SCOPES),
    summary(`${plural(total.count, "allocation")}, ${formatBytes(total.bytes)} in all`),
    pager(paging),
  );
  if (rows.length === 0) return [head, empty("No allocation matches here. Widen the search, or choose All.")];
  const columns = [{ key: "line", name: "Line" }, ...COLUMNS].map((column) => sortingHead(column, order));
  const body = rows.map((row) =>
    selectableRow({ block: String(row.id) }, placeName(row.line), ...COLUMNS.map(({ cell }) => cell(row))),
  );
  return [head, table("Allocations", columns, body)];
}

/** @type {import("./index.js").Tab} */
export const tab = {
  key: "allocations",
  title: "Allocations",
  get keys() {
    const scope = { zoom: ["x", "from", "to", "from_us", "to_us"], all: [] }[view().scope ?? ""] ?? [
      "cursor",
    ];
    return ["scope", "sort", "order", "page", "depth", "line", "layer", ...SEARCH_KEYS, ...scope];
  },
  mount: (panel) => async (view, signal) =>
    refill(panel, ...allocationsView(await query("allocations", view, signal))),
};
