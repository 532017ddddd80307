// What the server sends for the Allocator tab. `render::panels::allocator` describes each field.

/** @import {Piece} from "../../../chart/series.js" */

/**
 * @typedef {object} Usage
 * @property {number} in_use_bytes
 * @property {number} pending_bytes
 * @property {number} rounding_bytes
 * @property {number} free_bytes
 * @property {number} held_bytes
 * @property {number} reserved_bytes
 * @property {number} empty_segment_bytes
 * @property {number} largest_free_bytes
 */
/** @typedef {[id: number, offset: number, bytes: number, requested: number, label: number, isPending: boolean]} Block */
/** @typedef {{address: string, size_bytes: number, is_expandable: boolean, location: string | null, blocks: Block[]}} Segment */
/** @typedef {{name: string, is_private: boolean, usage: Usage, segments: Segment[]}} Arena */
/**
 * @typedef {object} Entry
 * @property {number} event
 * @property {string} action
 * @property {number} size_bytes
 * @property {string | null} address
 * @property {string | null} location
 * @property {number | null} block
 * @property {number | null} label
 * @property {number | null} device_free_bytes
 */
/** @typedef {{entries: Entry[], previous_reservation: number | null, next_reservation: number | null}} Nearby */
/** @typedef {{event: number, usage: Usage, arenas: Arena[], nearby: Nearby, settings: [string, string][]}} Allocator */
/** @typedef {Piece & {segment: number, reserved_at: number | null, location: string | null}} Stripe */
/**
 * @typedef {object} History
 * @property {"events" | "time"} axis
 * @property {number[]} edges
 * @property {number[]} events
 * @property {number} highest_bytes
 * @property {{name: string, colour: string, bytes: number[], stripes: Stripe[]}[]} bands
 * @property {number[]} allocated_bytes
 * @property {number} cursor
 */

export {};
