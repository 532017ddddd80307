// The controls of a scenario. Each stands for keys of the view, so a scenario is a link.

import { h } from "../../../lib/dom.js";
import { facts } from "../../facts.js";
import { compactButton } from "../../parts/toolbar.js";
import { hasAny, setView, view, without } from "../../view.js";

/** @import {Controls} from "./controls.js" */
/** @import {Gpu, RecordedAnswer} from "../../../types.js" */

/** The keys of each group of controls. */
const GROUPS = {
  batch: ["batch_scale", "length_scale", "accumulate"],
  activations: ["checkpoint", "checkpoint_segments", "loss_chunks", "amp", "flash_attention", "inference"],
  weights: ["weights", "lora_rank", "freeze"],
  optimizer: ["optimizer", "fused", "offload_optimizer", "ranks", "zero_stage", "recorded_ranks"],
  allocator: ["free_waste", "expandable_segments", "max_split_size_mb"],
};
export const SCENARIO_KEYS = Object.values(GROUPS).flat();
export const CAPACITY_KEYS = ["gpu", "capacity", "context", "recorded_batch"];

const USUAL_SEGMENTS = 4;
const USUAL_RANKS = 8;
const WEIGHT_TYPES = {
  "": "As recorded",
  bfloat16: "bfloat16",
  int8: "8 bits, if frozen",
  int4: "4 bits, if frozen",
};

/**
 * A size where the recorded one is known, and otherwise a multiple of it.
 * @param {Controls} controls
 * @param {string} key
 * @param {[string, string]} labels For each of the two.
 * @param {number | null} recorded
 */
function scale(controls, key, [ofSize, ofMultiple], recorded) {
  /** @param {string} text */
  const readMultiple = (text) => {
    const [numerator, denominator = 1] = text
      .replace(/^[x×]|[x×]$/i, "")
      .split("/")
      .map(Number);
    const multiple = numerator / denominator;
    if (text === "") return { [key]: null };
    return Number.isFinite(multiple) ? { [key]: multiple } : "Give a number, such as 4, 0.5 or 1/8.";
  };
  if (!recorded) return controls.text(ofMultiple, key, "1 ×", readMultiple);
  /** @param {string} text */
  const readSize = (text) =>
    /^([1-9]\d{0,8})?$/.test(text) ? { [key]: text && Number(text) / recorded } : "Give a whole number.";
  const format = (/** @type {string} */ multiple) => String(Number((Number(multiple) * recorded).toFixed(2)));
  return controls.text(ofSize, key, `${recorded}, as recorded`, readSize, format);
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

/**
 * @param {Controls} controls
 * @param {RecordedAnswer} recorded
 */
function sharding(controls, { is_sharded: wasSharded, ranks }) {
  if (wasSharded) {
    const known = controls.count("Ranks", "ranks", ranks ? `${ranks}, as recorded` : "as recorded");
    return ranks ? [known] : [controls.count("Recorded ranks", "recorded_ranks", "not in the file"), known];
  }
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
  ];
}

/**
 * @param {Controls} controls
 * @param {Gpu[]} gpus
 * @param {RecordedAnswer} recorded
 */
export function scenarioForm(controls, gpus, recorded) {
  const optimizers = { "": "As recorded", ...Object.fromEntries(facts.optimizers) };
  const reset = compactButton("Reset", () => setView(without(SCENARIO_KEYS)));
  const isChanged = () => hasAny(SCENARIO_KEYS);
  const asksForBatch = () => !recorded.batch || hasAny(["recorded_batch"]);
  const hasNames = () => recorded.modules.length > 0 || hasAny(["freeze"]);
  const batch = controls.group("Batch and length", GROUPS.batch, [
    scale(controls, "batch_scale", ["Batch size", "Batch multiplier"], recorded.batch),
    controls.onlyIf(asksForBatch, controls.count("Recorded batch", "recorded_batch", "optional")),
    scale(controls, "length_scale", ["Length", "Length multiplier"], recorded.length),
    controls.count("Micro-batches", "accumulate", "as recorded"),
  ]);
  batch.open = true;
  return h(
    "section",
    { class: "scenario", "aria-label": "Scenario" },
    h("div", { class: "section-head" }, h("h2", {}, "What it has to fit")),
    capacityFields(controls, gpus),
    h("div", { class: "section-head" }, h("h2", {}, "Changes"), controls.onlyIf(isChanged, reset)),
    batch,
    controls.group("Activations", GROUPS.activations, [
      checkpointing(controls),
      controls.count("Loss chunks", "loss_chunks", "as recorded"),
      controls.check("Mixed precision", "amp"),
      controls.check("Fused attention", "flash_attention"),
      controls.check("Inference only", "inference"),
    ]),
    controls.group("Weights", GROUPS.weights, [
      controls.select("Weight type", "weights", WEIGHT_TYPES),
      controls.count("LoRA rank", "lora_rank", "none"),
      controls.onlyIf(hasNames, controls.suggest("Freeze", "freeze", "e.g. layers.0-15", recorded.modules)),
    ]),
    controls.group("Optimizer and sharding", GROUPS.optimizer, [
      controls.select("Optimizer", "optimizer", optimizers),
      controls.check("Fused optimizer", "fused"),
      controls.check("State on the host", "offload_optimizer"),
      sharding(controls, recorded),
    ]),
    controls.group(
      "Waste and the allocator",
      [...GROUPS.allocator, "context"],
      [
        controls.check("Waste freed", "free_waste"),
        controls.check("Expandable segments", "expandable_segments"),
        controls.count("Max split, MB", "max_split_size_mb", "as recorded"),
        controls.text("CUDA context", "context", "768MiB"),
      ],
    ),
  );
}
