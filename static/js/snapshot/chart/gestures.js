// Mouse, pen and touch on the chart. They move the viewport at once, which then fetches sharper data.

import { clamp, includes, pointIn } from "../../chart/scale.js";
import { hideTip, showTip } from "../parts/tooltip.js";
import { SELECTION_KEYS, cursor, setView, view } from "../view.js";
import { hitAt, laneAt, spanAt } from "./frame.js";
import { describeColumn, describeSpan, dropLookUp, select } from "./hit.js";
import { endAt, rangeOf } from "./snap.js";

/** @import {Interval, Point} from "../../chart/scale.js" */
/** @import {View} from "../view.js" */
/** @import {Frame} from "./frame.js" */
/** @import {Timeline} from "./timeline.js" */
/** @typedef {{kind: "pan" | "zoom" | "range" | "pinch", frame: Frame, from: Map<number, Point>, hasMoved: boolean}} Drag */

/** A press that moves less than this is a click. A finger is less steady than a mouse. */
const CLICK_PIXELS = { mouse: 4, touch: 10 };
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
  /** The view before the first click of a double click, if it was zoomed. @type {View | undefined} */
  #beforeClick;
  #timeline;
  #viewport;

  /** @param {Timeline} timeline */
  constructor(timeline) {
    const { element, viewport } = timeline;
    this.#timeline = timeline;
    this.#viewport = viewport;
    element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.#press(event));
    element.addEventListener("pointermove", (event) => this.#move(event));
    element.addEventListener("pointerup", (event) => this.#release(event));
    element.addEventListener("pointercancel", () => this.#end());
    element.addEventListener("pointerleave", () => this.#unhover());
    element.addEventListener("mousedown", ({ detail }) => {
      if (detail === 1) this.#beforeClick = viewport.isZoomed() ? view() : undefined;
    });
    element.addEventListener("dblclick", () => this.#reset());
  }

  /** @param {MouseEvent} event */
  #point(event) {
    return pointIn(this.#timeline.element, event);
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    const [frame, point, viewport] = [this.#timeline.frame(), this.#point(event), this.#viewport];
    const { x: across, y: down } = wheelPixels(event);
    // With nothing left to zoom out of, the wheel scrolls the page as it does elsewhere.
    const scrolls = down > Math.abs(across) && !event.ctrlKey && !viewport.isZoomed() && !viewport.isMoving();
    if (!frame || scrolls) return;
    event.preventDefault();
    this.#unhover();
    const factor = Math.exp(clamp(down, -LARGEST_WHEEL_STEP, LARGEST_WHEEL_STEP) * ZOOM_PER_PIXEL);
    if (Math.abs(across) > Math.abs(down)) viewport.panBy(across / (frame.plot.right - frame.plot.left));
    else if (event.altKey || point.x < frame.plot.left) viewport.zoomSizes(factor, frame.y.invert(point.y));
    else viewport.zoomAround(factor, frame.x.invert(point.x));
  }

  /** @param {PointerEvent} event */
  #press(event) {
    const frame = this.#timeline.frame();
    if (!frame || event.button !== 0) return;
    this.#timeline.element.setPointerCapture(event.pointerId);
    this.#timeline.setMarks({ brush: undefined });
    this.#pointers.set(event.pointerId, this.#point(event));
    const kind = this.#kindOf(event);
    this.#drag = { kind, frame, from: new Map(this.#pointers), hasMoved: kind === "pinch" };
  }

  /** @param {PointerEvent} event */
  #kindOf({ shiftKey }) {
    if (this.#pointers.size > 1) return "pinch";
    if (shiftKey) return "range";
    return this.#viewport.isZoomed() ? "pan" : "zoom";
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const [drag, point] = [this.#drag, this.#point(event)];
    const from = drag?.from.get(event.pointerId);
    if (!drag || !from) return this.#hover(event);
    this.#pointers.set(event.pointerId, point);
    drag.hasMoved ||= Math.hypot(point.x - from.x, point.y - from.y) >= clickPixels(event);
    if (!drag.hasMoved) return;
    this.#unhover();
    const { x, y } = drag.frame;
    if (drag.kind === "pinch") {
      this.#pinch(drag);
    } else if (drag.kind === "pan") {
      const up = "top" in view() ? shifted(y.domain, y.invert(from.y) - y.invert(point.y)) : undefined;
      this.#viewport.moveTo(shifted(x.domain, x.invert(from.x) - x.invert(point.x)), { up });
    } else if (drag.kind === "range") {
      const [start, end] = rangeOf(drag.frame, from, point);
      this.#timeline.setMarks({ brush: [start.position, end.position] });
    } else {
      this.#timeline.setMarks({ brush: [x.invert(from.x), x.invert(point.x)] });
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
    this.#viewport.moveTo([left, right]);
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const [drag, point] = [this.#drag, this.#point(event)];
    const from = drag?.from.get(event.pointerId);
    this.#end();
    if (!drag || !from) return;
    const { frame, kind, hasMoved } = drag;
    if (kind === "range") {
      const isWhole = hasMoved || laneAt(frame, from);
      const [start, end] = isWhole ? rangeOf(frame, from, point) : [undefined, endAt(frame, point)];
      setView({ mark: start?.event ?? view().mark ?? cursor(), cursor: end.event, tab: "range" });
    } else if (!hasMoved) {
      this.#click(frame, point);
    } else if (kind === "zoom" && Math.abs(point.x - from.x) >= clickPixels(event)) {
      const ends = [from, point].map(({ x }) => frame.x.invert(clamp(x, ...frame.x.range)));
      this.#viewport.moveTo([Math.min(...ends), Math.max(...ends)]);
    }
  }

  /** The clicks of a double click have moved the cursor and the selection, which is undone. */
  #reset() {
    const before = this.#beforeClick;
    const keys = before ? ["cursor", ...SELECTION_KEYS] : [];
    setView(Object.fromEntries(keys.map((key) => [key, before?.[key]])), { replace: true });
    if (before) dropLookUp();
    this.#viewport.reset();
  }

  #end() {
    this.#pointers.clear();
    this.#drag = undefined;
    this.#timeline.setMarks({ brush: undefined });
  }

  /**
   * @param {Frame} frame
   * @param {Point} point
   */
  #click(frame, point) {
    if (point.x < frame.plot.left) return;
    const span = spanAt(frame, point);
    if (span) this.#viewport.moveTo([span.start, span.end]);
    else select(frame.chart, hitAt(frame, point));
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const [frame, point] = [this.#timeline.frame(), this.#point(event)];
    this.#unhover();
    if (!frame || !includes(frame.x.range, point.x)) return;
    const span = spanAt(frame, point);
    if (span) {
      this.#timeline.element.classList.add("over-span");
      showTip(event, describeSpan(frame.chart, span));
    } else if (point.y <= frame.plot.bottom) {
      const hit = hitAt(frame, point);
      this.#timeline.setMarks({ hover: frame.x.invert(point.x), hoveredBlock: hit.block?.id });
      showTip(event, describeColumn(frame.chart, hit));
    }
  }

  #unhover() {
    this.#timeline.element.classList.remove("over-span");
    this.#timeline.setMarks({ hover: undefined, hoveredBlock: undefined });
    hideTip();
  }
}

/** @param {PointerEvent} event */
function clickPixels({ pointerType }) {
  return pointerType === "mouse" ? CLICK_PIXELS.mouse : CLICK_PIXELS.touch;
}

/**
 * Shift turns the wheel sideways.
 * @param {WheelEvent} event
 * @returns {Point}
 */
function wheelPixels({ deltaX, deltaY, deltaMode, ctrlKey, shiftKey }) {
  const unit = (deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PIXELS_PER_LINE) * (ctrlKey ? PINCH_GAIN : 1);
  return shiftKey ? { x: (deltaX + deltaY) * unit, y: 0 } : { x: deltaX * unit, y: deltaY * unit };
}

/**
 * @param {Interval} interval
 * @param {number} distance
 * @returns {Interval}
 */
function shifted([start, end], distance) {
  return [start + distance, end + distance];
}
