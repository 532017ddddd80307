// The overview strip: the whole trace with the window on it. Drag the window or its ends, or draw a new one.

import { clamp, linear } from "../../chart/scale.js";
import { drawBands } from "../../chart/series.js";
import { Surface, snap } from "../../chart/surface.js";
import { find } from "../../lib/dom.js";

/** @import {Interval} from "../../chart/scale.js" */
/** @import {Context, Size, Theme} from "../../chart/surface.js" */
/** @import {Timeline} from "./timeline.js" */

const HANDLE_PIXELS = 5;
const NARROWEST_WINDOW_PIXELS = 3;
const VEIL_OPACITY = 0.68;

export class Strip {
  canvas = find("#strip", HTMLCanvasElement);
  /** From where the pointer is to the window that it means. @type {((position: number) => Interval) | undefined} */
  #drag;
  #pressedAt = 0;

  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.surface = new Surface(this.canvas, (...args) => this.#paint(...args));
    this.canvas.addEventListener("pointerdown", (event) => this.#press(event));
    this.canvas.addEventListener("pointermove", (event) => this.#move(event));
    this.canvas.addEventListener("pointerup", (event) => this.#release(event));
    this.canvas.addEventListener("pointercancel", () => (this.#drag = undefined));
    this.canvas.addEventListener("dblclick", () => timeline.resetZoom());
  }

  #scale() {
    return linear(this.timeline.whole?.whole ?? [0, 1], [0, this.canvas.clientWidth]);
  }

  /**
   * @param {Context} context
   * @param {Size} size
   * @param {Theme} theme
   */
  #paint(context, { width, height }, theme) {
    const { whole, marks } = this.timeline;
    if (!whole) return;
    const x = this.#scale();
    drawBands(context, { x, y: linear([0, whole.fitted_bytes], [height, 0]) }, whole.edges, whole.bands);
    const [left, end] = this.timeline.across().map((position) => snap(x(position)));
    const right = Math.max(end, left + NARROWEST_WINDOW_PIXELS);
    Object.assign(context, { fillStyle: theme.surface, globalAlpha: VEIL_OPACITY });
    context.fillRect(0, 0, left, height);
    context.fillRect(right, 0, width - right, height);
    Object.assign(context, { fillStyle: theme.text, globalAlpha: 1 });
    if (marks.cursor !== undefined) context.fillRect(snap(x(marks.cursor) - 0.5), 0, 1, height);
    context.strokeStyle = this.timeline.isZoomed() ? theme.accent : theme.axis;
    context.strokeRect(left + 0.5, 0.5, right - left - 1, height - 1);
  }

  /** @param {number} pixel */
  #partAt(pixel) {
    const [left, right] = this.timeline.across().map(this.#scale());
    if (!this.timeline.isZoomed() || pixel < left - HANDLE_PIXELS || pixel > right + HANDLE_PIXELS)
      return "outside";
    if (right - left < 3 * HANDLE_PIXELS) return "window";
    if (pixel <= left + HANDLE_PIXELS) return "start";
    return pixel >= right - HANDLE_PIXELS ? "end" : "window";
  }

  /** @param {PointerEvent} event */
  #press({ pointerId, offsetX, button }) {
    if (button !== 0) return;
    this.canvas.setPointerCapture(pointerId);
    const [[start, end], pressed, part] = [
      this.timeline.across(),
      this.#scale().invert(offsetX),
      this.#partAt(offsetX),
    ];
    const anchor = { start: end, end: start, outside: pressed, window: undefined }[part];
    this.#pressedAt = offsetX;
    this.#drag = (position) =>
      anchor === undefined
        ? [start + position - pressed, end + position - pressed]
        : [Math.min(anchor, position), Math.max(anchor, position)];
  }

  /** @param {PointerEvent} event */
  #move({ offsetX }) {
    if (!this.#drag) {
      const cursors = { start: "ew-resize", end: "ew-resize", window: "grab", outside: "crosshair" };
      this.canvas.style.cursor = cursors[this.#partAt(offsetX)];
    } else if (Math.abs(offsetX - this.#pressedAt) >= NARROWEST_WINDOW_PIXELS) {
      this.#pressedAt = Infinity;
      this.timeline.moveTo(this.#drag(this.#scale().invert(clamp(offsetX, 0, this.canvas.clientWidth))));
    }
  }

  /**
   * A click centres the window there.
   * @param {PointerEvent} event
   */
  #release({ offsetX }) {
    if (this.#drag && Number.isFinite(this.#pressedAt)) this.timeline.centreOn(this.#scale().invert(offsetX));
    this.#drag = undefined;
  }
}
