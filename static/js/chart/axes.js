// Axes with round ticks: bytes upwards, events or time across.

import { BYTE_UNITS, KIB, formatCount } from "../lib/format.js";
import { snap } from "./surface.js";

/** @import {Scale, Scales} from "./scale.js" */
/** @import {Context, Theme} from "./surface.js" */

const BYTE_TICK_PIXELS = 30;
const ACROSS_TICK_PIXELS = 90;
const LABEL_GAP = 6;
const TICK_LENGTH = 3;
const TIME_UNITS = ["µs", "ms", "s"];

/**
 * The next of 1, 2, 5, 10, 20 and so on.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
}

/**
 * Round values in the largest unit that suits them, with as many decimals as tell them apart.
 * @param {Scale} scale
 * @param {number} pixels The least distance between two.
 * @param {number} base
 * @param {string[]} units
 */
function ticks({ domain, range }, pixels, base, units) {
  const least = Math.max(1, ((domain[1] - domain[0]) * pixels) / Math.max(1, Math.abs(range[1] - range[0])));
  const power = Math.min(Math.floor(Math.log(Math.max(1, domain[1])) / Math.log(base)), units.length - 1);
  const [unit, step] = [base ** power, roundStep(least / base ** power)];
  const decimals = Math.max(0, -Math.floor(Math.log10(step)));
  const found = [];
  const first = Math.max(0, Math.ceil(domain[0] / unit / step));
  for (let index = first; index * step * unit <= domain[1]; index += 1) {
    const number = index * step;
    const digits = decimals > 0 ? number.toFixed(decimals) : formatCount(number);
    found.push({ value: number * unit, label: index === 0 ? "0" : `${digits} ${units[power]}`.trim() });
  }
  return found;
}

/**
 * Grid lines across the plot, with labels to its left. Draw it before the data.
 * @param {Context} context
 * @param {Scales} scales
 * @param {Theme} theme
 */
export function drawByteAxis(context, { y, plot }, theme) {
  context.textAlign = "right";
  for (const { value, label } of ticks(y, BYTE_TICK_PIXELS, KIB, BYTE_UNITS)) {
    context.fillStyle = theme.grid;
    context.fillRect(plot.left, snap(y(value)), plot.right - plot.left, 1);
    context.fillStyle = theme.muted;
    context.fillText(label, plot.left - LABEL_GAP, y(value), plot.left - LABEL_GAP - 2);
  }
}

/**
 * Ticks and labels under the plot.
 * @param {Context} context
 * @param {Scales} scales
 * @param {Theme} theme
 * @param {"events" | "time"} [axis] Time is in microseconds. An event's tick is in the middle of its column.
 */
export function drawEventAxis(context, { x, plot }, theme, axis = "events") {
  const units = axis === "time" ? TIME_UNITS : [""];
  const baseline = plot.bottom + TICK_LENGTH + LABEL_GAP + 2;
  context.fillStyle = theme.axis;
  context.fillRect(plot.left, plot.bottom, plot.right - plot.left, 1);
  context.textAlign = "center";
  for (const { value, label } of ticks(x, ACROSS_TICK_PIXELS, 1000, units)) {
    const position = snap(x(axis === "time" ? value : value + 0.5));
    if (position > plot.right) continue;
    const halfWidth = context.measureText(label).width / 2;
    context.fillStyle = theme.axis;
    context.fillRect(position, plot.bottom + 1, 1, TICK_LENGTH);
    context.fillStyle = theme.muted;
    context.fillText(label, Math.min(position, plot.right - halfWidth), baseline);
  }
}
