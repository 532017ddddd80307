// Lays an arena's segments out like words on a page, at one scale, so that area stands for memory.

/** @import {Box, Point} from "../../../chart/scale.js" */
/** @import {SegmentMap} from "../../../types.js" */
/** @typedef {{segment: SegmentMap, start: number, width: number}} Placed `start` counts pixels along all rows. */

const ROW_HEIGHT = 18;
const ROW_PITCH = 22;
const SEGMENT_GAP = 4;
const NARROWEST_SEGMENT = 4;
/** What goes on in another row reaches past the edge, so that its outline stays open there. */
const OVERHANG = 3;
/** Scales come in steps of this factor, so that the map holds still while memory grows a little. */
const SCALE_STEP = Math.SQRT2;
/** Browsers refuse a canvas that is much higher. */
const MOST_ROWS = 360;

export class Flow {
  /** @type {Placed[]} */
  placed = [];
  #end = 0;

  /**
   * @param {SegmentMap[]} segments
   * @param {number} width
   * @param {number} rows How many it should take, if the gaps between segments took none.
   */
  constructor(segments, width, rows) {
    const bytes = segments.reduce((sum, segment) => sum + segment.size_bytes, 0);
    const steps = Math.ceil(Math.log(Math.max(1, bytes / rows)) / Math.log(SCALE_STEP));
    this.width = Math.max(1, Math.floor(width));
    this.bytesPerRow = SCALE_STEP ** steps;
    for (const segment of segments) this.#place(segment);
  }

  get height() {
    return Math.min(Math.ceil(this.#end / this.width), MOST_ROWS) * ROW_PITCH;
  }

  /**
   * A segment is broken across rows only if it is longer than half of one.
   * @param {SegmentMap} segment
   */
  #place(segment) {
    const share = segment.size_bytes / this.bytesPerRow;
    const width = Math.max(NARROWEST_SEGMENT, Math.round(share * this.width));
    let start = this.placed.length > 0 ? this.#end + SEGMENT_GAP : 0;
    const column = start % this.width;
    if (column <= SEGMENT_GAP) start -= column;
    else if (column + width > this.width && width <= this.width / 2) start += this.width - column;
    this.placed.push({ segment, start, width });
    this.#end = start + width;
  }

  /**
   * Where a range of a segment's bytes lies: a box in each row that it touches.
   * @param {Placed} placed
   * @param {number} offset
   * @param {number} bytes
   * @returns {Box[]}
   */
  boxes({ segment, start, width }, offset, bytes) {
    const [from, to] = [offset, offset + bytes].map((at) => start + (at / segment.size_bytes) * width);
    const boxes = [];
    for (let row = Math.floor(from / this.width); row * this.width < to; row += 1) {
      const left = Math.max(from - row * this.width, -OVERHANG);
      const right = Math.min(to - row * this.width, this.width + OVERHANG);
      const top = row * ROW_PITCH + (ROW_PITCH - ROW_HEIGHT) / 2;
      boxes.push({ left, right, top, bottom: top + ROW_HEIGHT });
    }
    return boxes;
  }

  /**
   * The segment under a point, and the byte of it.
   * @param {Point} point
   */
  at({ x, y }) {
    const position = Math.floor(y / ROW_PITCH) * this.width + x;
    const placed = this.placed.findLast(({ start }) => start <= position);
    if (!placed || position >= placed.start + placed.width) return undefined;
    return { placed, offset: ((position - placed.start) / placed.width) * placed.segment.size_bytes };
  }
}
