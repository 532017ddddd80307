// Where everything lies on the chart's canvas, and what lies under a point of it.

import { columnAt, scalesOf } from "../../chart/scale.js";
import { bandAt, pieceAt } from "../../chart/series.js";

/** @import {Interval, Point, Scales, Size} from "../../chart/scale.js" */
/** @import {Band, Piece, Chart, Span} from "../../types.js" */
/** @typedef {{name: string, spans: Span[], top: number, bottom: number}} Lane */
/** @typedef {Scales & {chart: Chart, whole: Chart, lanes: Lane[]}} Frame */

/** `.first-paint` and `.strip` in snapshot.css have the same margins. */
export const MARGIN = { left: 62, right: 12, top: 10 };
const AXIS_HEIGHT = 21;
const LANE_HEIGHT = 16;
const LANE_GAP = 1;

/**
 * @param {Chart} chart The sharpest data in hand.
 * @param {Chart} whole That of the whole trace.
 * @param {Size} size
 * @param {Interval} across
 * @param {Interval} up
 * @returns {Frame}
 */
export function frameOf(chart, whole, size, across, up) {
  // A lane stays when a zoom empties it, so that the plot keeps its height. Only nested ranges come and go.
  const depths = chart.annotations.findLastIndex((spans, depth) => depth === 0 || spans.length > 0) + 1;
  const nested = chart.annotations.slice(0, depths);
  const rows = [
    ...(whole.steps.length > 0 ? [{ name: "Step", spans: chart.steps }] : []),
    ...(whole.steps.length + whole.phases.length > 0 ? [{ name: "Phase", spans: chart.phases }] : []),
    ...nested.map((spans, depth) => ({ name: depth === 0 ? "Ranges" : "", spans })),
  ];
  const scales = scalesOf(size, { ...MARGIN, bottom: AXIS_HEIGHT + rows.length * LANE_HEIGHT }, across, up);
  const lanes = rows.map((row, index) => {
    const top = scales.plot.bottom + AXIS_HEIGHT + index * LANE_HEIGHT;
    return { ...row, top, bottom: top + LANE_HEIGHT - LANE_GAP };
  });
  return { ...scales, chart, whole, lanes };
}

/**
 * @typedef {object} Hit
 * @property {number} column
 * @property {number} event
 * @property {Band} [band]
 * @property {number} offset Bytes above the band's bottom.
 * @property {Piece} [block]
 */

/**
 * @param {Frame} frame
 * @param {Point} point
 * @returns {Hit}
 */
export function hitAt({ chart, x, y }, point) {
  const column = columnAt(chart.edges, x.invert(point.x));
  const { band, offset } = bandAt(chart.bands, column, y.invert(point.y));
  return {
    column,
    event: chart.events[column],
    band,
    offset,
    block: band && pieceAt(band.blocks, column, offset),
  };
}

/**
 * @param {Frame} frame
 * @param {Point} point
 */
export function laneAt({ lanes }, point) {
  return lanes.find(({ top, bottom }) => top <= point.y && point.y <= bottom);
}

/**
 * @param {Frame} frame
 * @param {Point} point
 */
export function spanAt(frame, point) {
  return spanOver(laneAt(frame, point)?.spans ?? [], frame.x.invert(point.x));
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
 * @param {number} column
 */
export function totalAt({ bands }, column) {
  return bands.reduce((sum, { key, bytes }) => sum + (key === "held" ? 0 : bytes[column]), 0);
}
