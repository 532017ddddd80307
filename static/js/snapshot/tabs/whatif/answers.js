// Lays out the answers of the What if tab. Their sentences come from the server.

import { h } from "../../../lib/dom.js";
import { facts } from "../../facts.js";
import { badge, seriesName, viewLink } from "../../parts/names.js";
import { bytesCell, rowHead, table } from "../../parts/table.js";
import { remark } from "../../parts/toolbar.js";
import { setView } from "../../view.js";

/** @import {AllocatorAnswer, FitAnswer, OptionRow, PeakAnswer} from "../../../types.js" */

/** @param {PeakAnswer} answer */
export function headline({ words: { headline, difference, remark: range } }) {
  return [
    h("h2", {}, headline),
    difference && badge(difference.text, difference.is_good && "good"),
    remark(range),
  ];
}

/** @param {PeakAnswer} prediction */
export function comparison(prediction) {
  const rows = facts.labels.toReversed().flatMap((label) => {
    const before = prediction.recorded_peak_categories[label.key] ?? 0;
    const after = prediction.peak_categories[label.key] ?? 0;
    if (before + after === 0) return [];
    return h("tr", {}, rowHead(seriesName(label)), bytesCell(before, true), bytesCell(after));
  });
  const peaks = [prediction.recorded_peak_bytes, prediction.peak_bytes].map((bytes) => bytesCell(bytes));
  const total = h("tr", { class: "total" }, rowHead("Peak"), peaks);
  const recorded = h("th", { scope: "col", class: "number" }, h("span", { class: "dashes" }), "Recorded");
  return table("Each peak by category", ["At the peak", recorded, ">Predicted"], [...rows, total]);
}

/** @param {PeakAnswer} answer */
export function assumptions({ words, assumptions }) {
  const notes = words.notes.map(({ title, left_out: leftOut, text }) =>
    h("li", {}, h("b", {}, `${title}. `), leftOut && [badge(leftOut, "warning"), " "], text),
  );
  return [...notes, ...assumptions.map((sentence) => h("li", {}, sentence))];
}

/** @param {FitAnswer} answer */
export function verdictBadge({ verdict }) {
  const tone = verdict?.brief === "fits" ? "good" : "warning";
  return verdict ? [badge(verdict.brief, verdict.fits ? tone : "error")] : [];
}

/** @param {FitAnswer} answer */
export function verdictView({ verdict }) {
  if (!verdict) return h("p", { class: "banner" }, "Choose a GPU to see the largest batch that fits.");
  const details = verdict.details.map(({ text, batch_scale }) =>
    batch_scale ? viewLink({ batch_scale }, text) : text,
  );
  return h("p", { class: `banner ${verdict.fits ? "good" : "error"}` }, h("b", {}, verdict.answer), details);
}

/** @param {OptionRow["scenario"]} scenario */
function keysOf(scenario) {
  return Object.fromEntries(
    Object.entries(scenario).map(([key, value]) => [key, value ? String(value) : null]),
  );
}

/** @param {string} text Code stands in backticks. */
function withCode(text) {
  return text.split("`").map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}

/** @param {FitAnswer} answer */
export function planView({ plan }) {
  const cards = plan.map(({ title, scenario, outcome, edits, is_chosen: isChosen }) =>
    h(
      "li",
      { "aria-current": isChosen && "true" },
      viewLink(keysOf(scenario), title),
      h("p", { class: "muted" }, outcome),
      edits.map((edit) => h("p", {}, withCode(edit))),
    ),
  );
  const label = "Changes that make it fit, the cheapest first";
  return plan.length > 0 ? [h("ol", { class: "plan", "aria-label": label }, cards)] : [];
}

/**
 * @param {OptionRow} option
 * @param {boolean} isNeeded Whether the scenario does not fit without a further change.
 */
function optionRow({ title, scenario, peak_bytes: peak, saved_bytes: saved, fits, outcome }, isNeeded) {
  const name = h("button", { class: "row-name", title: "Add it to the scenario" }, title);
  return h(
    "tr",
    { onclick: () => setView(keysOf(scenario)) },
    rowHead(
      h("div", { class: "row wrap option" }, name, isNeeded && fits && outcome && badge(outcome, "good")),
    ),
    bytesCell(saved),
    bytesCell(peak),
  );
}

/** @param {FitAnswer} answer */
export function optionsView({ verdict, options }) {
  if (options.length === 0) return remark("No further change lowers this peak.");
  const rows = options.map((option) => optionRow(option, verdict?.fits === false));
  return table("Further changes by what they save", ["Change to try", ">Saves", ">Peak"], rows);
}

/** @param {AllocatorAnswer | null} answer */
export function allocatorView(answer) {
  if (!answer) return [remark("This file has no segments, so the allocator cannot be replayed.")];
  const rows = answer.settings.map(({ name, reserved_bytes, smallest_capacity_bytes }, index) => {
    const setting = rowHead([h("code", {}, name), " ", index === 0 && badge("in use")]);
    return h("tr", {}, setting, bytesCell(reserved_bytes), bytesCell(smallest_capacity_bytes));
  });
  const { quality, text } = answer.words;
  return [
    table("Reserved memory by allocator setting", ["Settings", ">Reserves", ">Needs at least"], rows),
    remark(badge(quality.text, quality.is_good ? "good" : "warning"), ` ${text}`),
  ];
}
