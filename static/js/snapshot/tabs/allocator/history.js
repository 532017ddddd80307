// Reserved memory over the zoom, a stripe for each segment, under a line of what is allocated.

import { drawByteAxis, drawEventAxis } from "../../../chart/axes.js";
import { columnAt, extentOf, pointIn, scalesOf } from "../../../chart/scale.js";
import { bandAt, drawBands, drawLine, fillPiece, floorsOf, pieceAt } from "../../../chart/series.js";
import { Surface, clipped, snap } from "../../../chart/surface.js";
import { h } from "../../../lib/dom.js";
import { eventName, formatBytes } from "../../../lib/format.js";
import { seriesName } from "../../parts/names.js";
import { addTip, tipNote, tipRow } from "../../parts/tooltip.js";
import { setView } from "../../view.js";

/** @import {Point, Size} from "../../../chart/scale.js" */
/** @import {Context, Theme} from "../../../chart/surface.js" */
/** @import {SegmentHistory, Stripe} from "../../../types.js" */

const MARGINS = { left: 58, top: 8, right: 4, bottom: 22 };
const HEADROOM = 1.05;
/** How much paler than its band each segment is, by turns. */
const SHADES = [0.12, 0.4, 0.24, 0.52];

/**
 * @param {SegmentHistory} history
 * @param {Size} size
 */
function scalesFor(history, size) {
  return scalesOf(size, MARGINS, extentOf(history), [0, history.highest_bytes * HEADROOM]);
}

/**
 * @param {Context} context
 * @param {SegmentHistory} history
 * @param {Size} size
 * @param {Theme} theme
 */
function paint(context, history, size, theme) {
  const { edges, bands } = history;
  const scales = scalesFor(history, size);
  const { plot, x } = scales;
  drawByteAxis(context, scales, theme);
  clipped(context, plot, () => {
    drawBands(context, scales, edges, bands);
    const floors = floorsOf(edges, bands);
    context.fillStyle = theme.surface;
    bands.forEach(({ stripes }, band) => {
      for (const stripe of stripes) {
        context.globalAlpha = SHADES[stripe.segment % SHADES.length];
        fillPiece(context, scales, edges, floors[band], stripe);
      }
    });
    context.globalAlpha = 1;
    drawLine(context, scales, edges, history.allocated_bytes, { colour: theme.text, width: 1.5 });
    context.fillStyle = theme.accent;
    context.fillRect(snap(x(history.cursor)) - 1, plot.top, 2, plot.bottom - plot.top);
  });
  drawEventAxis(context, scales, theme, history.axis);
}

export class HistoryView {
  /** @type {SegmentHistory | undefined} */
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
      const hit = this.#hit(pointIn(this.#canvas, event));
      if (hit) setView({ cursor: hit.history.events[hit.column] });
    });
  }

  /** @param {SegmentHistory} history */
  show(history) {
    this.#history = history;
    this.#canvas.ariaLabel = `Reserved memory by segment over time. It reaches ${formatBytes(history.highest_bytes)}.`;
    this.#legend.replaceChildren(
      ...history.bands.map(seriesName),
      h("span", { class: "row-name" }, h("span", { class: "swatch line" }), "Allocated"),
    );
    this.#surface.redraw();
  }

  /** @param {Point} point */
  #hit(point) {
    const history = this.#history;
    if (!history || point.x < MARGINS.left) return undefined;
    const { x, y } = scalesFor(history, this.#surface.size);
    return { history, column: columnAt(history.edges, x.invert(point.x)), bytes: y.invert(point.y) };
  }

  /** @param {Point} point */
  #describe(point) {
    const hit = this.#hit(point);
    if (!hit) return undefined;
    const { history, column, bytes } = hit;
    const { band, offset } = bandAt(history.bands, column, bytes);
    const stripe = band && pieceAt(band.stripes, column, offset);
    const reserved = history.bands.reduce((sum, band) => sum + band.bytes[column], 0);
    return [
      ...(stripe ? stripeRows(stripe) : []),
      band && tipRow(seriesName(band), formatBytes(band.bytes[column])),
      tipRow("Reserved", formatBytes(reserved)),
      tipRow("Allocated", formatBytes(history.allocated_bytes[column])),
      tipNote(eventName(history.events[column])),
    ];
  }
}

/** @param {Stripe} stripe */
function stripeRows({ bytes, reserved_at, location }) {
  const origin = reserved_at === null ? "older than the trace" : `reserved at ${eventName(reserved_at)}`;
  return [
    tipRow("Segment", formatBytes(bytes), true),
    tipNote(location ? `${origin} by ${location}` : origin),
  ];
}
