// The predicted run as a stacked chart, under the recorded total as a line.

import { drawByteAxis, drawEventAxis } from "../../chart/axes.js";
import { clamp, linear } from "../../chart/scale.js";
import { drawBands, drawLabel, drawLine } from "../../chart/series.js";
import { Surface, snap } from "../../chart/surface.js";
import { h } from "../../lib/dom.js";
import { formatBytes } from "../../lib/format.js";
import { facts } from "../facts.js";

/** @import {Box, Context, Size, Theme} from "../../chart/surface.js" */
/** @import {Scales} from "../../chart/series.js" */
/** @import {Prediction} from "./types.js" */

const MARGIN = { left: 60, top: 8, right: 4, bottom: 22 };
const HEADROOM = 1.12;
/** A capacity this far above both peaks would flatten the chart, and is left out. */
const FARTHEST_LIMIT = 2.5;
const RECORDED_DASH = [3, 3];
const WHISKER = 4;
const LABEL_GAP = 8;

export class Plot {
  canvas = h("canvas", {
    class: "predicted-chart",
    role: "img",
    "aria-label": "The predicted and the recorded memory over the trace",
  });
  /** @type {Prediction | undefined} */
  #prediction;
  /** @type {number | undefined} */
  #usableBytes;
  #surface = new Surface(this.canvas, (context, size, theme) => this.#paint(context, size, theme));

  /** @param {Prediction} prediction */
  show(prediction) {
    this.#prediction = prediction;
    this.#surface.redraw();
  }

  /** @param {number | undefined} usableBytes */
  showLimit(usableBytes) {
    this.#usableBytes = usableBytes;
    this.#surface.redraw();
  }

  /**
   * @param {Context} context
   * @param {Size} size
   * @param {Theme} theme
   */
  #paint(context, { width, height }, theme) {
    const prediction = this.#prediction;
    if (!prediction) return;
    const { edges, bands, recorded_bytes: recorded } = prediction.curves;
    const highest = Math.max(prediction.high_bytes, prediction.recorded_peak_bytes);
    const limit = this.#usableBytes && this.#usableBytes < highest * FARTHEST_LIMIT ? this.#usableBytes : 0;
    const box = {
      left: MARGIN.left,
      top: MARGIN.top,
      right: width - MARGIN.right,
      bottom: height - MARGIN.bottom,
    };
    const scales = {
      x: linear([edges[0], edges[edges.length - 1]], [box.left, box.right]),
      y: linear([0, Math.max(highest, limit) * HEADROOM], [box.bottom, box.top]),
    };
    const colourOf = (/** @type {string} */ key) =>
      facts.labels.find((label) => label.key === key)?.colour ?? theme.muted;
    drawByteAxis(context, scales.y, box, theme);
    drawBands(
      context,
      scales,
      edges,
      bands.map(({ key, bytes }) => ({ colour: colourOf(key), bytes })),
    );
    drawLine(context, scales, edges, recorded, { colour: theme.text, dash: RECORDED_DASH });
    drawEventAxis(context, scales.x, box, theme);
    // The limit's label takes the side that the peak's leaves free.
    const side = (prediction.peak_event ?? 0) < facts.events / 2 ? "right" : "left";
    if (limit) drawLimit(context, scales.y(limit), `Usable ${formatBytes(limit)}`, side, box, theme);
    drawRange(context, scales, prediction, box, theme);
  }
}

/**
 * @param {Context} context
 * @param {number} height
 * @param {string} label
 * @param {"left" | "right"} align
 * @param {Box} box
 * @param {Theme} theme
 */
function drawLimit(context, height, label, align, box, theme) {
  const across = align === "left" ? box.left + LABEL_GAP : box.right - LABEL_GAP;
  context.fillStyle = theme.danger;
  context.fillRect(box.left, snap(height), box.right - box.left, 1);
  drawLabel(context, label, [across, height - LABEL_GAP], {
    colour: theme.danger,
    rim: theme.surface,
    align,
  });
}

/**
 * The peak, with its range as an error bar.
 * @param {Context} context
 * @param {Scales} scales
 * @param {Prediction} prediction
 * @param {Box} box
 * @param {Theme} theme
 */
function drawRange(context, { x, y }, prediction, box, theme) {
  const across = snap(clamp(x((prediction.peak_event ?? -1) + 0.5), box.left + WHISKER, box.right - WHISKER));
  const [top, bottom] = [snap(y(prediction.high_bytes)), snap(y(prediction.low_bytes))];
  context.fillStyle = theme.text;
  context.fillRect(across, top, 1, bottom - top);
  for (const end of [top, bottom]) context.fillRect(across - WHISKER, end, 2 * WHISKER + 1, 1);
  const isOnRight = across > (box.left + box.right) / 2;
  context.font = theme.boldFont;
  drawLabel(
    context,
    formatBytes(prediction.peak_bytes),
    [across + (isOnRight ? -LABEL_GAP : LABEL_GAP), top - WHISKER],
    {
      colour: theme.text,
      rim: theme.surface,
      align: isOnRight ? "right" : "left",
    },
  );
}
