// Memory by type of layer and call site at the cursor, or one forward pass call by call.

import { classes, h } from "../../../lib/dom.js";
import { formatBytes, formatPercent } from "../../../lib/format.js";
import { placeName, swatch } from "../../parts/names.js";
import {
  AMOUNT_COLUMNS,
  amountCells,
  barCell,
  bytesCell,
  minorCell,
  selectableRow,
  table,
} from "../../parts/table.js";
import { NOW, empty, nothingHere, pager, summary } from "../../parts/toolbar.js";
import { selecting } from "../../view.js";

/** @import {Amount, ForwardOrder, Layers} from "../../../types.js" */

const KEPT = "var(--category-activations)";
const FREED = "color-mix(in srgb, var(--category-activations) 30%, transparent)";

/**
 * @param {Layers} layers
 * @param {string | undefined} open The type whose call sites show.
 */
export function byType({ total, rows }, open) {
  const head = summary(`Memory ${NOW}. Select a type to see where it is called.`);
  if (rows.length === 0) return [head, nothingHere()];
  const fullBytes = Math.max(...rows.map(({ sites }) => sites.total.bytes));
  const cells = (/** @type {Amount} */ amount) => amountCells(amount, fullBytes, total);
  const body = rows.flatMap(({ place: layer, sites }) => {
    const isOpen = layer.key === open;
    const caret = h("span", { class: classes({ caret: true, open: isOpen }) });
    const name = [caret, h("span", { class: "truncate" }, layer.name)];
    const siteRows = (isOpen ? sites.rows : []).map(({ place, amount }) => {
      const site = [h("span", { class: "indent" }), ...placeName(place)];
      return selectableRow(selecting({ layer: layer.key, line: place.key }), site, cells(amount));
    });
    return [selectableRow(selecting({ layer: layer.key }), name, cells(sites.total)), ...siteRows];
  });
  return [head, table("Memory at the cursor by type of layer", ["Layer", ...AMOUNT_COLUMNS], body)];
}

/** @param {ForwardOrder | null} forward */
export function inForwardOrder(forward) {
  if (!forward) return [null, empty("The trace holds no forward pass.")];
  const { when, allocated_bytes, kept_bytes, paging, calls } = forward;
  const largest = Math.max(...calls.map((call) => call.allocated_bytes));
  const rows = calls.map(({ layer, line, event, allocated_bytes: added, kept_bytes: kept }) => {
    const parts = [
      { colour: KEPT, bytes: kept },
      { colour: FREED, bytes: added - kept },
    ];
    const name = [h("span", { class: "layer-name truncate" }, layer.name), ...placeName(line)];
    return selectableRow(
      { cursor: String(event), ...selecting({ layer: layer.key, line: line.key }) },
      name,
      [
        barCell(parts, largest, `${formatBytes(kept)} of ${formatBytes(added)} kept`),
        bytesCell(added),
        bytesCell(kept),
        minorCell(kept > 0 && formatPercent(kept, kept_bytes)),
      ],
    );
  });
  const totals = summary(
    `In ${when}: ${formatBytes(allocated_bytes)} added, ${formatBytes(kept_bytes)} of it kept for backward.`,
  );
  const legend = h(
    "th",
    { scope: "col", class: "bar-cell" },
    h("span", { class: "row" }, swatch(KEPT), "Kept", swatch(FREED), "Freed in forward"),
  );
  return [
    h("div", { class: "row wrap grow" }, totals, pager(paging)),
    rows.length > 0
      ? table("The calls of one forward pass", ["Call", legend, ">Added", ">Kept", ">Share"], rows)
      : empty("No call of this pass matches the search."),
  ];
}
