// What a point of the chart says in the tooltip, and what a click on it selects.

import { latestOnly } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import {
  dotted,
  eventName,
  formatBytes,
  formatCount,
  formatDuration,
  formatPercent,
} from "../../lib/format.js";
import { query } from "../facts.js";
import { seriesName, tensorName } from "../parts/names.js";
import { tipNote, tipRow } from "../parts/tooltip.js";
import { showsBlocks } from "../tabs/host.js";
import { GROUP_KEYS, selecting, setView, view } from "../view.js";
import { spanOver, totalAt } from "./frame.js";

/** @import {AllocationRow, Chart, Span} from "../../types.js" */
/** @import {Hit} from "./frame.js" */

/** How long the pointer must rest before the block under it is looked up. */
const REST_MS = 80;
const nextLookUp = latestOnly();
const nextSelection = latestOnly();

/**
 * The block under a point of a category's band. It only adds to what is shown, so a failure gets no message.
 * @param {Hit} hit
 * @param {AbortSignal} [signal]
 * @returns {Promise<AllocationRow | null>}
 */
function blockAt({ event, band, offset }, signal) {
  const params = { ...view(), cursor: event, band: band?.key, offset };
  return query("block", params, signal).catch(() => null);
}

/**
 * Puts the cursor on a column and selects what the click hit there.
 * @param {Chart} chart
 * @param {Hit} hit
 */
export async function select({ mode }, hit) {
  const key = hit.band && hit.band.key !== "held" ? hit.band.key : null;
  if (GROUP_KEYS.includes(mode)) return setView({ cursor: hit.event, ...selecting({ [mode]: key }) });
  setView({ cursor: hit.event, block: hit.block?.id });
  if (!key || hit.block || (mode === "category" && !showsBlocks())) return;
  const before = view();
  const signal = nextSelection();
  const block = await blockAt(hit, signal);
  if (view() === before && !signal.aborted) setView({ block: block?.id }, { replace: true });
}

/** Keeps the last click from selecting a block after all. */
export function dropLookUp() {
  nextSelection();
}

/**
 * It gets the name of the block's line once the pointer rests.
 * @param {Hit} hit
 */
function blockRow(hit) {
  if (!hit.block) return tipRow("Small blocks, merged", "", true);
  const name = h("span", { class: "truncate" }, "Block");
  const signal = nextLookUp();
  setTimeout(async () => {
    const block = await blockAt(hit, signal);
    if (block) name.replaceChildren(h("span", {}, tensorName(block) ?? block.line.name));
  }, REST_MS);
  return tipRow(name, formatBytes(hit.block.bytes), true);
}

/**
 * @param {Chart} chart
 * @param {Hit} hit
 */
function bandRows(chart, hit) {
  const { band, column } = hit;
  if (!band) return [];
  const [bytes, isHeld] = [band.bytes[column], band.key === "held"];
  const hasBlocks = chart.mode === "allocation" && !isHeld;
  const size = dotted(formatBytes(bytes), !isHeld && formatPercent(bytes, totalAt(chart, column)));
  return [
    hasBlocks && blockRow(hit),
    tipRow(seriesName(band), size, !hasBlocks),
    band.matched && tipRow("Matching", formatBytes(band.matched[column])),
  ];
}

/**
 * @param {Chart} chart
 * @param {Hit} hit
 */
export function describeColumn(chart, hit) {
  const position = chart.edges[hit.column];
  const spans = [chart.phases, chart.steps].flatMap((lane) => spanOver(lane, position) ?? []);
  const when = spans.map(({ name }) => name.toLowerCase()).join(", ");
  const levels = chart.lines.filter(({ key }) => key !== "requested");
  return [
    ...bandRows(chart, hit),
    tipRow("Total", formatBytes(totalAt(chart, hit.column))),
    ...levels.map(({ name, bytes }) => tipRow(name, formatBytes(bytes[hit.column]))),
    tipNote(when, eventName(hit.event), chart.axis === "time" && formatDuration(Math.max(position, 0))),
  ];
}

/**
 * @param {Chart} chart
 * @param {Span} span
 */
export function describeSpan({ axis }, { name, start, end, from, to }) {
  return [
    tipRow(h("span", { class: "truncate" }, name), axis === "time" ? formatDuration(end - start) : "", true),
    tipNote(`events ${formatCount(from)} to ${formatCount(to)}`, "click to zoom"),
  ];
}
