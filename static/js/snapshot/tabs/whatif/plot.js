// The predicted run as a stacked chart, under the recorded total as a line.

import { drawByteAxis, drawEventAxis } from "../../../chart/axes.js";
import { Labels } from "../../../chart/labels.js";
import { clamp, extentOf, scalesOf } from "../../../chart/scale.js";
import { drawBands, drawLine } from "../../../chart/series.js";
import { Surface, snap } from "../../../chart/surface.js";
import { h } from "../../../lib/dom.js";
import { formatBytes } from "../../../lib/format.js";
import { labelOf } from "../../facts.js";

/** @import {Scales, Size} from "../../../chart/scale.js" */
/** @import {Context, Theme} from "../../../chart/surface.js" */
/** @import {PeakAnswer} from "../../../types.js" */

const MARGINS = { left: 60, top: 8, right: 4, bottom: 22 };
const HEADROOM = 1.12;
/** A capacity this far above both peaks would flatten the chart, and is left out. */
const FARTHEST_LIMIT = 2.5;
const RECORDED_DASH = [3, 3];
const WHISKER = 4;

export class Plot {
  canvas = h("canvas", {
    class: "predicted-chart",
    role: "img",
    "aria-label": "The predicted and the recorded memory over the trace",
  });
  /** @type {PeakAnswer | undefined} */
  #prediction;
  /** @type {number | undefined} */
  #usableBytes;
  #surface = new Surface(this.canvas, (context, size, theme) => this.#paint(context, size, theme));

  /** @param {PeakAnswer} prediction */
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
  #paint(context, size, theme) {
    const prediction = this.#prediction;
    if (!prediction) return;
    const { edges, bands, recorded_bytes: recorded } = prediction.curves;
    const highest = Math.max(prediction.high_bytes, prediction.recorded_peak_bytes);
    const limit = this.#usableBytes && this.#usableBytes < highest * FARTHEST_LIMIT ? this.#usableBytes : 0;
    const scales = scalesOf(size, MARGINS, extentOf({ edges }), [0, Math.max(highest, limit) * HEADROOM]);
    const areas = bands.map(({ key, bytes }) => ({ colour: labelOf(key)?.colour ?? theme.muted, bytes }));
    drawByteAxis(context, scales, theme);
    drawBands(context, scales, edges, areas);
    drawLine(context, scales, edges, recorded, { colour: theme.text, dash: RECORDED_DASH });
    if (limit) drawLine(context, scales, scales.x.domain, [limit], { colour: theme.danger });
    drawEventAxis(context, scales, theme);
    const labels = new Labels(context, scales, theme);
    labels.atMarker(formatBytes(prediction.peak_bytes), drawRange(context, scales, prediction, theme));
    if (limit) labels.onLine(`Usable ${formatBytes(limit)}`, theme.danger, "left", () => limit);
  }
}

/**
 * The peak's range as an error bar.
 * @param {Context} context
 * @param {Scales} scales
 * @param {PeakAnswer} prediction
 * @param {Theme} theme
 * @returns The peak on it.
 */
function drawRange(context, { plot, x, y }, prediction, theme) {
  const middle = x((prediction.peak_event ?? -1) + 0.5);
  const across = snap(clamp(middle, plot.left + WHISKER, plot.right - WHISKER));
  const [top, bottom] = [snap(y(prediction.high_bytes)), snap(y(prediction.low_bytes))];
  context.fillStyle = theme.text;
  context.fillRect(across, top, 1, bottom - top);
  for (const end of [top, bottom]) context.fillRect(across - WHISKER, end, 2 * WHISKER + 1, 1);
  return { x: across, y: y(prediction.peak_bytes) };
}
