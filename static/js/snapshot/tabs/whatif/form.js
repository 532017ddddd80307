// The controls of a scenario. Each stands for keys of the view, so a scenario is a link.

import { h } from "../../../lib/dom.js";
import { facts } from "../../facts.js";
import { compactButton } from "../../parts/toolbar.js";
import { hasAny, setView, view, without } from "../../view.js";

/** @import {Controls} from "./controls.js" */
/** @import {Gpu} from "../../../types.js" */
/** @import {Changes} from "../../view.js" */

export const SCENARIO_KEYS = [
  "batch_scale",
  "accumulate",
  "optimizer",
  "fused",
  "amp",
  "checkpoint",
  "checkpoint_segments",
  "ranks",
  "zero_stage",
  "inference",
  "free_waste",
  "expandable_segments",
  "max_split_size_mb",
];
export const CAPACITY_KEYS = ["gpu", "capacity", "context", "recorded_batch"];

const USUAL_SEGMENTS = 4;
const USUAL_RANKS = 8;

/**
 * @param {string} text
 * @returns {Changes | string}
 */
function readMultiple(text) {
  if (text === "") return { batch_scale: null };
  const fraction = text.replace(/^[x×]|[x×]$/i, "");
  const [numerator, denominator = 1] = fraction.split("/").map(Number);
  const multiple = numerator / denominator;
  return Number.isFinite(multiple) ? { batch_scale: multiple } : "Give a number, such as 4, 0.5 or 1/8.";
}

/** @param {Controls} controls */
function checkpointing(controls) {
  const hasSegments = () => "checkpoint_segments" in view();
  const names = { "": "As recorded", blocks: "Each block", segments: "In segments" };
  const read = () => (hasSegments() && "segments") || (view().checkpoint === "true" ? "blocks" : "");
  const write = (/** @type {string} */ value) => ({
    checkpoint: value === "blocks" ? "true" : null,
    checkpoint_segments: value === "segments" ? USUAL_SEGMENTS : null,
  });
  return [
    controls.select("Checkpointing", "checkpoint", names, { read, write }),
    controls.onlyIf(hasSegments, controls.count("Segments", "checkpoint_segments")),
  ];
}

/** @param {Controls} controls */
function sharding(controls) {
  const isSharded = () => hasAny(["ranks", "zero_stage"]);
  const names = { "": "As recorded", 1: "ZeRO stage 1", 2: "ZeRO stage 2", 3: "ZeRO stage 3" };
  const read = () => (isSharded() ? (view().zero_stage ?? "3") : "");
  const write = (/** @type {string} */ stage) => ({
    zero_stage: stage,
    ranks: stage && (view().ranks ?? USUAL_RANKS),
  });
  return [
    controls.select("Sharding", "zero_stage", names, { read, write }),
    controls.onlyIf(isSharded, controls.count("Ranks", "ranks")),
  ];
}

/**
 * @param {Controls} controls
 * @param {Gpu[]} gpus
 */
function capacityFields(controls, gpus) {
  const names = { "": "Choose…", ...Object.fromEntries(gpus.map(({ key, name }) => [key, name])) };
  return [
    controls.select("GPU", "gpu", names, { write: (gpu) => ({ gpu, capacity: null }) }),
    controls.text("Or a capacity", "capacity", "e.g. 24GiB", (capacity) => ({ capacity, gpu: null })),
    controls.text("CUDA context", "context", "768MiB"),
    controls.count("Recorded batch", "recorded_batch", "optional"),
  ];
}

/**
 * @param {Controls} controls
 * @param {Gpu[]} gpus
 */
export function scenarioForm(controls, gpus) {
  const optimizers = { "": "As recorded", ...Object.fromEntries(facts.optimizers) };
  const reset = compactButton("Reset", () => setView(without(SCENARIO_KEYS)));
  const isChanged = () => hasAny(SCENARIO_KEYS);
  return h(
    "section",
    { class: "scenario", "aria-label": "Scenario" },
    h("div", { class: "section-head" }, h("h2", {}, "What it has to fit")),
    capacityFields(controls, gpus),
    h("div", { class: "section-head" }, h("h2", {}, "Changes"), controls.onlyIf(isChanged, reset)),
    controls.text("Batch multiplier", "batch_scale", "1 ×", readMultiple),
    controls.count("Micro-batches", "accumulate", "as recorded"),
    controls.select("Optimizer", "optimizer", optimizers),
    checkpointing(controls),
    sharding(controls),
    controls.check("Mixed precision", "amp"),
    controls.check("Fused optimizer", "fused"),
    controls.check("Inference only", "inference"),
    controls.check("Waste freed", "free_waste"),
    h("div", { class: "section-head" }, h("h2", {}, "Allocator settings")),
    controls.check("Expandable segments", "expandable_segments"),
    controls.count("Max split, MB", "max_split_size_mb", "as recorded"),
  );
}
