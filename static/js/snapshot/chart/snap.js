// The range that a drag means. Its ends snap to those of steps and phases, so that it can be exactly one step.

import { hitAt, laneAt, spanOver } from "./frame.js";

/** @import {Point} from "../../chart/scale.js" */
/** @import {Span} from "../../types.js" */
/** @import {Frame} from "./frame.js" */
/** @typedef {{event: number, position: number}} End */

const STEP_PIXELS = 14;
const PHASE_PIXELS = 7;

/**
 * The states before a span's first event and after its last.
 * @param {Span} span
 * @returns {End[]}
 */
function endsOf({ from, to, start, end }) {
  return [
    { event: from - 1, position: start },
    { event: to, position: end },
  ];
}

/**
 * @param {Frame} frame
 * @param {Span[]} spans
 * @param {Point} point
 * @param {number} reach In pixels. The column next to a border is always within reach, however wide it is.
 */
function nearestEnd({ x, chart }, spans, point, reach) {
  const distance = (/** @type {End} */ { position }) => Math.abs(x(position) - point.x);
  const [nearest] = spans.flatMap(endsOf).sort((one, other) => distance(one) - distance(other));
  const columnPixels = (x.range[1] - x.range[0]) / chart.events.length;
  return nearest && distance(nearest) <= Math.max(reach, columnPixels) ? nearest : undefined;
}

/**
 * @param {Frame} frame
 * @param {Point} point
 * @returns {End}
 */
export function endAt(frame, point) {
  const { steps, phases } = frame.chart;
  const free = { event: hitAt(frame, point).event, position: frame.x.invert(point.x) };
  return (
    nearestEnd(frame, steps, point, STEP_PIXELS) ?? nearestEnd(frame, phases, point, PHASE_PIXELS) ?? free
  );
}

/**
 * A drag that begins in a lane under the chart takes in whole spans of that lane.
 * @param {Frame} frame
 * @param {Point} from
 * @param {Point} to
 * @returns {End[]}
 */
export function rangeOf(frame, from, to) {
  const spans = laneAt(frame, from)?.spans ?? [];
  const endOf = (/** @type {Point} */ point) =>
    nearestEnd(frame, frame.chart.steps, point, STEP_PIXELS) ??
    nearestEnd(frame, spans, point, Infinity) ??
    endAt(frame, point);
  const ends = [from, to].map(endOf);
  const within = spanOver(spans, frame.x.invert((from.x + to.x) / 2));
  return within && ends[0].event === ends[1].event ? endsOf(within) : ends;
}
