// The chart. It holds two answers of the server and never the trace: the whole at a glance, and the window.
//
// A gesture moves a window of its own, which is painted at once from those two. When it pauses, the
// window goes into the view, and the view's change fetches sharp data.

import { clamp } from "../../chart/scale.js";
import { Surface } from "../../chart/surface.js";
import { find } from "../../lib/dom.js";
import { facts, query } from "../facts.js";
import { follow } from "../follow.js";
import { hasDetailPane } from "../tabs/host.js";
import { SEARCH_KEYS, ZOOM_KEYS, cursor, setView, view, wasCursorMovedAlone, without } from "../view.js";
import { MARGIN, extentOf, frameOf, totalAt } from "./frame.js";
import { Gestures } from "./gestures.js";
import { paintMarks } from "./marks.js";
import { paintPlot } from "./plot.js";
import { Strip } from "./strip.js";
import { blockAt } from "./tooltip.js";

/** @import {Interval} from "../../chart/scale.js" */
/** @import {Chart, State} from "../types.js" */
/** @import {Changes, View} from "../view.js" */
/** @import {Frame, Hit} from "./frame.js" */
/** @import {Marks} from "./marks.js" */

const CONTENT_KEYS = ["mode", "x", "levels", "depth", "line", "layer", ...SEARCH_KEYS];
const PAUSE_MS = 70;
/** How long after a zoom the wheel still belongs to the chart and not to the page. */
const MOMENTUM_MS = 500;
const NARROWEST = { events: 8, time: 8, bytes: 2048 };

export class Timeline {
  element = find("#chart", HTMLElement);
  /** @type {Chart | undefined} */
  whole;
  /** @type {Marks} */
  marks = {};
  /** @type {Chart | undefined} */
  #chart;
  /** @type {State | undefined} */
  #state;
  /** What `whole` was fetched for. */
  #content = "";
  /** The window of a gesture, until data for it has come. @type {{across: Interval, up?: Interval} | undefined} */
  #moved;
  #pause = 0;
  #movedAt = -Infinity;

