// The chart's window on the trace. It holds two answers of the server: the whole at a glance, and the window.
//
// A gesture moves a window of its own, which is painted at once from those two. When it pauses, the
// window goes into the view, and the view's change fetches sharp data.

import { clamp, extentOf, includes } from "../../chart/scale.js";
import { facts, query } from "../facts.js";
import { ACROSS_KEYS, GROUP_KEYS, SEARCH_KEYS, ZOOM_KEYS, hasAny, setView, without } from "../view.js";

/** @import {Interval} from "../../chart/scale.js" */
/** @import {Chart} from "../../types.js" */
/** @import {Changes, View} from "../view.js" */

/** The keys of the view that change what the chart shows, as the zoom changes where it looks. */
export const CONTENT_KEYS = ["mode", "x", "levels", "depth", "module_depth", ...GROUP_KEYS, ...SEARCH_KEYS];
const PAUSE_MS = 70;
/** How long after a zoom the wheel still belongs to the chart and not to the page. */
const MOMENTUM_MS = 500;
/** In events or microseconds. */
const NARROWEST_ACROSS = 8;
const NARROWEST_BYTES = 2048;

export class Viewport {
  /** @type {Chart | undefined} */
  whole;
  /** The sharpest data in hand. @type {Chart | undefined} */
  chart;
  /** What `whole` was fetched for. */
  #content = "";
  /** The window of a gesture, until data for it has come. @type {{across: Interval, up?: Interval} | undefined} */
  #moved;
  #pause = 0;
  #movedAt = -Infinity;
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /**
   * @param {View} view
   * @param {number} width
   * @param {AbortSignal} signal
   */
  async load(view, width, signal) {
    const content = JSON.stringify([width, ...CONTENT_KEYS.map((key) => view[key])]);
    const ask = (/** @type {Changes} */ changes) => query("chart", { ...view, ...changes, width }, signal);
    const whole = content === this.#content ? this.whole : ask(without(ZOOM_KEYS));
    [this.whole, this.chart] = await Promise.all([whole, hasAny(ZOOM_KEYS) ? ask({}) : whole]);
    this.#content = content;
    if (!this.#pause) this.#moved = undefined;
    this.#onChange();
  }

  /** @returns {Interval} The window on the x axis. */
  across() {
    return this.#moved?.across ?? (this.chart ? extentOf(this.chart) : [0, 1]);
  }

  /** @returns {Interval} The window on the y axis. */
  up() {
    return this.#sizeZoom() ?? [0, this.#fittedBytes()];
  }

  /** @returns {Interval | undefined} */
  #sizeZoom() {
    if (this.#moved || !this.chart) return this.#moved?.up;
    const { bottom_bytes, top_bytes, fitted_bytes } = this.chart;
    return bottom_bytes > 0 || top_bytes !== fitted_bytes ? [bottom_bytes, top_bytes] : undefined;
  }

  #fittedBytes() {
    return this.chart?.fitted_bytes ?? 1;
  }

  /** @param {Interval} across */
  #isWhole([start, end]) {
    return !this.whole || (start === this.whole.whole[0] && end === this.whole.whole[1]);
  }

  isZoomed() {
    return !this.#isWhole(this.across()) || this.#sizeZoom() !== undefined;
  }

  isMoving() {
    return performance.now() - this.#movedAt < MOMENTUM_MS;
  }

  eventsShown() {
    return this.chart ? this.chart.to - this.chart.from + 1 : facts.events;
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
      across: within(across, this.whole.whole, NARROWEST_ACROSS),
      up: isSizeZoomed ? within(up, [0, ceiling], NARROWEST_BYTES) : undefined,
    };
    this.#movedAt = performance.now();
    this.#onChange();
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
    return { ...without(ZOOM_KEYS), ...(!this.#isWhole([start, end]) && across), bottom, top };
  }

  /** @returns {Changes} The same window for either axis. */
  asEvents() {
    const { chart } = this;
    const events = chart && !this.#isWhole(extentOf(chart)) && { from: chart.from, to: chart.to };
    return { ...without(ACROSS_KEYS), ...events };
  }

  reset() {
    if (this.whole) this.moveTo(this.whole.whole, { up: [0, Infinity] });
  }

  /**
   * @param {number} factor Below 1 zooms in.
   * @param {number} position Stays where it is.
   */
  zoomAround(factor, position) {
    this.moveTo(scaled(this.across(), factor, position, NARROWEST_ACROSS));
  }

  /**
   * @param {number} factor
   * @param {number} bytes
   */
  zoomSizes(factor, bytes) {
    const up = this.up();
    this.moveTo(this.across(), { up: scaled(up, factor, clamp(bytes, ...up), NARROWEST_BYTES) });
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

  /** @param {number} position */
  reveal(position) {
    if (!includes(this.across(), position)) this.centreOn(position, { replace: true });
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
