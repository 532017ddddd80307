// The cells, rows and tables that the tabs are made of.

import { h } from "../lib/dom.js";
import { formatBytes, formatCount } from "../lib/format.js";
import { facts } from "./facts.js";
import { SEARCH_KEYS, onViewChange, setView, view, without } from "./view.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Amount, Paging, Place} from "./types.js" */
/** @typedef {Record<string, string | null>} Selection Keys of the view. */

/** @type {Record<string, string | undefined>} */
const COLUMN_CLASSES = { ">": "number", "~": "bar-cell" };

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} microseconds */
export function formatDuration(microseconds) {
  if (microseconds < 1e3) return `${Math.round(microseconds)} µs`;
  return microseconds < 1e6
    ? `${(microseconds / 1e3).toFixed(2)} ms`
    : `${(microseconds / 1e6).toFixed(3)} s`;
}

/** @param {number} event */
export function eventName(event) {
  return event < 0 ? "the start" : `event ${formatCount(event)}`;
}

/**
 * Moves the cursor there.
 * @param {number} event
 */
export function eventLink(event) {
  return h("a", { href: `?device=${facts.device}&cursor=${event}`, "data-view": true }, eventName(event));
}

/** @param {string} colour */
export function swatch(colour) {
  return h("span", { class: "swatch", style: { "--color": colour } });
}

/** @param {number} label */
export function labelName(label) {
  const { colour, name } = facts.labels[label];
  return h("span", { class: "row-name" }, swatch(colour), h("span", { class: "truncate" }, name));
}

/**
 * The exact figure shows on hover.
 * @param {number} bytes
 * @param {string} [extraClass]
 */
export function bytesCell(bytes, extraClass = "") {
  const attributes = { class: `number ${extraClass}`, title: plural(bytes, "byte"), "data-bytes": bytes };
  return h("td", attributes, bytes === 0 ? h("span", { class: "muted" }, "–") : formatBytes(bytes));
}

/**
 * A bar of the amount's categories.
 * @param {Amount} amount
 * @param {number} fullBytes What would fill the cell.
 */
export function barCell({ labels }, fullBytes) {
  const parts = facts.labels
    .map((label, index) => ({ ...label, bytes: labels[index] }))
    .filter(({ bytes }) => bytes);
  const title = parts.map(({ name, bytes }) => `${name} ${formatBytes(bytes)}`).join(", ");
  return h("td", { class: "bar-cell" }, bar(parts, fullBytes, title));
}

/**
 * @param {{colour: string, bytes: number}[]} parts
 * @param {number} fullBytes
 * @param {string} title
 */
export function bar(parts, fullBytes, title) {
  const pieces = parts.map(({ colour, bytes }) =>
    h("span", { style: { background: colour, width: `${(100 * bytes) / Math.max(fullBytes, 1)}%` } }),
  );
  return h("div", { class: "bar", role: "img", "aria-label": title || "Nothing", title }, pieces);
}

/**
 * @param {Place} place
 * @returns {Child[]}
 */
export function placeName({ key, name, function: within, file, is_library }) {
  if (key === "none") return [h("span", { class: "muted" }, name)];
  // The key is a whole path where two files have the same name.
  const folder = key !== name && file?.split(/[\\/]/).at(-2);
  return [
    h("span", { class: "mono", title: file }, folder ? `${folder}/${name}` : name),
    within && h("span", { class: "muted truncate" }, within),
    is_library && file && h("span", { class: "badge" }, "library"),
  ];
}

/**
 * A row that a click selects, and a second click lets go.
 * @param {Selection} selection
 * @param {Child | Child[]} name The first cell's content.
 * @param {...Child} cells
 */
export function selectableRow(selection, name, ...cells) {
  const onclick = () => setView(isSelected(selection) ? without(Object.keys(selection)) : selection);
  const button = h("button", { class: "row-name", type: "button" }, name);
  const attributes = {
    onclick,
    "data-selects": JSON.stringify(selection),
    "aria-current": currency(selection),
  };
  return h("tr", attributes, h("th", { scope: "row", class: "fill" }, button), cells);
}

