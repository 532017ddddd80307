// The cells, rows and tables that the tabs are made of.

import { classes, h } from "../../lib/dom.js";
import { formatBytes, formatCount, formatPercent, plural } from "../../lib/format.js";
import { facts } from "../facts.js";
import { onViewChange, setView, view, without } from "../view.js";

/** @import {Child} from "../../lib/dom.js" */
/** @import {Amount} from "../../types.js" */
/** @typedef {Record<string, string | null>} Selection Keys of the view. */
/** @typedef {string | HTMLElement | false} Column A name that starts with `>` heads numbers, and one with `~` bars. */

/** @type {Record<string, string | undefined>} */
const COLUMN_CLASSES = { ">": "number", "~": "bar-cell" };
export const AMOUNT_COLUMNS = ["~By category", ">Size", ">Share", ">Blocks"];

/**
 * @param {string} caption For screen readers.
 * @param {Column[]} columns
 * @param {HTMLElement[]} rows
 */
export function table(caption, columns, rows) {
  const head = h("thead", {}, h("tr", {}, columns.map(columnHead)));
  return h("table", { class: "table", "aria-label": caption }, head, h("tbody", {}, rows));
}

/** @param {Column} column */
function columnHead(column) {
  if (typeof column !== "string") return column;
  return h("th", { scope: "col", class: COLUMN_CLASSES[column[0]] }, column.replace(/^[>~]/, ""));
}

/**
 * @param {Child | Child[]} content
 * @param {string} [className]
 */
export function rowHead(content, className) {
  return h("th", { scope: "row", class: className }, content);
}

/**
 * Attributes that show the exact figure on hover.
 * @param {number} bytes
 */
export function exactly(bytes) {
  return { title: plural(bytes, "byte"), "data-bytes": bytes };
}

/**
 * @param {number} bytes
 * @param {boolean} [isMuted]
 */
export function bytesCell(bytes, isMuted = false) {
  const attributes = { class: classes({ number: true, muted: isMuted || bytes === 0 }), ...exactly(bytes) };
  return h("td", attributes, bytes === 0 ? "–" : formatBytes(bytes));
}

/** @param {Child} content A figure of less weight than a size. */
export function minorCell(content) {
  return h("td", { class: "number muted" }, content);
}

/** @param {number | null} count */
export function countCell(count) {
  return minorCell(count === null ? "–" : formatCount(count));
}

/**
 * @param {{colour: string, bytes: number}[]} parts
 * @param {number} fullBytes What would fill the cell.
 * @param {string} title
 */
export function barCell(parts, fullBytes, title) {
  const pieces = parts.map(({ colour, bytes }) =>
    h("span", { style: { background: colour, width: `${(100 * bytes) / Math.max(fullBytes, 1)}%` } }),
  );
  const bar = h("div", { class: "bar", role: "img", "aria-label": title || "Nothing", title }, pieces);
  return h("td", { class: "bar-cell" }, bar);
}

/**
 * @param {number[]} sizes The bytes of each of `facts.labels`.
 * @param {number} fullBytes
 */
export function categoriesCell(sizes, fullBytes) {
  const all = facts.labels.map((label, index) => ({ ...label, bytes: sizes[index] }));
  const parts = all.filter(({ bytes }) => bytes > 0);
  const title = parts.map(({ name, bytes }) => `${name} ${formatBytes(bytes)}`).join(", ");
  return barCell(parts, fullBytes, title);
}

/**
 * The cells under `AMOUNT_COLUMNS`.
 * @param {Amount} amount
 * @param {number} fullBytes What fills the bar.
 * @param {Amount} total
 */
export function amountCells(amount, fullBytes, total) {
  return [
    categoriesCell(amount.labels, fullBytes),
    bytesCell(amount.bytes),
    minorCell(formatPercent(amount.bytes, total.bytes)),
    countCell(amount.count),
  ];
}

/**
 * A row that a click selects, and a second click lets go.
 * @param {Selection} selection
 * @param {Child | Child[]} name The first cell's content.
 * @param {Child[]} cells
 */
export function selectableRow(selection, name, cells) {
  const onclick = () => setView(isSelected(selection) ? without(Object.keys(selection)) : selection);
  const button = h("button", { class: "row-name", type: "button" }, name);
  const row = h("tr", { onclick, "data-selects": JSON.stringify(selection) }, rowHead(button, "fill"), cells);
  markIfSelected(row);
  return row;
}

/** @param {Selection} selection */
function isSelected(selection) {
  return Object.entries(selection).every(([key, value]) => (view()[key] ?? null) === value);
}

/** @param {Element} row */
function markIfSelected(row) {
  row.ariaCurrent = isSelected(JSON.parse(row.getAttribute("data-selects") ?? "{}")) ? "true" : null;
}

onViewChange(() => document.querySelectorAll("[data-selects]").forEach(markIfSelected));
