// Labels inside a plot. Each takes the first of its spots where it covers no earlier one.

import { includes } from "./scale.js";

/** @import {Box, Point, Scales} from "./scale.js" */
/** @import {Context, Theme} from "./surface.js" */
/** @typedef {Point & {side: "left" | "right"}} Spot The label lies to that side of the point. */

const HEIGHT = 12;
const PADDING = 3;
/** From a line or a marker to its label's middle. */
const RISE = 8;
/** Between the spots along a line. */
const STRIDE = 24;

/**
 * @param {Box} one
 * @param {Box} other
 */
function overlap(one, other) {
  return one.left < other.right && other.left < one.right && one.top < other.bottom && other.top < one.bottom;
}

export class Labels {
  /** @type {Box[]} */
  #taken = [];
  #context;
  #scales;
  #theme;

  /**
   * @param {Context} context
   * @param {Scales} scales
   * @param {Theme} theme
   */
  constructor(context, scales, theme) {
    this.#context = context;
    this.#scales = scales;
    this.#theme = theme;
  }

  /**
   * In bold, next to a marker that stands on the point.
   * @param {string} text
   * @param {Point} point
   */
  atMarker(text, { x, y }) {
    this.#context.font = this.#theme.boldFont;
    this.#place(text, this.#theme.text, [
      { x: x + RISE / 2, y: y - RISE, side: "right" },
      { x: x - RISE / 2, y: y - RISE, side: "left" },
    ]);
    this.#taken.push({ left: x - RISE, right: x + RISE, top: y - RISE, bottom: y });
  }

  /**
   * Above a line, as near as it can be to one of its ends.
   * @param {string} text
   * @param {string} colour
   * @param {"left" | "right"} end
   * @param {(position: number) => number} bytesAt The line's height.
   */
  onLine(text, colour, end, bytesAt) {
    const { plot, x, y } = this.#scales;
    const side = end === "left" ? "right" : "left";
    const stride = end === "left" ? STRIDE : -STRIDE;
    /** @type {Spot[]} */
    const spots = [];
    for (let pixel = plot[end]; includes(x.range, pixel); pixel += stride) {
      const bytes = bytesAt(x.invert(pixel));
      if (includes(y.domain, bytes)) spots.push({ x: pixel, y: y(bytes) - RISE, side });
    }
    this.#context.font = this.#theme.font;
    this.#place(text, colour, spots);
  }

  /**
   * On a patch of the panel's colour, so that it can be read on top of anything.
   * @param {string} text
   * @param {string} colour
   * @param {Spot[]} spots
   */
  #place(text, colour, spots) {
    const context = this.#context;
    const width = context.measureText(text).width + 2 * PADDING;
    const boxes = spots.map(({ x, y, side }) => {
      const [left, top] = [side === "right" ? x : x - width, Math.max(0, y - HEIGHT / 2)];
      return { left, top, right: left + width, bottom: top + HEIGHT };
    });
    const box = boxes.find((box) => this.#isFree(box));
    if (!box) return;
    this.#taken.push(box);
    context.fillStyle = this.#theme.surface;
    context.beginPath();
    context.roundRect(box.left, box.top, width, HEIGHT, PADDING);
    context.fill();
    Object.assign(context, { fillStyle: colour, textAlign: "left" });
    context.fillText(text, box.left + PADDING, box.top + HEIGHT / 2);
  }

  /** @param {Box} box */
  #isFree(box) {
    const { left, right } = this.#scales.plot;
    const isInside = left <= Math.ceil(box.left) && Math.floor(box.right) <= right;
    return isInside && !this.#taken.some((other) => overlap(box, other));
  }
}