/** @param {Selection} selection */
function isSelected(selection) {
  return Object.entries(selection).every(([key, value]) => (view()[key] ?? null) === value);
}

/** @param {Selection} selection */
function currency(selection) {
  return isSelected(selection) ? "true" : null;
}

onViewChange(() => {
  for (const row of document.querySelectorAll("[data-selects]")) {
    row.ariaCurrent = currency(JSON.parse(row.getAttribute("data-selects") ?? "{}"));
  }
});

/**
 * @param {string} caption For screen readers.
 * @param {(string | HTMLElement | false)[]} columns A name that starts with `>` heads numbers, and one with `~` bars.
 * @param {HTMLElement[]} rows
 */
export function table(caption, columns, rows) {
  const head = (/** @type {string | HTMLElement | false} */ column) =>
    typeof column === "string"
      ? h("th", { scope: "col", class: COLUMN_CLASSES[column[0]] }, column.replace(/^[>~]/, ""))
      : column;
  const thead = h("thead", {}, h("tr", {}, columns.map(head)));
  return h("table", { class: "table", "aria-label": caption }, thead, h("tbody", {}, rows));
}

/**
 * Buttons that set one key of the view.
 * @param {string} label
 * @param {string} key
 * @param {Record<string, string>} names By value; the empty one is the default.
 * @param {string[]} [outdated] Keys that a new choice takes away.
 */
export function choice(label, key, names, outdated = ["page"]) {
  const buttons = Object.entries(names).map(([value, name]) => {
    const onclick = () => setView({ ...without(outdated), [key]: value });
    return h(
      "button",
      { type: "button", onclick, "aria-pressed": String((view()[key] ?? "") === value) },
      name,
    );
  });
  return h("div", { class: "segmented", role: "group", "aria-label": label }, buttons);
}

/** @param {Paging} paging */
export function pager({ page, pages }) {
  /** @type {(name: string, sign: string, target: number) => HTMLElement} */
  const button = (name, sign, target) => {
    const disabled = target < 1 || target > pages || target === page;
    const onclick = () => setView({ page: target });
    return h("button", { class: "button quiet square compact", "aria-label": name, disabled, onclick }, sign);
  };
  if (pages === 1) return null;
  return h(
    "div",
    { class: "row pager" },
    [button("First page", "«", 1), button("Previous page", "‹", page - 1)],
    h("span", { class: "muted" }, `Page ${formatCount(page)} of ${formatCount(pages)}`),
    [button("Next page", "›", page + 1), button("Last page", "»", pages)],
  );
}

/** @param {...Child} children The strip above a tab's content. */
export function toolbar(...children) {
  return h("div", { class: "tab-toolbar" }, children);
}

/** @param {...Child} children */
export function summary(...children) {
  return h("span", { class: "muted grow" }, children);
}

/** @param {string} message */
export function empty(message) {
  return h("p", { class: "empty" }, message);
}

/** Why there is nothing at the cursor. */
export function nothingHere() {
  const isFiltered = SEARCH_KEYS.some((key) => key in view());
  return empty(isFiltered ? "Nothing at the cursor matches the search." : "Nothing is alive at the cursor.");
}

/**
 * Replaces an element's content. The keyboard's focus stays on the control of the same name.
 * @param {HTMLElement} element
 * @param {...Child} children
 */
export function refill(element, ...children) {
  const nameOf = (/** @type {Element} */ control) => control.ariaLabel ?? control.textContent;
  const focused = document.activeElement;
  const name = focused && focused !== element && element.contains(focused) ? nameOf(focused) : undefined;
  element.replaceChildren(...h("div", {}, children).childNodes);
  if (name === undefined) return;
  const twin = [...element.querySelectorAll("button:enabled, a, input, summary")].find(
    (other) => nameOf(other) === name,
  );
  (twin instanceof HTMLElement ? twin : element).focus({ preventScroll: true });
}
