// What the run would need after a change, what fits on a GPU, and what the allocator would reserve.

import { ApiError, getJson } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { query } from "../facts.js";
import { refill } from "../parts.js";
import { view as currentView } from "../view.js";
import { allocatorView, assumptions, comparison, fitView, formulaView, headline } from "../whatif/answers.js";
import { Controls } from "../whatif/controls.js";
import { CAPACITY_KEYS, SCENARIO_KEYS, capacityForm, scenarioForm } from "../whatif/form.js";
import { Plot } from "../whatif/plot.js";
import { needsHistory } from "./needs.js";

/** @import {View} from "../view.js" */
/** @import {Fit, Gpu, Prediction} from "../whatif/types.js" */

/** A part of the answer, with a request of its own that is made only when its question changes. */
class Part {
  #asked = "";

  /**
   * @param {string} name
   * @param {string[]} keys
   * @param {HTMLElement} element Is dimmed while it is out of date.
   * @param {(answer: any) => void} show
   */
  constructor(name, keys, element, show) {
    this.name = name;
    this.keys = keys;
    this.element = element;
    this.show = show;
  }

  /**
   * @param {View} view
   * @param {number} width
   * @param {AbortSignal} signal
   */
  async update(view, width, signal) {
    const params = Object.fromEntries(this.keys.map((key) => [key, view[key]]));
    const question = JSON.stringify(params);
    this.element.classList.toggle("outdated", question !== this.#asked);
    if (question === this.#asked) return;
    this.show(await query(`predict/${this.name}`, { ...params, width }, signal));
    this.#asked = question;
    this.element.classList.remove("outdated");
  }
}

/**
 * @param {string} title
 * @param {...HTMLElement} content
 */
function section(title, ...content) {
  return h("section", { class: "stack" }, h("h2", {}, title), content);
}

/** @param {Plot} plot */
function peakPart(plot) {
  const [title, legend, notes] = [
    h("div", { class: "row wrap", role: "status" }),
    h("div"),
    h("ul", { class: "assumptions muted" }),
  ];
  const element = h(
    "section",
    { class: "stack predicted" },
    title,
    h("div", { class: "chart-and-legend" }, plot.canvas, legend),
    notes,
  );
  return new Part("peak", SCENARIO_KEYS, element, (/** @type {Prediction} */ prediction) => {
    plot.show(prediction);
    refill(title, ...headline(prediction));
    refill(legend, comparison(prediction));
    refill(notes, ...assumptions(prediction));
  });
}

/**
 * @param {string} name
 * @param {string[]} keys
 * @param {(answer: any) => import("../../lib/dom.js").Child[]} render
 */
function plainPart(name, keys, render) {
  const element = h("div", { class: "stack" });
  return new Part(name, keys, element, (answer) => refill(element, ...render(answer)));
}

/**
 * The server names the key of a value that it refuses, before a colon.
 * @param {unknown} error
 * @param {Controls} controls
 */
function showAtField(error, controls) {
  const [, key, message] = (error instanceof ApiError && /^(\w+): (.*)/s.exec(error.message)) || [];
  if (!key || !controls.complain(key, message)) throw error;
}

/**
 * @param {HTMLElement} panel
 * @param {Gpu[]} gpus
 */
function build(panel, gpus) {
  const [controls, plot] = [new Controls(), new Plot()];
  const peak = peakPart(plot);
  const fit = plainPart("fit", [...SCENARIO_KEYS, ...CAPACITY_KEYS], (/** @type {Fit} */ answer) => {
    plot.showLimit(answer.usable_bytes);
    return fitView(answer);
  });
  const allocator = plainPart("allocator", SCENARIO_KEYS, allocatorView);
  const formula = plainPart("formula", [], formulaView);
  const answers = h(
    "div",
    { class: "answers" },
    peak.element,
    section("Fit", capacityForm(controls, gpus), fit.element),
    section("Reserved memory", allocator.element),
    section("The estimator's formula for the recorded run", formula.element),
  );
  panel.replaceChildren(h("div", { class: "what-if" }, scenarioForm(controls), answers));
  // Whoever follows a link to a scenario came for its answer, which lies below the first screen.
  if (SCENARIO_KEYS.some((key) => key in currentView())) peak.element.scrollIntoView({ block: "center" });
  return { controls, plot, parts: [peak, fit, allocator, formula] };
}

/** @type {import("./index.js").Tab} */
export const tab = {
  key: "whatif",
  title: "What if",
  isWide: true,
  keys: [...SCENARIO_KEYS, ...CAPACITY_KEYS],
  unavailable: needsHistory,
  mount(panel) {
    /** @type {ReturnType<typeof build> | undefined} */
    let built;
    return async (view, signal) => {
      built ??= build(panel, await getJson("/api/v1/gpus", {}, signal));
      const { controls, plot, parts } = built;
      controls.sync();
      const updates = parts.map((part) => part.update(view, plot.canvas.clientWidth, signal));
      await Promise.all(updates).catch((error) => showAtField(error, controls));
    };
  },
};
