// The sentences and tables of the What if tab.

import { h } from "../../../lib/dom.js";
import { formatBytes, formatCount, formatPercent } from "../../../lib/format.js";
import { facts } from "../../facts.js";
import { badge, seriesName, viewLink } from "../../parts/names.js";
import { bytesCell, rowHead, table } from "../../parts/table.js";
import { remark } from "../../parts/toolbar.js";
import { setView, view } from "../../view.js";

/** @import {Fit, FitOption, Prediction, Reserved} from "./types.js" */

/** @type {Record<string, string>} */
const PHASES = { setup: "set-up", optimizer: "the optimizer step", user: "your own code" };
const LEFT_OUT = { already: "Already so", unsupported: "Not predicted" };
/** How far the replay's reserved bytes may be off before it is called poor. */
const CLOSE_MATCH = 0.02;

/**
 * @param {number} peak
 * @param {number} recorded
 */
function changeBadge(peak, recorded) {
  if (peak === recorded) return badge("no change");
  const percent = formatPercent(Math.abs(peak - recorded), recorded);
  return peak < recorded ? badge(`${percent} less`, "good") : badge(`${percent} more`);
}

/** @param {Prediction} prediction */
export function headline(prediction) {
  const { peak_bytes: peak, peak_phase: phase, low_bytes: low, high_bytes: high } = prediction;
  const where = phase ? ` in ${PHASES[phase] ?? phase}` : "";
  const level = `${prediction.is_lower_bound ? "at least " : ""}${formatBytes(peak)}${where}`;
  if (!prediction.changes.some(({ status }) => status === "applied")) {
    return [h("h2", {}, `As recorded: ${level}`), remark("Make a change to see what it would need.")];
  }
  return [
    h("h2", {}, `Predicted peak: ${level}`),
    changeBadge(peak, prediction.recorded_peak_bytes),
    remark(`Range ${formatBytes(low)} to ${formatBytes(high)}`),
  ];
}

/**
 * @param {number[]} sizes
 * @param {HTMLElement} [blank] A cell for a column that stands before the sizes.
 */
function peakRow(sizes, blank) {
  const cells = sizes.map((bytes) => bytesCell(bytes));
  return h("tr", { class: "total" }, rowHead("Peak"), blank, cells);
}

/** @param {Prediction} prediction */
export function comparison(prediction) {
  const rows = facts.labels.toReversed().flatMap((label) => {
    const before = prediction.recorded_peak_categories[label.key] ?? 0;
    const after = prediction.peak_categories[label.key] ?? 0;
    if (before + after === 0) return [];
    return h("tr", {}, rowHead(seriesName(label)), bytesCell(before, true), bytesCell(after));
  });
  const total = peakRow([prediction.recorded_peak_bytes, prediction.peak_bytes]);
  const recorded = h("th", { scope: "col", class: "number" }, h("span", { class: "dashes" }), "Recorded");
  return table("Each peak by category", ["At the peak", recorded, ">Predicted"], [...rows, total]);
}

/** @param {Prediction} prediction */
export function assumptions({ changes, assumptions }) {
  const items = changes.map(({ title, status, note }) => {
    const warning = status !== "applied" && [badge(LEFT_OUT[status], "warning"), " "];
    return h("li", {}, h("b", {}, `${title}. `), warning, note);
  });
  return [...items, ...assumptions.map((sentence) => h("li", {}, sentence))];
}

/**
 * @param {Fit} fit
 * @param {boolean} isCutShort
 */
function largestBatch({ fits, largest_batch_scale: largest, cautious_batch_scale: cautious }, isCutShort) {
  // No snapshot tells its batch size, so the answer is a multiple unless the user gives it.
  const recorded = Number(view().recorded_batch);
  const sizeOf = (/** @type {number} */ multiple) =>
    recorded > 0 ? Math.floor(multiple * recorded) : multiple;
  const batchLink = (/** @type {number} */ multiple) =>
    recorded > 0
      ? viewLink({ batch_scale: sizeOf(multiple) / recorded }, formatCount(sizeOf(multiple)))
      : viewLink({ batch_scale: multiple }, `${formatCount(multiple)} × the recorded one`);
  if (!largest || sizeOf(largest) === 0) return fits ? [] : ["No batch size fits."];
  const isDoubtful = cautious && sizeOf(cautious) > 0 && sizeOf(cautious) < sizeOf(largest);
  const caution = isDoubtful ? [", or ", batchLink(cautious), " to be safe"] : [];
  return [
    `The largest batch that fits is ${isCutShort ? "at most " : ""}`,
    batchLink(largest),
    ...caution,
    ".",
  ];
}