  #plot = new Surface(find("#plot", HTMLCanvasElement), (context, _, theme) => {
    const frame = this.frame();
    if (!frame || !this.whole) return;
    paintPlot(context, frame, this.whole, theme);
    this.element.classList.add("painted");
  });
  #marks = new Surface(find("#marks", HTMLCanvasElement), (context, _, theme) => {
    const frame = this.frame();
    if (frame) paintMarks(context, frame, { ...this.marks, hidesPeak: "category" in view() }, theme);
  });
  #strip = new Strip(this);

  constructor() {
    new Gestures(this.element, this);
    let width = this.#width();
    const refresh = follow(
      [...CONTENT_KEYS, ...ZOOM_KEYS],
      (view, signal) => this.#load(view, signal),
      this.element,
    );
    new ResizeObserver(() => {
      if (width !== this.#width()) refresh();
      width = this.#width();
    }).observe(this.element);
  }

  #width() {
    return Math.max(1, this.element.clientWidth - MARGIN.left - MARGIN.right);
  }

  /**
   * @param {View} view
   * @param {AbortSignal} signal
   */
  async #load(view, signal) {
    const width = this.#width();
    const content = JSON.stringify([width, ...CONTENT_KEYS.map((key) => view[key])]);
    const isZoomed = ZOOM_KEYS.some((key) => key in view);
    /** @type {Promise<Chart> | Chart | undefined} */
    const whole =
      content === this.#content
        ? this.whole
        : query("chart", { ...view, ...without(ZOOM_KEYS), width }, signal);
    [this.whole, this.#chart] = await Promise.all([
      whole,
      isZoomed ? query("chart", { ...view, width }, signal) : whole,
    ]);
    this.#content = content;
    if (!this.#pause) this.#moved = undefined;
    this.#redraw();
  }

  #redraw() {
    this.element.classList.toggle("zoomed", this.isZoomed());
    for (const surface of [this.#plot, this.#marks, this.#strip.surface]) surface.redraw();
  }

  /** @returns {Frame | undefined} None until data has come. */
  frame() {
    const [chart, whole] = [this.#chart, this.whole];
    if (!chart || !whole) return undefined;
    return frameOf(
      chart,
      whole,
      this.#plot.size,
      this.across(),
      this.#sizeZoom() ?? [0, this.#fittedBytes()],
    );
  }

  /** @returns {Interval} The window on the x axis. */
  across() {
    return this.#moved?.across ?? (this.#chart ? extentOf(this.#chart) : [0, 1]);
  }

  /** @returns {Interval | undefined} The window on the y axis, if that is zoomed. */
  #sizeZoom() {
    if (this.#moved || !this.#chart) return this.#moved?.up;
    const { bottom_bytes, top_bytes, fitted_bytes } = this.#chart;
    return bottom_bytes > 0 || top_bytes !== fitted_bytes ? [bottom_bytes, top_bytes] : undefined;
  }

  #fittedBytes() {
    return this.#chart?.fitted_bytes ?? 1;
  }

  isZoomed() {
    return (
      this.whole !== undefined &&
      (String(this.across()) !== String(this.whole.whole) || this.#sizeZoom() !== undefined)
    );
  }

  isMoving() {
    return performance.now() - this.#movedAt < MOMENTUM_MS;
  }

  eventsShown() {
    return this.#chart ? this.#chart.to - this.#chart.from + 1 : facts.events;
  }

  /** @param {Marks} changed */
  setMarks(changed) {
    Object.assign(this.marks, changed);
    this.#marks.redraw();
  }

  /**
   * The window follows a cursor that has moved out of it.
   * @param {State} state
   */
  showState(state) {
    const hasMoved = this.#state !== undefined && this.#state.cursor.event !== state.cursor.event;
    this.#state = state;
    this.setMarks({ cursor: state.cursor.x, mark: state.mark?.x });
    this.#strip.surface.redraw();
    if (hasMoved && wasCursorMovedAlone()) this.#reveal(state.cursor.x);
  }

  /** @param {Marks["block"]} block */
  showLifetime(block) {
    this.setMarks({ block });
  }

  /** @param {number} position */
  #reveal(position) {
    const [start, end] = this.across();
    if (position < start || position > end) this.centreOn(position, { replace: true });
  }

  /**
   * Windows that reach past the trace are pushed back in.
   * @param {Interval} across
   * @param {{up?: Interval, replace?: boolean}} [options] `up` zooms the sizes, which otherwise stay as they are.
   */
  moveTo(across, { up = this.#sizeZoom(), replace = false } = {}) {
    if (!this.whole) return;
    const ceiling = Math.max(this.whole.fitted_bytes, this.#fittedBytes());
    const isSizeZoomed = up && up[1] - up[0] < this.#fittedBytes();
    this.#moved = {
      across: within(across, this.whole.whole, NARROWEST[this.whole.axis]),
      up: isSizeZoomed ? within(up, [0, ceiling], NARROWEST.bytes) : undefined,
    };
    this.#movedAt = performance.now();
    this.#redraw();
    clearTimeout(this.#pause);
    this.#pause = setTimeout(() => {
      this.#pause = 0;
      setView(this.#movedAsKeys(), { gesture: "zoom", replace });
    }, PAUSE_MS);
  }

  /** @returns {Changes} */
  #movedAsKeys() {
    if (!this.#moved || !this.whole) return {};
    const [start, end] = this.#moved.across.map(Math.round);
    const [bottom, top] = this.#moved.up?.map(Math.round) ?? [];
    const across = this.whole.axis === "time" ? { from_us: start, to_us: end } : { from: start, to: end - 1 };
    const isWhole = String([start, end]) === String(this.whole.whole);
    return { ...without(ZOOM_KEYS), ...(isWhole ? {} : across), bottom, top };
  }

  /** @returns {Changes} The same window for either axis. */
  zoomAsEvents() {
    const isAcross = this.#chart && String(extentOf(this.#chart)) !== String(this.#chart.whole);
    return {
      from_us: null,
      to_us: null,
      from: isAcross ? this.#chart?.from : null,
      to: isAcross ? this.#chart?.to : null,
    };
  }

  resetZoom() {
    if (this.whole) this.moveTo(this.whole.whole, { up: [0, Infinity] });
  }

  /**
   * @param {number} factor Below 1 zooms in.
   * @param {number} position Stays where it is.
   */
  zoomAround(factor, position) {
    this.moveTo(scaled(this.across(), factor, position, NARROWEST[this.whole?.axis ?? "events"]));
  }

  /**
   * @param {number} factor
   * @param {number} bytes
   */
  zoomSizes(factor, bytes) {
    const up = this.#sizeZoom() ?? [0, this.#fittedBytes()];
    this.moveTo(this.across(), { up: scaled(up, factor, clamp(bytes, ...up), NARROWEST.bytes) });
  }

  /** @param {number} factor */
  zoomAtCursor(factor) {
    const [[start, end], position = NaN] = [this.across(), this.marks.cursor];
    this.zoomAround(factor, start <= position && position <= end ? position : (start + end) / 2);
  }

  /** @param {number} share Of the window's width. */
  panBy(share) {
    const [start, end] = this.across();
    this.centreOn((start + end) / 2 + share * (end - start));
  }

  /**
   * @param {number} position
   * @param {{replace?: boolean}} [options]
   */
  centreOn(position, options) {
    const [start, end] = this.across();
    this.moveTo([position - (end - start) / 2, position + (end - start) / 2], options);
  }

  /** @param {number} event */
  goTo(event) {
    if (event === cursor() && this.marks.cursor !== undefined) this.#reveal(this.marks.cursor);
    setView({ cursor: event });
  }

  goToPeakInView() {
    const chart = this.#chart;
    const totals = chart?.events.map((_, column) => totalAt(chart, column)) ?? [];
    if (chart) this.goTo(chart.events[totals.indexOf(Math.max(...totals))]);
  }

  goToNextOom() {
    const event = this.#state?.next_oom;
    if (typeof event === "number") this.goTo(event);
  }

  /**
   * Puts the cursor on a column and selects what the click hit there.
   * @param {Frame} frame
   * @param {Hit} hit
   */
  async select({ chart: { mode } }, hit) {
    const key = hit.band?.key === "held" ? undefined : hit.band?.key;
    if (mode === "line" || mode === "layer")
      return setView({ cursor: hit.event, line: null, layer: null, block: null, [mode]: key });
    setView({ cursor: hit.event, block: hit.piece?.id });
    if (!key || hit.piece || (mode === "category" && !hasDetailPane())) return;
    const before = view();
    const block = await blockAt(hit);
    if (view() === before) setView({ block: block?.id }, { replace: true });
  }
}

/**
 * @param {Interval} interval
 * @param {number} factor
 * @param {number} fixed
 * @param {number} narrowest
 * @returns {Interval}
 */
function scaled([start, end], factor, fixed, narrowest) {
  const allowed = Math.max(factor, narrowest / (end - start));
  return [fixed + (start - fixed) * allowed, fixed + (end - fixed) * allowed];
}

/**
 * @param {Interval} interval
 * @param {Interval} bounds
 * @param {number} narrowest
 * @returns {Interval}
 */
function within([start, end], [lowest, highest], narrowest) {
  const length = Math.min(Math.max(end - start, narrowest), highest - lowest);
  const first = clamp((start + end - length) / 2, lowest, highest - length);
  return [first, first + length];
}
