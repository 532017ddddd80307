// Paints what only a zoom or new data changes: axes, bands, levels and the lanes of steps and phases.

import { drawByteAxis, drawEventAxis } from "../../chart/axes.js";
import { clamp, columnAt } from "../../chart/scale.js";
import { FADED, drawBands, drawLabel, drawLine, fillBetween, floorsOf } from "../../chart/series.js";
import { clipped, snap } from "../../chart/surface.js";
import { formatBytes } from "../../lib/format.js";
import { facts } from "../facts.js";
import { extentOf } from "./frame.js";

/** @import {Context, Theme} from "../../chart/surface.js" */
/** @import {Chart, Span} from "../types.js" */
/** @import {Frame, Lane} from "./frame.js" */

/** @type {Record<string, number[]>} */
const DASHES = { requested: [], allocated: [1, 2], reserved: [5, 3] };
/** A phase has a tint of what it mostly allocates. @type {Record<string, string>} */
const PHASE_TINTS = {
  forward: "activations",
  backward: "backward_temporaries",
  optimizer: "optimizer_temporaries",
  zero_grad: "gradients",
};
const TINT_OPACITY = 0.24;
/** How much lighter than its band each block is, by turns. */
const BLOCK_SHADES = [0.14, 0.38, 0.22, 0.46, 0.3];
const LABEL_HEIGHT = 13;
const LABEL_PADDING = 4;

/**
 * @param {Context} context
 * @param {Frame} frame
 * @param {Chart} whole Fills in beside the frame's data during a pan, until sharper data comes.
 * @param {Theme} theme
 */
export function paintPlot(context, frame, whole, theme) {
  const { chart, plot, x, y } = frame;
  drawByteAxis(context, y, plot, theme);
  const [start, end] = extentOf(chart).map((edge) => clamp(snap(x(edge)), plot.left, plot.right));
  const parts = /** @type {const} */ ([
    [whole, plot.left, start],
    [chart, start, end],
    [whole, end, plot.right],
  ]);
  for (const [data, left, right] of parts) {
    if (left < right)
      clipped(context, { ...plot, left, right }, () => paintData(context, frame, data, theme));
  }
  paintLevelNames(context, frame, theme);
  drawEventAxis(context, x, plot, theme, chart.axis);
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
  drawBands(
    context,
    frame,
    edges,
    bands.map(({ colour, bytes }) => ({ colour, bytes })),
  );
  bands.forEach(({ colour, blocks }, band) => {
    context.fillStyle = isSearching ? colour : "white";
    for (const { id, first, last, offset, bytes, is_match } of blocks) {
      if (!is_match) continue;
      const low = (/** @type {number} */ column) => floors[band][column] + offset;
      const gap = frame.y(0) - frame.y(bytes) >= 3 ? 1 : 0;
      context.globalAlpha = isSearching ? 1 : BLOCK_SHADES[id % BLOCK_SHADES.length];
      fillBetween(context, frame, edges, low, (column) => low(column) + bytes, { first, last, gap });
    }
  });
  context.globalAlpha = 1;
}

/**
 * Names the lines at the right edge, and draws the capacity.
 * @param {Context} context
 * @param {Frame} frame
 * @param {Theme} theme
 */
function paintLevelNames(context, frame, theme) {
  const { chart, plot, x, y } = frame;
  const isInside = (/** @type {number} */ bytes) => y.domain[0] <= bytes && bytes <= y.domain[1];
  const column = columnAt(chart.edges, x.domain[1]);
  let lowest = -Infinity;
  for (const { name, bytes } of chart.lines.toReversed().filter(({ bytes }) => isInside(bytes[column]))) {
    lowest = Math.max(y(bytes[column]) - LABEL_HEIGHT / 2 - 1, lowest + LABEL_HEIGHT);
    drawLabel(context, name, [plot.right, lowest], {
      colour: theme.muted,
      rim: theme.surface,
      align: "right",
    });
  }
  const capacity = chart.capacity_bytes;
  if (capacity === null || !isInside(capacity)) return;
  drawLine(context, frame, x.domain, [capacity], { colour: theme.danger });
  const position = /** @type {[number, number]} */ ([
    plot.left + LABEL_PADDING,
    y(capacity) - LABEL_HEIGHT / 2 - 1,
  ]);
  drawLabel(context, `Capacity ${formatBytes(capacity)}`, position, {
    colour: theme.danger,
    rim: theme.surface,
  });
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
    const tint = facts.labels.find(({ key }) => key === PHASE_TINTS[span.kind])?.colour;
    Object.assign(context, { fillStyle: tint ?? theme.lane, globalAlpha: tint ? TINT_OPACITY : 1 });
    context.fillRect(left, top, right - left - 1, bottom - top);
    Object.assign(context, { fillStyle: theme.text, globalAlpha: 1 });
    context.fillText(
      fittingName(context, span, right - left - 2 * LABEL_PADDING),
      (left + right) / 2,
      middle,
    );
  }
}

/**
 * @param {Context} context
 * @param {Span} span
 * @param {number} width
 */
function fittingName(context, { name, short_name, kind }, width) {
  const SHORTEST_CUT = 6;
  const fullWidth = context.measureText(name).width;
  if (fullWidth <= width) return name;
  const letters = Math.floor((name.length * width) / fullWidth) - 2;
  if (kind === "annotation" && letters >= SHORTEST_CUT) return `${name.slice(0, letters)}…`;
  return context.measureText(short_name).width <= width ? short_name : "";
}
