// The chart: the plot, the marks on top of it and the strip below, painted from one viewport.

import { includes } from "../../chart/scale.js";
import { Surface } from "../../chart/surface.js";
import { find } from "../../lib/dom.js";
import { follow } from "../follow.js";
import { ZOOM_KEYS, onViewChange, setView, view, wasCursorMovedAlone } from "../view.js";
import { MARGIN, frameOf, totalAt } from "./frame.js";
import { paintMarks } from "./marks.js";
import { paintPlot } from "./plot.js";
import { Strip } from "./strip.js";
import { CONTENT_KEYS, Viewport } from "./viewport.js";

/** @import {Breakdown} from "../../types.js" */
/** @import {Marks} from "./marks.js" */

export class Timeline {
  element = find("#chart", HTMLElement);
  viewport = new Viewport(() => this.#redraw());
  /** @type {Marks} */
  #marks = {};
  /** @type {Breakdown | undefined} */
  #state;

  #plot = new Surface(find("#plot", HTMLCanvasElement), (context, _, theme) => {
    const frame = this.frame();
    if (!frame) return;
    paintPlot(context, frame, theme);
    this.element.classList.add("painted");
  });
  #overlay = new Surface(find("#marks", HTMLCanvasElement), (context, _, theme) => {
    const frame = this.frame();
    const range = "mark" in view() || view().tab === "range" ? this.#state?.range : undefined;
    if (frame) paintMarks(context, frame, { ...this.#marks, range, hidesPeak: "category" in view() }, theme);
  });
  #strip = new Strip(this.viewport);

  constructor() {
    let width = this.#width();
    const refresh = follow(
      [...CONTENT_KEYS, ...ZOOM_KEYS],
      (view, signal) => this.viewport.load(view, this.#width(), signal),
      this.element,
    );
    onViewChange(() => this.#overlay.redraw());
    new ResizeObserver(() => {
      if (width !== this.#width()) refresh();
      width = this.#width();
    }).observe(this.element);
  }

  #width() {
    return Math.max(1, this.element.clientWidth - MARGIN.left - MARGIN.right);
  }

  #redraw() {
    this.element.classList.toggle("zoomed", this.viewport.isZoomed());
    for (const surface of [this.#plot, this.#overlay, this.#strip.surface]) surface.redraw();
  }

  /** None until data has come. */
  frame() {
    const { chart, whole } = this.viewport;
    return (
      chart && whole && frameOf(chart, whole, this.#plot.size, this.viewport.across(), this.viewport.up())
    );
  }

  /** @param {Marks} changed */
  setMarks(changed) {
    Object.assign(this.#marks, changed);
    this.#overlay.redraw();
  }

  /**
   * The window follows a cursor that has moved out of it.
   * @param {Breakdown} state
   */
  showState(state) {
    const hasMoved = this.#state !== undefined && this.#state.cursor.event !== state.cursor.event;
    this.#state = state;
    this.setMarks({ cursor: state.cursor.x });
    this.#strip.showCursor(state.cursor.x);
    if (hasMoved && wasCursorMovedAlone()) this.viewport.reveal(state.cursor.x);
  }

  /** @param {number} factor */
  zoomAtCursor(factor) {
    const [start, end] = this.viewport.across();
    const position = this.#marks.cursor ?? NaN;
    this.viewport.zoomAround(factor, includes([start, end], position) ? position : (start + end) / 2);
  }

  /** @param {number} event */
  goTo(event) {
    if (event === this.#state?.cursor.event) this.viewport.reveal(this.#state.cursor.x);
    setView({ cursor: event });
  }

  goToPeakInView() {
    const { chart } = this.viewport;
    if (!chart) return;
    const totals = chart.events.map((_, column) => totalAt(chart, column));
    this.goTo(chart.events[totals.indexOf(Math.max(...totals))]);
  }

  goToNextOom() {
    const event = this.#state?.next_oom;
    if (typeof event === "number") this.goTo(event);
  }
}
