// What the run would need after a change, what fits on a GPU, and what the allocator would reserve.

import { ApiError, getJson } from "../../../lib/api.js";
import { h, refill } from "../../../lib/dom.js";
import { query } from "../../facts.js";
import { needsHistory } from "../tab.js";
import {
  allocatorView,
  assumptions,
  comparison,
  headline,
  optionsView,
  planView,
  verdictBadge,
  verdictView,
} from "./answers.js";
import { Controls } from "./controls.js";
import { CAPACITY_KEYS, SCENARIO_KEYS, scenarioForm } from "./form.js";
import { Plot } from "./plot.js";

/** @import {View} from "../../view.js" */
/** @import {FitAnswer, Gpu, PeakAnswer, RecordedAnswer} from "../../../types.js" */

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

/**
 * @param {unknown} error
 * @param {Controls} controls
 */
function showAtField(error, controls) {
  if (!(error instanceof ApiError && error.field && controls.complain(error.field, error.message)))
    throw error;
}

/**
 * @param {HTMLElement} panel
 * @param {Gpu[]} gpus
 * @param {RecordedAnswer} recorded
 */
function build(panel, gpus, recorded) {
  const [controls, plot] = [new Controls(), new Plot()];
  const title = h("div", { class: "row wrap", role: "status" });
  const fits = h("div", { class: "row" });
  const [legend, options] = [h("div"), h("div")];
  const [banner, reserved] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const notes = h("ul", { class: "assumptions muted" });
  const chart = h("div", { class: "chart-and-legend" }, plot.canvas, legend);
  const answers = h(
    "div",
    { class: "answers" },
    h("section", { class: "verdict" }, banner),
    h("section", { class: "stack predicted" }, chart, notes),
    section("Ways to lower the peak", options),
    section("Reserved memory", reserved),
  );
  const summary = h("div", { class: "summary" }, title, fits);
  panel.replaceChildren(
    h("div", { class: "what-if" }, summary, scenarioForm(controls, gpus, recorded), answers),
  );

  /** @param {PeakAnswer} answer */
  const showPeak = (answer) => {
    plot.show(answer);
    refill(title, ...headline(answer));
    refill(legend, comparison(answer));
    refill(notes, ...assumptions(answer));
  };
  /** @param {FitAnswer} answer */
  const showFit = (answer) => {
    plot.showLimit(answer.verdict?.usable_bytes);
    refill(banner, verdictView(answer), ...planView(answer));
    refill(fits, ...verdictBadge(answer));
    refill(options, optionsView(answer));
  };
  const parts = [
    new Part("peak", SCENARIO_KEYS, [title, chart, notes], showPeak),
    new Part("fit", [...SCENARIO_KEYS, ...CAPACITY_KEYS], [fits, banner, options], showFit),
    new Part("allocator", SCENARIO_KEYS, [reserved], (answer) => refill(reserved, ...allocatorView(answer))),
  ];
  return { controls, plot, parts };
}

/** @type {import("../tab.js").Tab} */
export const tab = {
  key: "whatif",
  title: "What if",
  detail: "never",
  isTall: true,
  keys: [...SCENARIO_KEYS, ...CAPACITY_KEYS],
  unavailable: needsHistory,
  mount(panel) {
    /** @type {ReturnType<typeof build> | undefined} */
    let built;
    return async (view, signal) => {
      built ??= build(
        panel,
        ...(await Promise.all([getJson("/api/v1/gpus", {}, signal), query("predict/recorded", {}, signal)])),
      );
      const { controls, plot, parts } = built;
      controls.sync();
      const updates = parts.map((part) => part.update(view, plot.canvas.clientWidth, signal));
      await Promise.all(updates.map((update) => update.catch((error) => showAtField(error, controls))));
    };
  },
};
