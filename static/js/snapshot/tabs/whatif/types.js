// The answers of the routes under `predict/`.

/** @typedef {{key: string, name: string}} Gpu */
/** @typedef {{key: string, title: string, status: "applied" | "already" | "unsupported", note: string}} Change */

/**
 * @typedef {object} Prediction
 * @property {number} peak_bytes
 * @property {number} low_bytes
 * @property {number} high_bytes
 * @property {boolean} is_lower_bound
 * @property {number | null} peak_event
 * @property {string | null} peak_phase
 * @property {Record<string, number>} peak_categories
 * @property {number} recorded_peak_bytes
 * @property {Record<string, number>} recorded_peak_categories
 * @property {Change[]} changes
 * @property {string[]} assumptions
 * @property {{edges: number[], bands: {key: string, bytes: number[]}[], recorded_bytes: number[]}} curves
 */

/**
 * @typedef {object} FitOption
 * @property {string} title
 * @property {Record<string, string | number | boolean | null>} scenario
 * @property {number} peak_bytes
 * @property {number} saved_bytes
 * @property {boolean | null} fits
 */

/**
 * The keys of the verdict are absent until a GPU or a capacity is chosen.
 * @typedef {object} Fit
 * @property {FitOption[]} options
 * @property {boolean} [fits]
 * @property {string | null} [gpu]
 * @property {number} [usable_bytes]
 * @property {number | null} [largest_batch_scale]
 * @property {number | null} [cautious_batch_scale]
 */

/**
 * @typedef {object} Reserved
 * @property {{allocations: number, matching_addresses: number, recorded_reserved_bytes: number,
 *   replayed_reserved_bytes: number}} replay
 * @property {{name: string, reserved_bytes: number, smallest_capacity_bytes: number}[]} settings
 * @property {boolean} is_abridged
 */

export {};
