// What the run would need after a change, what fits on a GPU, and what the allocator would reserve.

import { ApiError, getJson } from "../../../lib/api.js";
import { h, refill } from "../../../lib/dom.js";
import { query } from "../../facts.js";
import { needsHistory } from "../tab.js";
import { allocatorView, assumptions, comparison, headline, optionsView, verdict } from "./answers.js";
import { Controls } from "./controls.js";
import { CAPACITY_KEYS, SCENARIO_KEYS, scenarioForm } from "./form.js";
import { Plot } from "./plot.js";

/** @import {View} from "../../view.js" */
/** @import {Fit, Gpu, Prediction} from "./types.js" */

/** A part of the answer, with a request of its own that is made only when its question changes. */
class Part {
  #asked = "";

  /**
   * @param {string} name
   * @param {string[]} keys
   * @param {HTMLElement[]} elements Are dimmed while it is out of date.
   * @param {(answer: any) => void} show
   */
  constructor(name, keys, elements, show) {
    this.name = name;
    this.keys = keys;
    this.elements = elements;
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
    this.#dim(question !== this.#asked);
    if (question === this.#asked) return;
    this.show(await query(`predict/${this.name}`, { ...params, width }, signal));
    this.#asked = question;
    this.#dim(false);
  }

  /** @param {boolean} isOutdated */
  #dim(isOutdated) {
    for (const element of this.elements) element.classList.toggle("outdated", isOutdated);
  }
}

/**
 * @param {string} title
 * @param {...HTMLElement} content
 */
function section(title, ...content) {
  return h("section", { class: "stack" }, h("h2", {}, title), content);
}

/** The predicted peak, and whether it fits. The two answers come apart, and the second needs the first. */
function peakAndFit() {
  const plot = new Plot();
  const title = h("div", { class: "row wrap", role: "status" });
  const [banner, legend, options] = [h("div"), h("div"), h("div")];
  const notes = h("ul", { class: "assumptions muted" });
  const chart = h("div", { class: "chart-and-legend" }, plot.canvas, legend);
  const element = h("section", { class: "stack predicted" }, title, banner, chart, notes);

  /** @type {{prediction?: Prediction, fit?: Fit}} */
  const answers = {};
  const showFit = () => {
    if (!answers.fit || !answers.prediction) return;
    plot.showLimit(answers.fit.usable_bytes);
    refill(banner, verdict(answers.fit, answers.prediction));
    refill(options, optionsView(answers.fit, answers.prediction.is_lower_bound));
  };
  const peak = new Part("peak", SCENARIO_KEYS, [title, chart, notes], (prediction) => {
    answers.prediction = prediction;
    plot.show(prediction);
    refill(title, ...headline(prediction));
    refill(legend, comparison(prediction));
    refill(notes, ...assumptions(prediction));
    showFit();
  });
  const fit = new Part("fit", [...SCENARIO_KEYS, ...CAPACITY_KEYS], [banner, options], (answer) => {
    answers.fit = answer;
    showFit();
  });
  return { plot, sections: [element, section("Ways to lower the peak", options)], parts: [peak, fit] };
}

/**
 * @param {string} name
 * @param {string[]} keys
 * @param {(answer: any) => import("../../../lib/dom.js").Child[]} render
 */
function plainPart(name, keys, render) {
  const element = h("div", { class: "stack" });
  return new Part(name, keys, [element], (answer) => refill(element, ...render(answer)));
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
  const controls = new Controls();
  const { plot, sections, parts } = peakAndFit();
  const allocator = plainPart("allocator", SCENARIO_KEYS, allocatorView);
  const answers = h("div", { class: "answers" }, sections, section("Reserved memory", ...allocator.elements));
  panel.replaceChildren(h("div", { class: "what-if" }, scenarioForm(controls, gpus), answers));
  return { controls, plot, parts: [...parts, allocator] };
}

/** @type {import("../tab.js").Tab} */
export const tab = {
  key: "whatif",
  title: "What if",
  isWide: true,
  isTall: true,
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
      await Promise.all(updates.map((update) => update.catch((error) => showAtField(error, controls))));
    };
  },
};