/**
 * @param {Fit} fit
 * @param {Prediction} prediction
 */
export function verdict(fit, { peak_bytes: peak, is_lower_bound: isCutShort }) {
  if (fit.fits === undefined)
    return h("p", { class: "banner" }, "Choose a GPU to see the largest batch that fits.");
  const room = `the usable ${formatBytes(fit.usable_bytes ?? 0)}${fit.gpu ? ` of the ${fit.gpu}` : ""}`;
  const fits = isCutShort ? "Up to the recorded OOM it fits" : "It fits";
  const answer = h("b", {}, `${fit.fits ? fits : "It does not fit"} in ${room}. `);
  const isLostToGaps = !fit.fits && peak <= (fit.usable_bytes ?? 0);
  const cause = isLostToGaps && "The peak alone would, but not with the allocator's rounding and gaps. ";
  return h(
    "p",
    { class: `banner ${fit.fits ? "good" : "error"}` },
    answer,
    cause,
    largestBatch(fit, isCutShort),
  );
}

/**
 * @param {FitOption} option
 * @param {string | false} praise For one that fits, unless the run does so without it.
 */
function optionRow({ title, scenario, peak_bytes: peak, saved_bytes: saved, fits }, praise) {
  const changes = Object.entries(scenario).map(([key, value]) => [key, value ? String(value) : null]);
  const name = h("button", { class: "row-name", title: "Add it to the scenario" }, title);
  return h(
    "tr",
    { onclick: () => setView(Object.fromEntries(changes)) },
    rowHead(h("div", { class: "row wrap option" }, name, praise && fits && badge(praise, "good"))),
    bytesCell(saved),
    bytesCell(peak),
  );
}

/**
 * @param {Fit} fit
 * @param {boolean} isCutShort
 */
export function optionsView({ fits, options }, isCutShort) {
  if (options.length === 0) return remark("No further change lowers this peak.");
  const praise = fits === false && (isCutShort ? "fits up to the OOM" : "fits");
  const rows = options.map((option) => optionRow(option, praise));
  return table("Further changes by what they save", ["Change to try", ">Saves", ">Peak"], rows);
}

/** @param {Reserved["replay"]} replay */
function fidelity(replay) {
  const { allocations, matching_addresses: matching } = replay;
  const { recorded_reserved_bytes: recorded, replayed_reserved_bytes: replayed } = replay;
  const isClose = Math.abs(replayed - recorded) <= recorded * CLOSE_MATCH;
  const isExact = matching === allocations && replayed === recorded;
  return remark(
    isClose ? badge(`${isExact ? "Exact" : "Close"} replay`, "good") : badge("Poor replay", "warning"),
    ` A replay of the allocator reproduces ${formatCount(matching)} of ${formatCount(allocations)} addresses`,
    ` and reserves ${formatBytes(replayed)}, against the recorded ${formatBytes(recorded)}.`,
  );
}

/** @param {Reserved | null} reserved */
export function allocatorView(reserved) {
  if (!reserved) return [remark("This file has no segments, so the allocator cannot be replayed.")];
  const rows = reserved.settings.map(({ name, reserved_bytes, smallest_capacity_bytes }, index) => {
    const setting = rowHead([h("code", {}, name), " ", index === 0 && badge("in use")]);
    return h("tr", {}, setting, bytesCell(reserved_bytes), bytesCell(smallest_capacity_bytes));
  });
  return [
    table("Reserved memory by allocator setting", ["Settings", ">Reserves", ">Needs at least"], rows),
    fidelity(reserved.replay),
    reserved.is_abridged && remark("The trace is long, so the replays leave out its middle steps."),
  ];
}
