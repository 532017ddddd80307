// Where everything lies on the chart's canvas, and what lies under a point of it.

import { columnAt, linear } from "../../chart/scale.js";

/** @import {Interval, Scale} from "../../chart/scale.js" */
/** @import {Box, Size} from "../../chart/surface.js" */
/** @import {Band, Chart, Piece, Span} from "../types.js" */
/** @typedef {{name: string, spans: Span[], top: number, bottom: number}} Lane */
/** @typedef {{x: number, y: number}} Point */

/**
 * @typedef {object} Frame
 * @property {Chart} chart The sharpest data in hand.
 * @property {Box} plot
 * @property {Scale} x
 * @property {Scale} y
 * @property {Lane[]} lanes
 */

/** `.first-paint` and `.strip` in snapshot.css have the same margins. */
export const MARGIN = { left: 62, right: 12, top: 10 };
const AXIS_HEIGHT = 21;
const LANE_HEIGHT = 16;
const LANE_GAP = 1;

/**
 * @param {Chart} chart
 * @param {Chart} whole That of the whole trace.
 * @param {Size} size
 * @param {Interval} across
 * @param {Interval} up
 * @returns {Frame}
 */
export function frameOf(chart, whole, { width, height }, across, up) {
  // A lane stays when a zoom empties it, so that the plot keeps its height. Only nested ranges come and go.
  const depths = chart.annotations.findLastIndex((spans, depth) => depth === 0 || spans.length > 0) + 1;
  const rows = [
    ...(whole.steps.length > 0 ? [{ name: "Step", spans: chart.steps }] : []),
    ...(whole.steps.length + whole.phases.length > 0 ? [{ name: "Phase", spans: chart.phases }] : []),
    ...chart.annotations
      .slice(0, depths)
      .map((spans, depth) => ({ name: depth === 0 ? "Ranges" : "", spans })),
  ];
  const bottom = height - AXIS_HEIGHT - rows.length * LANE_HEIGHT;
  const plot = { left: MARGIN.left, right: width - MARGIN.right, top: MARGIN.top, bottom };
  const lanes = rows.map((row, index) => {
    const top = bottom + AXIS_HEIGHT + index * LANE_HEIGHT;
    return { ...row, top, bottom: top + LANE_HEIGHT - LANE_GAP };
  });
  return {
    chart,
    plot,
    lanes,
    x: linear(across, [plot.left, plot.right]),
    y: linear(up, [plot.bottom, plot.top]),
  };
}

/**
 * @typedef {object} Hit
 * @property {number} column
 * @property {number} event
 * @property {Band} [band]
 * @property {number} offset Bytes above the band's bottom.
 * @property {Piece} [piece]
 */

/**
 * @param {Frame} frame
 * @param {Point} point
 * @returns {Hit}
 */
export function hitAt({ chart, x, y }, point) {
  const column = columnAt(chart.edges, x.invert(point.x));
  let offset = Math.floor(y.invert(point.y));
  for (const band of offset < 0 ? [] : chart.bands) {
    if (offset < band.bytes[column]) {
      const holds = (/** @type {Piece} */ { first, last, offset: bottom, bytes }) =>
        first <= column && column <= last && bottom <= offset && offset < bottom + bytes;
      return { column, event: chart.events[column], band, offset, piece: band.blocks.find(holds) };
    }
    offset -= band.bytes[column];
  }
  return { column, event: chart.events[column], offset };
}

/**
 * @param {Frame} frame
 * @param {Point} point
 */
export function spanAt({ lanes, x }, point) {
  const lane = lanes.find(({ top, bottom }) => top <= point.y && point.y <= bottom);
  return lane && spanOver(lane.spans, x.invert(point.x));
}

/**
 * @param {Span[]} spans
 * @param {number} position
 */
export function spanOver(spans, position) {
  return spans.find(({ start, end }) => start <= position && position < end);
}

/**
 * @param {Chart} chart
 * @returns {Interval}
 */
export function extentOf({ edges }) {
  return [edges[0], edges[edges.length - 1]];
}

/**
 * @param {Chart} chart
 * @param {number} column
 */
export function totalAt({ bands }, column) {
  return bands.reduce((sum, { key, bytes }) => sum + (key === "held" ? 0 : bytes[column]), 0);
}
