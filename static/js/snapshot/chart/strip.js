// The overview strip: the whole trace with the window on it. Drag the window or its ends, or draw a new one.

import { clamp, linear, scalesOf } from "../../chart/scale.js";
import { drawBands } from "../../chart/series.js";
import { Surface, snap } from "../../chart/surface.js";
import { find } from "../../lib/dom.js";

/** @import {Interval, Size} from "../../chart/scale.js" */
/** @import {Context, Theme} from "../../chart/surface.js" */
/** @import {Viewport} from "./viewport.js" */

const HANDLE_PIXELS = 5;
const NARROWEST_WINDOW_PIXELS = 3;
const NO_MARGINS = { left: 0, top: 0, right: 0, bottom: 0 };
const CURSORS = { start: "ew-resize", end: "ew-resize", window: "grab", outside: "crosshair" };
const VEIL_OPACITY = 0.68;

export class Strip {
  canvas = find("#strip", HTMLCanvasElement);
  /** From where the pointer is to the window that it means. @type {((position: number) => Interval) | undefined} */
  #drag;
  /** Where a press began, until it has become a drag. @type {number | undefined} */
  #pressedAt;
  #cursor = NaN;

  /** @param {Viewport} viewport */
  constructor(viewport) {
    this.viewport = viewport;
    this.surface = new Surface(this.canvas, (...args) => this.#paint(...args));
    this.canvas.addEventListener("pointerdown", (event) => this.#press(event));
    this.canvas.addEventListener("pointermove", (event) => this.#move(event));
    this.canvas.addEventListener("pointerup", (event) => this.#release(event));
    this.canvas.addEventListener("pointercancel", () => (this.#drag = undefined));
    this.canvas.addEventListener("dblclick", () => viewport.reset());
  }

  /** @param {number} position */
  showCursor(position) {
    this.#cursor = position;
    this.surface.redraw();
  }

  #scale() {
    return linear(this.viewport.whole?.whole ?? [0, 1], [0, this.canvas.clientWidth]);
  }

  /**
   * @param {Context} context
   * @param {Size} size
   * @param {Theme} theme
   */
  #paint(context, { width, height }, theme) {
    const { whole } = this.viewport;
    if (!whole) return;
    const scales = scalesOf({ width, height }, NO_MARGINS, whole.whole, [0, whole.fitted_bytes]);
    const { x } = scales;
    drawBands(context, scales, whole.edges, whole.bands);
    const [left, end] = this.viewport.across().map((position) => snap(x(position)));
    const right = Math.max(end, left + NARROWEST_WINDOW_PIXELS);
    Object.assign(context, { fillStyle: theme.surface, globalAlpha: VEIL_OPACITY });
    context.fillRect(0, 0, left, height);
    context.fillRect(right, 0, width - right, height);
    Object.assign(context, { fillStyle: theme.text, globalAlpha: 1 });
    context.fillRect(snap(x(this.#cursor) - 0.5), 0, 1, height);
    context.strokeStyle = this.viewport.isZoomed() ? theme.accent : theme.axis;
    context.strokeRect(left + 0.5, 0.5, right - left - 1, height - 1);
  }

  /** @param {number} pixel */
  #partAt(pixel) {
    const [left, right] = this.viewport.across().map(this.#scale());
    if (!this.viewport.isZoomed() || pixel < left - HANDLE_PIXELS || pixel > right + HANDLE_PIXELS)
      return "outside";
    if (right - left < 3 * HANDLE_PIXELS) return "window";
    if (pixel <= left + HANDLE_PIXELS) return "start";
    return pixel >= right - HANDLE_PIXELS ? "end" : "window";
  }

  /** @param {PointerEvent} event */
  #press({ pointerId, offsetX, button }) {
    if (button !== 0) return;
    this.canvas.setPointerCapture(pointerId);
    const [start, end] = this.viewport.across();
    const pressed = this.#scale().invert(offsetX);
    const anchor = { start: end, end: start, outside: pressed, window: undefined }[this.#partAt(offsetX)];
    this.#pressedAt = offsetX;
    this.#drag = (position) =>
      anchor === undefined
        ? [start + position - pressed, end + position - pressed]
        : [Math.min(anchor, position), Math.max(anchor, position)];
  }

  /** @param {PointerEvent} event */
  #move({ offsetX }) {
    if (!this.#drag) {
      this.canvas.style.cursor = CURSORS[this.#partAt(offsetX)];
    } else if (
      this.#pressedAt === undefined ||
      Math.abs(offsetX - this.#pressedAt) >= NARROWEST_WINDOW_PIXELS
    ) {
      this.#pressedAt = undefined;
      this.viewport.moveTo(this.#drag(this.#scale().invert(clamp(offsetX, 0, this.canvas.clientWidth))));
    }
  }

  /**
   * A click centres the window there.
   * @param {PointerEvent} event
   */
  #release({ offsetX }) {
    if (this.#drag && this.#pressedAt !== undefined) this.viewport.centreOn(this.#scale().invert(offsetX));
    this.#drag = undefined;
  }
}
