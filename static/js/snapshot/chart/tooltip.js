// What the pointer rests on: the band or block, and the levels of that column.

import { clamp } from "../../chart/scale.js";
import { find, h } from "../../lib/dom.js";
import { formatBytes, formatCount, formatPercent } from "../../lib/format.js";
import { query } from "../facts.js";
import { eventName, formatDuration, swatch } from "../parts.js";
import { view } from "../view.js";
import { spanOver, totalAt } from "./frame.js";

/** @import {Child} from "../../lib/dom.js" */
/** @import {Allocation, Chart, Span} from "../types.js" */
/** @import {Hit, Point} from "./frame.js" */

const DISTANCE = 14;
/** How long the pointer must rest before the block under it is looked up. */
const REST_MS = 80;

let lookUp = { timer: 0, request: new AbortController() };

function element() {
  return find("#tooltip", HTMLElement);
}

export function hideTooltip() {
  clearTimeout(lookUp.timer);
  lookUp.request.abort();
  element().hidden = true;
}

/**
 * @param {Point} point
 * @param {Child[]} rows
 */
function show(point, rows) {
  hideTooltip();
  const tooltip = element();
  tooltip.replaceChildren(h("div", {}, rows));
  tooltip.hidden = false;
  const { clientWidth, clientHeight } = /** @type {HTMLElement} */ (tooltip.parentElement);
  const fitsRight = point.x + DISTANCE + tooltip.offsetWidth <= clientWidth;
  const left = fitsRight ? point.x + DISTANCE : Math.max(0, point.x - DISTANCE - tooltip.offsetWidth);
  tooltip.style.translate = `${left}px ${clamp(point.y + DISTANCE, 0, clientHeight - tooltip.offsetHeight)}px`;
}

/**
 * @param {Child | Child[]} name
 * @param {string} value
 */
function row(name, value, rowClass = "") {
  return h(
    "div",
    { class: `tooltip-row ${rowClass}` },
    h("span", { class: "row-name" }, name),
    h("span", {}, value),
  );
}

/**
 * The block under a point of a category's band.
 * @param {Hit} hit
 * @param {AbortSignal} [signal]
 * @returns {Promise<Allocation | null>}
 */
export function blockAt({ event, band, offset }, signal) {
  // It only adds to what is shown, so a failure is not worth a message.
  return query("block", { cursor: event, depth: view().depth, band: band?.key, offset }, signal).catch(
    () => null,
  );
}

/**
 * @param {Chart} chart
 * @param {Hit} hit
 * @param {Point} point
 */
export function showColumn(chart, hit, point) {
  const { column, event, band, piece } = hit;
  const [position, total] = [chart.edges[column], totalAt(chart, column)];
  const within = [chart.phases, chart.steps].map((spans) => spanOver(spans, position)?.name.toLowerCase());
  const when = [
    within.filter(Boolean).join(", "),
    eventName(event),
    chart.axis === "time" && formatDuration(Math.max(position, 0)),
  ];
  const bytes = band?.bytes[column] ?? 0;
  const share = band?.key === "held" ? "" : ` · ${formatPercent(bytes, total)}`;
  const hasBlocks = chart.mode === "allocation" && band && band.key !== "held";
  const blockName = h("span", { class: "truncate" }, piece ? "Block" : "Small blocks, merged");
  show(point, [
    hasBlocks && row(blockName, piece ? formatBytes(piece.bytes) : "", "strong"),
    band &&
      row(
        [swatch(band.colour), h("span", { class: "truncate" }, band.name)],
        formatBytes(bytes) + share,
        hasBlocks ? "" : "strong",
      ),
    band?.matched && row("Matching", formatBytes(band.matched[column])),
    row("Total", formatBytes(total)),
    ...chart.lines
      .filter(({ key }) => key !== "requested")
      .map(({ name, bytes }) => row(name, formatBytes(bytes[column]))),
    h("div", { class: "muted" }, when.filter(Boolean).join(" · ")),
  ]);
  if (!hasBlocks || !piece) return;
  const request = new AbortController();
  const name = async () =>
    (blockName.textContent = (await blockAt(hit, request.signal))?.line.name ?? "Block");
  lookUp = { request, timer: setTimeout(name, REST_MS) };
}

/**
 * @param {Chart} chart
 * @param {Span} span
 * @param {Point} point
 */
export function showSpan(chart, { name, start, end, from, to }, point) {
  show(point, [
    row(
      h("span", { class: "truncate" }, name),
      chart.axis === "time" ? formatDuration(end - start) : "",
      "strong",
    ),
    h("div", { class: "muted" }, `events ${formatCount(from)} to ${formatCount(to)} · click to zoom`),
  ]);
}
