// From values to pixels and back.

/** @typedef {[number, number]} Interval */
/** @typedef {((value: number) => number) & {invert: (pixel: number) => number, domain: Interval, range: Interval}} Scale */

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
