// Paints what lies on top of the bands: labels, OOMs, the cursor, the range and the selected block.

import { Labels } from "../../chart/labels.js";
import { clamp, columnAt, includes } from "../../chart/scale.js";
import { SELECTED_OPACITY, fillPiece, floorsOf } from "../../chart/series.js";
import { clipped, snap } from "../../chart/surface.js";
import { formatBytes } from "../../lib/format.js";

/** @import {Interval} from "../../chart/scale.js" */
/** @import {Context, Theme} from "../../chart/surface.js" */
/** @import {Chart} from "../../types.js" */
/** @import {Frame} from "./frame.js" */

/**
 * Positions on the x axis, each if there is one.
 * @typedef {object} Marks
 * @property {number} [cursor]
 * @property {Interval} [range]
 * @property {number} [hover]
 * @property {Interval} [brush] What a drag has covered so far.
 * @property {{id: number, extent: Interval}} [block]
 * @property {number} [hoveredBlock]
 * @property {{number: number, x: number}[]} [pins]
 * @property {boolean} [hidesPeak]
 */

const POINTER = 4;
const SHADE_OPACITY = 0.16;
const VEIL_OPACITY = 0.55;

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {Marks} marks
 * @param {Theme} theme
 */
export function paintMarks(context, frame, marks, theme) {
  const { cursor, range, hover, brush, block, hoveredBlock, pins = [] } = marks;
  clipped(context, frame.plot, () => {
    if (hoveredBlock !== undefined) fillBlock(context, frame, hoveredBlock, theme.text, 2 * SHADE_OPACITY);
    if (block) fillBlock(context, frame, block.id, theme.text, SELECTED_OPACITY);
  });
  const onAxis = { top: frame.plot.bottom - 1, bottom: frame.plot.bottom + 2, opacity: 1 };
  if (block) shade(context, frame, block.extent, theme.text, onAxis);
  if (brush) shade(context, frame, brush, theme.accent);
  if (range && !brush) paintRange(context, frame, range, theme);
  if (hover !== undefined) rule(context, frame, hover, theme.muted);
  if (cursor !== undefined) paintCursor(context, frame, cursor, theme);
  context.font = theme.boldFont;
  for (const { number, x } of pins) paintPin(context, frame, number, x, theme);
  paintOoms(context, frame, theme);
  const labels = new Labels(context, frame, theme);
  if (!marks.hidesPeak) paintPeak(context, frame, labels, theme);
  nameLines(frame.chart, labels, theme);
}

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {number} id
 * @param {string} colour
 * @param {number} opacity
 */
function fillBlock(context, frame, id, colour, opacity) {
  const { edges, bands } = frame.chart;
  const floors = floorsOf(edges, bands);
  Object.assign(context, { fillStyle: colour, globalAlpha: opacity });
  bands.forEach(({ blocks }, band) => {
    for (const block of blocks) if (block.id === id) fillPiece(context, frame, edges, floors[band], block);
  });
}

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {Interval} interval
 * @param {string} colour
 * @param {{top?: number, bottom?: number, opacity?: number}} [options]
 */
function shade(context, { plot, x }, interval, colour, options = {}) {
  const { top = plot.top, bottom = plot.bottom, opacity = SHADE_OPACITY } = options;
  const [left, right] = interval.map((position) => clamp(snap(x(position)), plot.left, plot.right));
  Object.assign(context, { fillStyle: colour, globalAlpha: opacity });
  context.fillRect(left, top, right - left, bottom - top);
  context.globalAlpha = 1;
}

/**
 * Veils what lies outside it, so that the colours inside stay true.
 * @param {Context} context
 * @param {Frame} frame
 * @param {Interval} range
 * @param {Theme} theme
 */
function paintRange(context, frame, [start, end], theme) {
  shade(context, frame, [frame.x.domain[0], start], theme.surface, { opacity: VEIL_OPACITY });
  shade(context, frame, [end, frame.x.domain[1]], theme.surface, { opacity: VEIL_OPACITY });
  shade(context, frame, [start, end], theme.accent, { bottom: frame.plot.top + 2, opacity: 1 });
  for (const edge of [start, end]) rule(context, frame, edge, theme.accent);
}

/**
 * A vertical line, if the position is in view.
 * @param {Context} context
 * @param {Frame} frame
 * @param {number} position
 * @param {string} colour
 * @returns {number | undefined} Its pixel.
 */
function rule(context, { plot, x }, position, colour) {
  if (!includes(x.domain, position)) return undefined;
  const pixel = snap(x(position) - 0.5);
  context.fillStyle = colour;
  context.fillRect(pixel, plot.top, 1, plot.bottom - plot.top);
  return pixel + 0.5;
}

/**
 * @param {Context} context
 * @param {number} x
 * @param {number} y Of its tip, which points down.
 */
function pointer(context, x, y) {
  context.beginPath();
  context.moveTo(x, y);
  context.lineTo(x - POINTER, y - 1.5 * POINTER);
  context.lineTo(x + POINTER, y - 1.5 * POINTER);
  context.fill();
}

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {number} position
 * @param {Theme} theme
 */
function paintCursor(context, frame, position, theme) {
  const pixel = rule(context, frame, position, theme.text);
  if (pixel === undefined) return;
  context.beginPath();
  context.arc(pixel, frame.plot.top - 2, POINTER - 1, 0, 2 * Math.PI);
  context.fill();
}

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {Theme} theme
 */
function paintOoms(context, frame, theme) {
  const { plot } = frame;
  const width = context.measureText("OOM").width + 2 * POINTER;
  let labelled = -Infinity;
  for (const oom of frame.chart.ooms) {
    const pixel = rule(context, frame, oom.x, theme.danger);
    if (pixel === undefined || pixel - labelled < width) continue;
    const left = Math.min(pixel - width / 2, plot.right - width);
    context.fillRect(left, plot.bottom - 4 * POINTER, width, 4 * POINTER);
    Object.assign(context, { fillStyle: theme.surface, textAlign: "center" });
    context.fillText("OOM", left + width / 2, plot.bottom - 2 * POINTER + 0.5);
    labelled = pixel;
  }
}

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {Labels} labels
 * @param {Theme} theme
 */
function paintPeak(context, { chart: { peak }, x, y }, labels, theme) {
  if (!includes(x.domain, peak.x) || !includes(y.domain, peak.bytes)) return;
  context.fillStyle = theme.text;
  pointer(context, x(peak.x), y(peak.bytes) - 1);
  labels.atMarker(`Peak ${formatBytes(peak.bytes)}`, { x: x(peak.x), y: y(peak.bytes) });
}

/**
 * @param {Chart} chart
 * @param {Labels} labels
 * @param {Theme} theme
 */
function nameLines({ edges, lines, capacity_bytes: capacity }, labels, theme) {
  if (capacity !== null)
    labels.onLine(`Capacity ${formatBytes(capacity)}`, theme.danger, "left", () => capacity);
  for (const { name, bytes } of lines.toReversed()) {
    labels.onLine(name, theme.muted, "right", (position) => bytes[columnAt(edges, position)]);
  }
}

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {number} number
 * @param {number} position
 * @param {Theme} theme
 */
function paintPin(context, frame, number, position, theme) {
  const pixel = rule(context, frame, position, theme.accent);
  if (pixel === undefined) return;
  context.beginPath();
  context.arc(pixel, frame.plot.top, 2 * POINTER, 0, 2 * Math.PI);
  context.fill();
  Object.assign(context, { fillStyle: theme.surface, textAlign: "center" });
  context.fillText(String(number), pixel, frame.plot.top + 0.5);
}
