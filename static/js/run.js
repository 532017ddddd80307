// A run's page: the worst rank's chart, by the snapshot page's painter, and that rank in the middle of the list.

import { extentOf, pointIn } from "./chart/scale.js";
import { Surface } from "./chart/surface.js";
import { latestOnly } from "./lib/api.js";
import { find, h } from "./lib/dom.js";
import { eventName, formatBytes } from "./lib/format.js";
import { errorBanner } from "./lib/forms.js";
import { path } from "./lib/site.js";
import { MARGIN, frameOf, hitAt } from "./snapshot/chart/frame.js";
import { paintMarks } from "./snapshot/chart/marks.js";
import { paintPlot } from "./snapshot/chart/plot.js";
import { facts, query } from "./snapshot/facts.js";

/** @import {Size} from "./chart/scale.js" */
/** @import {Chart} from "./types.js" */

const link = find("#worst-chart", HTMLAnchorElement);
const canvas = find("canvas", HTMLCanvasElement, link);
const legend = find("#worst-bands", HTMLElement);
const nextSignal = latestOnly();
/** @type {Chart | undefined} */
let chart;
/** The column under the pointer. @type {number | undefined} */
let hovered;

const surface = new Surface(canvas, (context, size, theme) => {
  if (!chart) return;
  const frame = wholeFrame(chart, size);
  paintPlot(context, frame, theme);
  paintMarks(context, frame, { hover: hovered === undefined ? undefined : chart.edges[hovered] }, theme);
});

/**
 * @param {Chart} chart
 * @param {Size} size
 */
function wholeFrame(chart, size) {
  return frameOf(chart, chart, size, extentOf(chart), [0, chart.fitted_bytes]);
}

/**
 * The legend gives the sizes there, and a click opens the rank there.
 * @param {number} [column] By default the peak's.
 */
function pointAt(column) {
  if (!chart) return;
  hovered = column;
  const shown = column ?? Math.max(0, chart.events.indexOf(chart.peak.event));
  const entries = chart.bands.map(({ name, colour, bytes }) => {
    const swatch = h("span", { class: "swatch", style: { "--color": colour } });
    return h("li", {}, swatch, h("span", { class: "truncate grow" }, name), formatBytes(bytes[shown]));
  });
  const event = column === undefined ? undefined : chart.events[column];
  const when = event === undefined ? "At the peak" : `At ${eventName(event)}`;
  legend.replaceChildren(h("p", { class: "muted" }, when), h("ul", { class: "legend" }, entries));
  link.href = path(`/s/${facts.id}`, { cursor: event });
  surface.redraw();
}

async function load() {
  const signal = nextSignal();
  const width = Math.max(1, canvas.clientWidth - MARGIN.left - MARGIN.right);
  try {
    chart = await query("chart", { width }, signal);
    pointAt();
  } catch (error) {
    if (!signal.aborted) legend.replaceChildren(errorBanner(error));
  }
}

new ResizeObserver(load).observe(canvas);
canvas.addEventListener("pointermove", (event) => {
  if (chart) pointAt(hitAt(wholeFrame(chart, surface.size), pointIn(canvas, event)).column);
});
canvas.addEventListener("pointerleave", () => pointAt());

const list = find(".ranks", HTMLElement);
list.scrollTop = find("tr[aria-current]", HTMLElement).offsetTop - list.clientHeight / 2;
