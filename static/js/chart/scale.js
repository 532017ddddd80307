// From values to pixels and back.

/** @typedef {[number, number]} Interval */
/** @typedef {{x: number, y: number}} Point */
/** @typedef {{width: number, height: number}} Size In CSS pixels, like all that is drawn. */
/** @typedef {{left: number, top: number, right: number, bottom: number}} Box */
/** @typedef {((value: number) => number) & {invert: (pixel: number) => number, domain: Interval, range: Interval}} Scale */
/** @typedef {{plot: Box, x: Scale, y: Scale}} Scales */

/**
 * @param {Interval} domain
 * @param {Interval} range
 * @returns {Scale}
 */
export function linear(domain, range) {
  const [low, start] = [domain[0], range[0]];
  const slope = (range[1] - start) / (domain[1] - low || 1);
  const invert = (/** @type {number} */ pixel) => low + (pixel - start) / slope;
  return Object.assign((/** @type {number} */ value) => start + (value - low) * slope, {
    invert,
    domain,
    range,
  });
}

/**
 * @param {Size} size The canvas's.
 * @param {Box} margins
 * @param {Interval} across
 * @param {Interval} up
 * @returns {Scales}
 */
export function scalesOf({ width, height }, margins, across, up) {
  const plot = { ...margins, right: width - margins.right, bottom: height - margins.bottom };
  return { plot, x: linear(across, [plot.left, plot.right]), y: linear(up, [plot.bottom, plot.top]) };
}

/**
 * @param {Element} element
 * @param {MouseEvent} event
 * @returns {Point}
 */
export function pointIn(element, { clientX, clientY }) {
  const { left, top } = element.getBoundingClientRect();
  return { x: clientX - left, y: clientY - top };
}

/**
 * @param {{edges: number[]}} columns
 * @returns {Interval}
 */
export function extentOf({ edges }) {
  return [edges[0], edges[edges.length - 1]];
}

/**
 * @param {Interval} interval
 * @param {number} value
 */
export function includes([start, end], value) {
  return start <= value && value <= end;
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/**
 * The column that holds a position, or the nearest one.
 * @param {number[]} edges In order: column `i` reaches from `edges[i]` to `edges[i + 1]`.
 * @param {number} position
 */
export function columnAt(edges, position) {
  let [low, high] = [0, edges.length - 2];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (edges[middle] <= position) low = middle;
    else high = middle - 1;
  }
  return low;
}
