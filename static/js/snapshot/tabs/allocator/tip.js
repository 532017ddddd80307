// A tooltip that follows the pointer over a canvas.

import { clamp } from "../../../chart/scale.js";
import { h } from "../../../lib/dom.js";

/** @import {Child} from "../../../lib/dom.js" */
/** @typedef {{x: number, y: number}} Point */

const DISTANCE = 14;
const tip = h("div", { class: "tooltip allocator-tip", hidden: true, "aria-hidden": "true" });

/**
 * @param {Child | Child[]} name
 * @param {string} value
 */
export function tipRow(name, value, isStrong = false) {
  const attributes = { class: isStrong ? "tooltip-row strong" : "tooltip-row" };
  return h("div", attributes, h("span", { class: "row-name" }, name), h("span", {}, value));
}

/** @param {MouseEvent} event */
export function pointOf({ offsetX, offsetY }) {
  return { x: offsetX, y: offsetY };
}

export function hideTip() {
  tip.hidden = true;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {(point: Point) => Child[] | undefined} describe
 */
export function addTip(canvas, describe) {
  canvas.addEventListener("pointerleave", hideTip);
  canvas.addEventListener("pointermove", (event) => {
    const rows = describe(pointOf(event));
    tip.hidden = !rows;
    if (!rows) return;
    canvas.after(tip);
    tip.replaceChildren(h("div", {}, rows));
    const left = clamp(event.clientX + DISTANCE, 0, document.documentElement.clientWidth - tip.offsetWidth);
    const fitsBelow = event.clientY + DISTANCE + tip.offsetHeight <= innerHeight;
    const top = fitsBelow ? event.clientY + DISTANCE : event.clientY - DISTANCE - tip.offsetHeight;
    tip.style.translate = `${left}px ${top}px`;
  });
}
