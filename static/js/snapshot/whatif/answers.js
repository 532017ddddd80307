// The sentences and tables of the What if tab.

import { h } from "../../lib/dom.js";
import { formatBytes, formatCount, formatPercent } from "../../lib/format.js";
import { path } from "../../lib/site.js";
import { facts } from "../facts.js";
import { bytesCell, labelName, swatch, table } from "../parts.js";
import { setView } from "../view.js";

/** @import {Fit, FitOption, Prediction, Reserved, Terms} from "./types.js" */

/** @type {Record<string, string>} */
const PHASES = { setup: "set-up", optimizer: "the optimizer step", user: "your own code" };
const LEFT_OUT = { already: "Already so", unsupported: "Not predicted" };
/** How far the replay's reserved bytes may be off before it is called poor. */
const CLOSE_MATCH = 0.02;

/** @param {Prediction} prediction */
export function headline(prediction) {
  const { peak_bytes: peak, recorded_peak_bytes: recorded, peak_phase: phase } = prediction;
  const where = phase ? ` in ${PHASES[phase] ?? phase}` : "";
  const level = `${prediction.is_lower_bound ? "at least " : ""}${formatBytes(peak)}${where}`;
  if (!prediction.changes.some(({ status }) => status === "applied")) {
    const hint = h("span", { class: "muted" }, "Make a change to see what it would need.");
    return [h("h2", {}, `As recorded: ${level}`), hint];
  }
  const step = `${peak < recorded ? "−" : "+"}${formatPercent(Math.abs(peak - recorded), recorded)}`.replace(
    /[−+]</,
    "<",
  );
  return [
    h("h2", {}, `Predicted peak: ${level}`),
    h("span", { class: `badge ${peak < recorded ? "good" : ""}` }, peak === recorded ? "no change" : step),
    h(
      "span",
      { class: "muted" },
      `Range ${formatBytes(prediction.low_bytes)} to ${formatBytes(prediction.high_bytes)}`,
    ),
  ];
}

/** @param {Prediction} prediction */
export function comparison(prediction) {
  const sizes = facts.labels.map(({ key }) => [
    prediction.recorded_peak_categories[key],
    prediction.peak_categories[key],
  ]);
  const isDrawn = (/** @type {number} */ label) => sizes[label].some(Boolean);
  const row = (/** @type {number} */ label) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, labelName(label)),
      bytesCell(sizes[label][0], "muted"),
      bytesCell(sizes[label][1]),
    );
  const total = h(
    "tr",
    { class: "total" },
    h("th", { scope: "row" }, "Peak"),
    [prediction.recorded_peak_bytes, prediction.peak_bytes].map((bytes) => bytesCell(bytes)),
  );
  const recorded = h("th", { scope: "col", class: "number" }, h("span", { class: "dashes" }), "Recorded");
  const rows = [...sizes.keys()].filter(isDrawn).reverse().map(row);
  return table("Each peak by category", ["At each peak", recorded, ">Predicted"], [...rows, total]);
}

/** @param {Prediction} prediction */
export function assumptions({ changes, assumptions }) {
  const items = changes.map(({ title, status, note }) => {
    const badge = status !== "applied" && h("span", { class: "badge warning" }, LEFT_OUT[status]);
    return h("li", {}, h("b", {}, `${title}. `), badge, badge && " ", note);
  });
  return [...items, ...assumptions.map((sentence) => h("li", {}, sentence))];
}

/** @param {number} multiple */
function batchLink(multiple) {
  return h("a", { href: `?batch_scale=${multiple}`, "data-view": true }, `${formatCount(multiple)} ×`);
}

/** @param {Fit} fit */
function verdict({
  fits,
  gpu,
  usable_bytes: usable = 0,
  largest_batch_scale: largest,
  cautious_batch_scale: cautious,
}) {
  const caution =
    largest && cautious && cautious < largest
      ? [", or ", batchLink(cautious), " at the high end of the range"]
      : [];
  return h(
    "p",
    { class: `banner ${fits ? "good" : "error"}` },
    h(
      "b",
      {},
      `It ${fits ? "fits" : "does not fit"} in the usable ${formatBytes(usable)}${gpu ? ` of the ${gpu}` : ""}. `,
    ),
    largest
      ? ["The largest batch is ", batchLink(largest), " the recorded one", ...caution, "."]
      : !fits && "No batch size fits.",
  );
}

