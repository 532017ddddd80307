// What stands around a tab's table: its controls, its summary, and the message in place of no rows.

import { h } from "../../lib/dom.js";
import { formatCount } from "../../lib/format.js";
import { facts } from "../facts.js";
import { SEARCH_KEYS, hasAny, setView, view, without } from "../view.js";

/** @import {Child} from "../../lib/dom.js" */
/** @import {Paging} from "../../types.js" */

/** When the tables hold. A file without a history has no cursor. */
export const NOW = facts.hasHistory ? "at the cursor" : "in this state";

/**
 * Buttons that set one key of the view.
 * @param {string} label
 * @param {string} key
 * @param {Record<string, string>} names By value; the empty one is the default.
 * @param {{outdated?: string[], chosen?: string}} [options] `outdated` are keys that a new choice takes away.
 */
export function choice(label, key, names, { outdated = ["page"], chosen = view()[key] ?? "" } = {}) {
  const buttons = Object.entries(names).map(([value, name]) => {
    const onclick = () => setView({ ...without(outdated), [key]: value });
    return h("button", { type: "button", onclick, "aria-pressed": String(value === chosen) }, name);
  });
  return h("div", { class: "segmented", role: "group", "aria-label": label }, buttons);
}

/** @param {Pick<Paging, "page" | "pages">} paging */
export function pager({ page, pages }) {
  /** @type {(name: string, sign: string, target: number) => HTMLElement} */
  const button = (name, sign, target) => {
    const turn = signButton(name, sign, () => setView({ page: target }));
    turn.disabled = target < 1 || target > pages || target === page;
    return turn;
  };
  if (pages === 1) return null;
  return h(
    "div",
    { class: "row page-turner" },
    [button("First page", "«", 1), button("Previous page", "‹", page - 1)],
    h("span", { class: "muted" }, `Page ${formatCount(page)} of ${formatCount(pages)}`),
    [button("Next page", "›", page + 1), button("Last page", "»", pages)],
  );
}

/**
 * @param {string} name
 * @param {() => void} onclick
 */
export function compactButton(name, onclick) {
  return h("button", { class: "button compact", type: "button", onclick }, name);
}

/**
 * A button that shows a sign in place of its name.
 * @param {string} name
 * @param {string} sign
 * @param {() => void} onclick
 */
export function signButton(name, sign, onclick) {
  return h(
    "button",
    { class: "button quiet square compact", "aria-label": name, title: name, onclick },
    sign,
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

/** @param {...Child} children */
export function remark(...children) {
  return h("p", { class: "muted" }, children);
}

/** @param {string} message */
export function empty(message) {
  return h("p", { class: "empty" }, message);
}

/** Why there is nothing at the cursor. */
export function nothingHere() {
  return empty(hasAny(SEARCH_KEYS) ? `Nothing ${NOW} matches the search.` : `No memory is in use ${NOW}.`);
}
