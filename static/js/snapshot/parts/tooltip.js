// The page's one tooltip, which follows the pointer over a canvas.

import { pointIn } from "../../chart/scale.js";
import { classes, find, h, refill } from "../../lib/dom.js";
import { dotted } from "../../lib/format.js";

/** @import {Point} from "../../chart/scale.js" */
/** @import {Child} from "../../lib/dom.js" */

const DISTANCE = 14;
const tooltip = find("#tooltip", HTMLElement);

/**
 * @param {Child | Child[]} name
 * @param {string} value
 */
export function tipRow(name, value, isStrong = false) {
  const attributes = { class: classes({ "tooltip-row": true, strong: isStrong }) };
  return h("div", attributes, h("span", { class: "row-name" }, name), h("span", {}, value));
}

/** @param {...unknown} parts */
export function tipNote(...parts) {
  return h("div", { class: "muted" }, dotted(...parts));
}

/**
 * Where to put it on one axis: after the pointer if there is room, else before it.
 * @param {number} pointer
 * @param {number} length
 * @param {number} room
 */
function beside(pointer, length, room) {
  const after = pointer + DISTANCE;
  return after + length <= room ? after : Math.max(0, pointer - DISTANCE - length);
}

/**
 * @param {MouseEvent} event
 * @param {Child[]} rows
 */
export function showTip({ clientX, clientY }, rows) {
  refill(tooltip, ...rows);
  tooltip.hidden = false;
  const { clientWidth, clientHeight } = document.documentElement;
  const left = beside(clientX, tooltip.offsetWidth, clientWidth);
  const top = beside(clientY, tooltip.offsetHeight, clientHeight);
  tooltip.style.translate = `${left}px ${top}px`;
}

export function hideTip() {
  tooltip.hidden = true;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {(point: Point) => Child[] | undefined} describe
 */
export function addTip(canvas, describe) {
  canvas.addEventListener("pointerleave", hideTip);
  canvas.addEventListener("pointermove", (event) => {
    const rows = describe(pointIn(canvas, event));
    if (rows) showTip(event, rows);
    else hideTip();
  });
}