/** @param {FitOption} option */
function optionRow({ title, scenario, peak_bytes: peak, saved_bytes: saved, fits }) {
  const changes = Object.entries(scenario).map(([key, value]) => [key, value ? String(value) : null]);
  return h(
    "tr",
    { class: "choosable", onclick: () => setView(Object.fromEntries(changes)) },
    h(
      "th",
      { scope: "row", class: "fill" },
      h("button", { class: "row-name", title: "Add it to the scenario" }, title),
    ),
    fits !== null && h("td", {}, fits && h("span", { class: "badge good" }, "fits")),
    bytesCell(saved),
    bytesCell(peak),
  );
}

/** @param {Fit} fit */
export function fitView(fit) {
  const isChosen = fit.fits !== undefined;
  const verdictColumn =
    isChosen && h("th", { scope: "col" }, h("span", { class: "visually-hidden" }, "Fits"));
  const columns = ["One more change", verdictColumn, ">Saves", ">Peak"];
  return [
    isChosen && verdict(fit),
    fit.options.length > 0
      ? table("Further changes by what they save", columns, fit.options.map(optionRow))
      : h("p", { class: "muted" }, "No further change lowers this peak."),
  ];
}

/** @param {Reserved["replay"]} replay */
function fidelity({
  allocations,
  matching_addresses: matching,
  recorded_reserved_bytes: recorded,
  replayed_reserved_bytes: replayed,
}) {
  const isClose = Math.abs(replayed - recorded) <= recorded * CLOSE_MATCH;
  const isExact = matching === allocations && replayed === recorded;
  const grade = (isExact && "Exact") || (isClose ? "Close" : "Poor");
  return h(
    "p",
    { class: "muted" },
    h("span", { class: `badge ${isClose ? "good" : "warning"}` }, `${grade} replay`),
    ` As recorded, the model gives ${formatCount(matching)} of ${formatCount(allocations)} allocations their address`,
    ` and reserves ${formatBytes(replayed)}, against ${formatBytes(recorded)}.`,
  );
}

/** @param {Reserved | null} reserved */
export function allocatorView(reserved) {
  if (!reserved)
    return [h("p", { class: "muted" }, "This file has no segments, so the allocator cannot be replayed.")];
  const rows = reserved.settings.map(({ name, reserved_bytes, smallest_capacity_bytes }, index) =>
    h(
      "tr",
      {},
      h(
        "th",
        { scope: "row" },
        h(
          "span",
          { class: "row" },
          h("code", {}, name),
          index === 0 && h("span", { class: "badge" }, "in use"),
        ),
      ),
      bytesCell(reserved_bytes),
      bytesCell(smallest_capacity_bytes),
    ),
  );
  return [
    table("Reserved memory by allocator setting", ["Settings", ">Reserves", ">Completes in"], rows),
    fidelity(reserved.replay),
    reserved.is_abridged &&
      h("p", { class: "muted" }, "The trace is long, so this table and Fit leave out its middle steps."),
  ];
}

/** @param {Terms["terms"][number]} term */
function termRow({
  title,
  category,
  formula,
  bytes,
  measured_bytes: measured,
  is_as_measured: isAsMeasured,
}) {
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, h("span", { class: "row" }, swatch(`var(--category-${category})`), title)),
    h("td", { class: "muted" }, formula),
    bytesCell(bytes, isAsMeasured ? "muted" : ""),
    bytesCell(measured),
  );
}

/** @param {Terms | null} terms */
export function formulaView(terms) {
  if (!terms)
    return [
      h("p", { class: "muted" }, "The formula is for training, and this trace has no whole step of it."),
    ];
  const { parameters, trained_parameters: trained, value_bytes: bytes, optimizer } = terms;
  const total = h(
    "tr",
    { class: "total" },
    h("th", { scope: "row", colspan: 2 }, "Peak"),
    [terms.formula_peak_bytes, terms.measured_peak_bytes].map((size) => bytesCell(size)),
  );
  const symbols = [
    `N = ${formatCount(parameters)}`,
    trained !== parameters && `T = ${formatCount(trained)} trained`,
    `P = ${bytes}`,
  ];
  return [
    table(
      "The formula beside the measurements",
      ["Term", "Formula", ">Gives", ">Measured"],
      [...terms.terms.map(termRow), total],
    ),
    h(
      "p",
      { class: "muted" },
      `Peak = ${terms.formula}, with ${symbols.filter(Boolean).join(", ")}. `,
      "It leaves out inputs and workspaces. ",
      h("a", { href: path("/estimate", { parameters, bytes, optimizer }) }, "Open in the estimator"),
    ),
  ];
}
