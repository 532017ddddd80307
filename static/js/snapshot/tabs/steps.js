// Allocated and reserved memory for each step and phase. A click puts the cursor on that row's peak.

import { h, refill } from "../../lib/dom.js";
import { formatCount } from "../../lib/format.js";
import { query } from "../facts.js";
import { barCell, bytesCell, minorCell, rowHead, table } from "../parts/table.js";
import { empty, pager, summary, toolbar } from "../parts/toolbar.js";
import { cursor, setView } from "../view.js";
import { needsHistory } from "./tab.js";

/** @import {StepLevels, Steps} from "../../types.js" */

const COLUMNS = [
  "Step and phase",
  ">Events",
  "~At end, and most",
  ">Allocated at end",
  ">Most allocated",
  ">Reserved at end",
  ">Most reserved",
];

/**
 * @param {string} name
 * @param {StepLevels} levels
 * @param {number} fullBytes
 * @param {boolean} isStep
 */
function row(name, levels, fullBytes, isStep) {
  const { from, to, end_allocated_bytes: atEnd, max_allocated_bytes: most } = levels;
  const parts = [
    { colour: "var(--muted)", bytes: atEnd },
    { colour: "var(--border-strong)", bytes: most - atEnd },
  ];
  const attributes = {
    class: isStep && "total",
    "aria-current": !isStep && from <= cursor() && cursor() <= to && "true",
    onclick: () => setView({ cursor: levels.peak_event }),
  };
  const button = h(
    "button",
    { class: "row-name", "aria-label": `${name}, from event ${from}` },
    !isStep && h("span", { class: "indent" }),
    name,
  );
  return h(
    "tr",
    attributes,
    rowHead(button),
    minorCell(`${formatCount(from)} – ${formatCount(to)}`),
    barCell(parts, fullBytes, "Allocated at the end, and the most on the way"),
    [atEnd, most, levels.end_reserved_bytes, levels.max_reserved_bytes].map((bytes) => bytesCell(bytes)),
  );
}

/** @param {Steps} table */
function stepsView({ paging, steps }) {
  if (steps.length === 0) return [empty("The trace shows no steps or phases.")];
  const fullBytes = Math.max(...steps.map(({ levels }) => levels.max_allocated_bytes));
  const rows = steps.flatMap(({ number, levels, phases }) => [
    ...(number === null ? [] : [row(`Step ${number}`, levels, fullBytes, true)]),
    ...phases.map(({ name, levels }) => row(name, levels, fullBytes, false)),
  ]);
  const note = summary(
    "As torch.cuda.memory_allocated() and memory_reserved() count them. A click goes to the row's peak.",
  );
  return [toolbar(note, pager(paging)), table("Memory by step and phase", COLUMNS, rows)];
}

/** @type {import("./tab.js").Tab} */
export const tab = {
  key: "steps",
  title: "Steps",
  detail: "never",
  keys: ["cursor", "page"],
  unavailable: needsHistory,
  mount: (panel) => async (view, signal) => refill(panel, ...stepsView(await query("steps", view, signal))),
};
