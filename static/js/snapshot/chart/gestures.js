// Mouse, pen and touch on the chart. They move the window at once; the timeline fetches sharper data.

import { clamp } from "../../chart/scale.js";
import { cursor, setView, view } from "../view.js";
import { hitAt, spanAt } from "./frame.js";
import { hideTooltip, showColumn, showSpan } from "./tooltip.js";

/** @import {Interval} from "../../chart/scale.js" */
/** @import {Frame, Point} from "./frame.js" */
/** @import {Timeline} from "./timeline.js" */
/** @typedef {{kind: "pan" | "zoom" | "range" | "pinch", frame: Frame, from: Map<number, Point>, hasMoved: boolean}} Drag */

/** A press that moves less than this is a click. */
const CLICK_PIXELS = 4;
const ZOOM_PER_PIXEL = 0.002;
/** A pinch on a touchpad comes as a wheel with Ctrl, in much smaller steps. */
const PINCH_GAIN = 5;
const LARGEST_WHEEL_STEP = 400;
const PIXELS_PER_LINE = 32;

export class Gestures {
  /** @type {Map<number, Point>} */
  #pointers = new Map();
  /** @type {Drag | undefined} */
  #drag;

  /**
   * @param {HTMLElement} element
   * @param {Timeline} timeline
   */
  constructor(element, timeline) {
    this.element = element;
    this.timeline = timeline;
    element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.#press(event));
    element.addEventListener("pointermove", (event) => this.#move(event));
    element.addEventListener("pointerup", (event) => this.#release(event));
    element.addEventListener("pointercancel", () => this.#end());
    element.addEventListener("pointerleave", () => this.#hover());
    element.addEventListener("dblclick", () => timeline.resetZoom());
  }

  /** @param {MouseEvent} event */
  #point({ clientX, clientY }) {
    const { left, top } = this.element.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    const [frame, point] = [this.timeline.frame(), this.#point(event)];
    if (!frame) return;
    const unit =
      (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PIXELS_PER_LINE) *
      (event.ctrlKey ? PINCH_GAIN : 1);
    const [across, down] = (
      event.shiftKey ? [event.deltaX + event.deltaY, 0] : [event.deltaX, event.deltaY]
    ).map((delta) => delta * unit);
    const factor = Math.exp(clamp(down, -LARGEST_WHEEL_STEP, LARGEST_WHEEL_STEP) * ZOOM_PER_PIXEL);
    // With nothing left to zoom out of, the wheel scrolls the page as it does elsewhere.
    if (down > Math.abs(across) && !event.ctrlKey && !this.timeline.isZoomed() && !this.timeline.isMoving())
      return;
    event.preventDefault();
    this.#hover();
    if (Math.abs(across) > Math.abs(down)) this.timeline.panBy(across / (frame.plot.right - frame.plot.left));
    else if (event.altKey || point.x < frame.plot.left)
      this.timeline.zoomSizes(factor, frame.y.invert(point.y));
    else this.timeline.zoomAround(factor, frame.x.invert(point.x));
  }

  /** @param {PointerEvent} event */
  #press(event) {
    const frame = this.timeline.frame();
    if (!frame || event.button !== 0) return;
    this.element.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, this.#point(event));
    const plain = this.timeline.isZoomed() ? "pan" : "zoom";
    const kind = this.#pointers.size > 1 ? "pinch" : event.shiftKey ? "range" : plain;
    this.#drag = { kind, frame, from: new Map(this.#pointers), hasMoved: kind === "pinch" };
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const [drag, point] = [this.#drag, this.#point(event)];
    const from = drag?.from.get(event.pointerId);
    if (!drag || !from) return this.#hover(point);
    this.#pointers.set(event.pointerId, point);
    drag.hasMoved ||= Math.hypot(point.x - from.x, point.y - from.y) >= CLICK_PIXELS;
    if (!drag.hasMoved) return;
    hideTooltip();
    const { x, y } = drag.frame;
    if (drag.kind === "pinch") {
      this.#pinch(drag);
    } else if (drag.kind === "pan") {
      const sizes = "top" in view() ? shifted(y.domain, y.invert(from.y) - y.invert(point.y)) : undefined;
      this.timeline.moveTo(shifted(x.domain, x.invert(from.x) - x.invert(point.x)), { up: sizes });
      this.timeline.setMarks({ hover: undefined });
    } else {
      this.timeline.setMarks({ hover: undefined, brush: [x.invert(from.x), x.invert(point.x)] });
    }
  }

  /**
   * Keeps under each finger what it first touched.
   * @param {Drag} drag
   */
  #pinch({ frame: { x }, from }) {
    const [first, second] = [...from.values()].map((point) => x.invert(point.x));
    const [firstPixel, secondPixel] = [...this.#pointers.values()].map((point) => point.x);
    const perPixel = (second - first) / (secondPixel - firstPixel);
    if (!(perPixel > 0 && Number.isFinite(perPixel))) return;
    const [left, right] = x.range.map((pixel) => first + (pixel - firstPixel) * perPixel);
    this.timeline.moveTo([left, right]);
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const [drag, point] = [this.#drag, this.#point(event)];
    const from = drag?.from.get(event.pointerId);
    this.#end();
    if (!drag || !from) return;
    const { frame, kind, hasMoved } = drag;
    const [start, end] = [from, point].map((end) => hitAt(frame, end).event);
    if (kind === "range") {
      setView({ mark: hasMoved ? start : (view().mark ?? cursor()), cursor: end, tab: "range" });
    } else if (!hasMoved) {
      this.#click(frame, point);
    } else if (kind === "zoom" && Math.abs(point.x - from.x) >= CLICK_PIXELS) {
      const [left, right] = [from.x, point.x]
        .sort((a, b) => a - b)
        .map((pixel) => frame.x.invert(clamp(pixel, ...frame.x.range)));
      this.timeline.moveTo([left, right]);
    }
  }

  #end() {
    this.#pointers.clear();
    this.#drag = undefined;
    this.timeline.setMarks({ brush: undefined });
  }

  /**
   * @param {Frame} frame
   * @param {Point} point
   */
  #click(frame, point) {
    if (point.x < frame.plot.left) return;
    const span = spanAt(frame, point);
    if (span) this.timeline.moveTo([span.start, span.end]);
    else this.timeline.select(frame, hitAt(frame, point));
  }

  /** @param {Point} [point] None once the pointer has left. */
  #hover(point) {
    const frame = this.timeline.frame();
    const isAcross = frame && point && frame.plot.left <= point.x && point.x <= frame.plot.right;
    const span = isAcross ? spanAt(frame, point) : undefined;
    const hit = isAcross && point.y <= frame.plot.bottom ? hitAt(frame, point) : undefined;
    this.element.classList.toggle("over-span", span !== undefined);
    this.timeline.setMarks({ hover: hit && point && frame?.x.invert(point.x), hoveredBlock: hit?.piece?.id });
    if (isAcross && span) showSpan(frame.chart, span, point);
    else if (isAcross && hit) showColumn(frame.chart, hit, point);
    else hideTooltip();
  }
}

/**
 * @param {Interval} interval
 * @param {number} distance
 * @returns {Interval}
 */
function shifted([start, end], distance) {
  return [start + distance, end + distance];
}
