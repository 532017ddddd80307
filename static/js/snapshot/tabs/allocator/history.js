// Reserved memory over the zoom, a stripe for each segment, under a line of what is allocated.

import { drawByteAxis, drawEventAxis } from "../../../chart/axes.js";
import { columnAt, linear } from "../../../chart/scale.js";
import { drawBands, drawLine, fillBetween, floorsOf } from "../../../chart/series.js";
import { Surface, clipped, snap } from "../../../chart/surface.js";
import { h } from "../../../lib/dom.js";
import { formatBytes } from "../../../lib/format.js";
import { eventName, swatch } from "../../parts.js";
import { setView } from "../../view.js";
import { addTip, pointOf, tipRow } from "./tip.js";

/** @import {Context, Size, Theme} from "../../../chart/surface.js" */
/** @import {History} from "./types.js" */
/** @import {Point} from "./tip.js" */

const MARGINS = { left: 58, top: 8, right: 4, bottom: 22 };
const HEADROOM = 1.05;
/** How much paler than its band each segment is, by turns. */
const SHADES = [0.12, 0.4, 0.24, 0.52];

/**
 * @param {History} history
 * @param {Size} size
 */
function frameOf({ edges, highest_bytes }, { width, height }) {
  const plot = { ...MARGINS, right: width - MARGINS.right, bottom: height - MARGINS.bottom };
  const x = linear([edges[0], edges[edges.length - 1]], [plot.left, plot.right]);
  return { plot, x, y: linear([0, highest_bytes * HEADROOM], [plot.bottom, plot.top]) };
}

/**
 * @param {Context} context
 * @param {History} history
 * @param {Size} size
 * @param {Theme} theme
 */
function paint(context, history, size, theme) {
  const { edges, bands } = history;
  const frame = frameOf(history, size);
  const { plot, x, y } = frame;
  drawByteAxis(context, y, plot, theme);
  clipped(context, plot, () => {
    drawBands(context, frame, edges, bands);
    const floors = floorsOf(edges, bands);
    context.fillStyle = theme.surface;
    bands.forEach(({ stripes }, band) => {
      for (const { segment, first, last, offset, bytes } of stripes) {
        const low = (/** @type {number} */ column) => floors[band][column] + offset;
        context.globalAlpha = SHADES[segment % SHADES.length];
        fillBetween(context, frame, edges, low, (column) => low(column) + bytes, { first, last });
      }
    });
    context.globalAlpha = 1;
    drawLine(context, frame, edges, history.allocated_bytes, { colour: theme.text, width: 1.5 });
    context.fillStyle = theme.accent;
    context.fillRect(snap(x(history.cursor)) - 1, plot.top, 2, plot.bottom - plot.top);
  });
  drawEventAxis(context, x, plot, theme, history.axis);
}

export class HistoryView {
  /** @type {History | undefined} */
  #history;
  #canvas = h("canvas", { role: "img" });
  #legend = h("div", { class: "allocator-key" });
  #surface = new Surface(this.#canvas, (context, size, theme) => {
    if (this.#history) paint(context, this.#history, size, theme);
  });
  element = h("div", { class: "segment-history" }, this.#canvas, this.#legend);

  constructor() {
    addTip(this.#canvas, (point) => this.#describe(point));
    this.#canvas.addEventListener("click", (event) => {
      const hit = this.#hit(pointOf(event));
      if (hit) setView({ cursor: hit.history.events[hit.column] });
    });
  }

  /** @param {History} history */
  show(history) {
    this.#history = history;
    this.#canvas.ariaLabel = `Reserved memory by segment over time. It reaches ${formatBytes(history.highest_bytes)}.`;
    this.#legend.replaceChildren(
      ...history.bands.map(({ name, colour }) => h("span", { class: "row-name" }, swatch(colour), name)),
      h("span", { class: "row-name" }, h("span", { class: "swatch line" }), "Allocated"),
    );
    this.#surface.redraw();
  }

  /** @param {Point} point */
  #hit(point) {
    const history = this.#history;
    if (!history || point.x < MARGINS.left) return undefined;
    const { x, y } = frameOf(history, this.#surface.size);
    return { history, column: columnAt(history.edges, x.invert(point.x)), bytes: y.invert(point.y) };
  }

  /** @param {Point} point */
  #describe(point) {
    const hit = this.#hit(point);
    if (!hit) return undefined;
    const { history, column, bytes } = hit;
    const floors = floorsOf(history.edges, history.bands).map((floor) => floor[column]);
    const index = floors.findLastIndex((floor) => floor <= bytes);
    const [band, offset] = [history.bands[index], bytes - floors[index]];
    const stripe = band?.stripes.findLast(
      ({ first, last, offset: low }) => first <= column && column <= last && low <= offset,
    );
    const isOnStripe = stripe && offset < stripe.offset + stripe.bytes;
    return [
      ...(isOnStripe ? stripeRows(stripe) : []),
      band && tipRow([swatch(band.colour), band.name], formatBytes(band.bytes[column])),
      tipRow("Reserved", formatBytes(floors[floors.length - 1])),
      tipRow("Allocated", formatBytes(history.allocated_bytes[column])),
      h("div", { class: "muted" }, eventName(history.events[column])),
    ];
  }
}

/** @param {import("./types.js").Stripe} stripe */
function stripeRows({ bytes, reserved_at, location }) {
  const origin = reserved_at === null ? "older than the trace" : `reserved at ${eventName(reserved_at)}`;
  return [
    tipRow("Segment", formatBytes(bytes), true),
    h("div", { class: "muted" }, origin, location && ` by ${location}`),
  ];
}
