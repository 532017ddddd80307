// Paints what only a zoom or new data changes: axes, bands, levels and the lanes of steps and phases.

import { drawByteAxis, drawEventAxis } from "../../chart/axes.js";
import { clamp, extentOf, includes } from "../../chart/scale.js";
import { FADED, drawBands, drawLine, fillPiece, floorsOf } from "../../chart/series.js";
import { clipped, snap } from "../../chart/surface.js";
import { labelOf } from "../facts.js";

/** @import {Context, Theme} from "../../chart/surface.js" */
/** @import {Chart, Span} from "../../types.js" */
/** @import {Frame, Lane} from "./frame.js" */

/** @type {Record<string, number[]>} */
const DASHES = { requested: [], allocated: [1, 2], reserved: [5, 3] };
const TINT_OPACITY = 0.24;
/** How much lighter than its band each block is, by turns. */
const BLOCK_SHADES = [0.14, 0.38, 0.22, 0.46, 0.3];
const LABEL_PADDING = 4;
/** A block of this height is parted from the next by a line. */
const PARTED_PIXELS = 3;
/** Fewer letters of a name say nothing. */
const SHORTEST_CUT = 6;

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {Theme} theme
 */
export function paintPlot(context, frame, theme) {
  const { chart, whole, plot, x } = frame;
  drawByteAxis(context, frame, theme);
  const [start, end] = extentOf(chart).map((edge) => clamp(snap(x(edge)), plot.left, plot.right));
  // During a pan the whole trace's data fills in beside the window's, until sharper data comes.
  const parts = /** @type {const} */ ([
    [whole, plot.left, start],
    [chart, start, end],
    [whole, end, plot.right],
  ]);
  for (const [data, left, right] of parts) {
    if (left < right)
      clipped(context, { ...plot, left, right }, () => paintData(context, frame, data, theme));
  }
  if (chart.capacity_bytes !== null && includes(frame.y.domain, chart.capacity_bytes)) {
    drawLine(context, frame, x.domain, [chart.capacity_bytes], { colour: theme.danger });
  }
  drawEventAxis(context, frame, theme, chart.axis);
  for (const lane of frame.lanes) paintLane(context, frame, lane, theme);
}

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {Chart} chart
 * @param {Theme} theme
 */
function paintData(context, frame, chart, theme) {
  if (chart.mode === "allocation") paintBlocks(context, frame, chart);
  else drawBands(context, frame, chart.edges, chart.bands);
  for (const { key, bytes } of chart.lines) {
    drawLine(context, frame, chart.edges, bytes, {
      colour: key === "reserved" ? theme.muted : theme.text,
      dash: DASHES[key],
    });
  }
}

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {Chart} chart
 */
function paintBlocks(context, frame, { edges, bands }) {
  const floors = floorsOf(edges, bands);
  const isSearching = bands.some(({ matched }) => matched);
  context.globalAlpha = isSearching ? FADED : 1;
  const plain = bands.map(({ colour, bytes, is_uncertain }) => ({ colour, bytes, is_uncertain }));
  drawBands(context, frame, edges, plain);
  bands.forEach(({ colour, blocks }, band) => {
    context.fillStyle = isSearching ? colour : "white";
    for (const block of blocks.filter(({ is_match }) => is_match)) {
      const gap = frame.y(0) - frame.y(block.bytes) >= PARTED_PIXELS ? 1 : 0;
      context.globalAlpha = isSearching ? 1 : BLOCK_SHADES[block.id % BLOCK_SHADES.length];
      fillPiece(context, frame, edges, floors[band], block, gap);
    }
  });
  context.globalAlpha = 1;
}

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {Lane} lane
 * @param {Theme} theme
 */
function paintLane(context, { plot, x }, { name, spans, top, bottom }, theme) {
  const middle = (top + bottom) / 2 + 0.5;
  Object.assign(context, { fillStyle: theme.muted, textAlign: "right" });
  context.fillText(name, plot.left - LABEL_PADDING - 2, middle);
  context.textAlign = "center";
  for (const span of spans) {
    const [left, right] = [span.start, span.end].map((edge) =>
      clamp(snap(x(edge)), plot.left, plot.right + 1),
    );
    if (right - left < 2) continue;
    const tint = span.tint ? labelOf(span.tint)?.colour : undefined;
    Object.assign(context, { fillStyle: tint ?? theme.lane, globalAlpha: tint ? TINT_OPACITY : 1 });
    context.fillRect(left, top, right - left - 1, bottom - top);
    Object.assign(context, { fillStyle: theme.text, globalAlpha: 1 });
    const text = fittingName(context, span, right - left - 2 * LABEL_PADDING);
    context.fillText(text, (left + right) / 2, middle);
  }
}

/**
 * @param {Context} context
 * @param {Span} span
 * @param {number} width
 */
function fittingName(context, { name, short_name }, width) {
  const fullWidth = context.measureText(name).width;
  if (fullWidth <= width) return name;
  const letters = Math.floor((name.length * width) / fullWidth) - 2;
  if (!short_name && letters >= SHORTEST_CUT) return `${name.slice(0, letters).replace(/[ .]+$/, "")}…`;
  return context.measureText(short_name).width <= width ? short_name : "";
}
