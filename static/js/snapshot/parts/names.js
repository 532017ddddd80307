// How categories, lines of code and other views are named in running text and in cells.

import { h } from "../../lib/dom.js";
import { followInPlace, link } from "../view.js";

/** @import {Child} from "../../lib/dom.js" */
/** @import {AllocationRow, Place} from "../../types.js" */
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
export function placeName({ key, name, function: within, file, source, is_library }) {
  if (key === "none") return [h("span", { class: "muted" }, name)];
  // The key is a whole path where two files have the same name.
  const folder = key !== name && file?.split(/[\\/]/).at(-2);
  return [
    h("span", { class: "mono", title: file }, h("bdi", {}, folder ? `${folder}/${name}` : name)),
    within && h("span", { class: source ? "muted within" : "muted truncate within" }, within),
    source && h("code", { class: "muted truncate source", title: source }, source),
    is_library && file && badge("library"),
  ];
}

/**
 * A block as the tensor in it: `lm_head output, 8×256×50257, float32`.
 * @param {Pick<AllocationRow, "module" | "tensor">} block
 * @returns {Child[] | null}
 */
export function tensorName({ module, tensor }) {
  if (!tensor) return null;
  return [
    module && h("span", { class: "mono" }, module),
    module && " ",
    h("span", { class: "tensor" }, tensor),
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
