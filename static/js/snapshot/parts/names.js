// How categories, lines of code and other views are named in running text and in cells.

import { h } from "../../lib/dom.js";
import { followInPlace, link } from "../view.js";

/** @import {Child} from "../../lib/dom.js" */
/** @import {Place} from "../../types.js" */
/** @import {Changes} from "../view.js" */

/**
 * @param {string} colour
 * @param {boolean} [isUncertain]
 */
export function swatch(colour, isUncertain) {
  return h("span", { class: isUncertain ? "swatch uncertain" : "swatch", style: { "--color": colour } });
}

/** @param {{colour: string, name: string}} series */
export function seriesName({ colour, name }) {
  return h("span", { class: "row-name" }, swatch(colour), h("span", { class: "truncate" }, name));
}

/**
 * @param {string} text
 * @param {"good" | "warning" | "error" | false} [tone]
 */
export function badge(text, tone) {
  return h("span", { class: tone ? `badge ${tone}` : "badge" }, text);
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
    is_library && file && badge("library"),
  ];
}

/**
 * A link that changes some keys of the view. In a new tab it opens the whole view with them.
 * @param {Changes} changes
 * @param {string} text
 */
export function viewLink(changes, text) {
  const anchor = h("a", { href: link(changes) }, text);
  anchor.addEventListener("pointerdown", () => (anchor.href = link(changes)));
  anchor.addEventListener("click", (event) => followInPlace(event, changes));
  return anchor;
}
