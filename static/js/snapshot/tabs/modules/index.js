// The model's memory by its own structure: modules, layer types, the calls of one forward, or the program's marks.

import { h, refill } from "../../../lib/dom.js";
import { facts, query } from "../../facts.js";
import { NOW, choice, summary, toolbar } from "../../parts/toolbar.js";
import { SEARCH_KEYS, view } from "../../view.js";
import { groupTable } from "../code.js";
import { needsStacks } from "../tab.js";
import { byType, inForwardOrder } from "./layers.js";
import { treeView } from "./tree.js";

/** @import {Child} from "../../../lib/dom.js" */
/** @import {Lines} from "../../../types.js" */
/** @import {View} from "../../view.js" */

/** By their value of `by`. The first is the default. */
const ARRANGEMENTS = {
  ...(facts.moduleDepths > 0 && { tree: "Tree" }),
  ...(facts.hasStacks && { type: "By type" }),
  ...(facts.hasStacks && facts.hasHistory && { forward: "In forward order" }),
  ...(facts.hasAnnotations && { annotation: "By annotation" }),
  ...(facts.hasMetadata && { metadata: "By metadata" }),
};

function arrangement() {
  const wanted = view().by ?? (view().tab === "layers" ? "type" : "tree");
  return wanted in ARRANGEMENTS ? wanted : Object.keys(ARRANGEMENTS)[0];
}

/**
 * @param {Lines} groups
 * @param {"annotation" | "metadata"} key
 * @param {string} description
 */
function marksView(groups, key, description) {
  const name = (/** @type {Lines["rows"][number]["place"]} */ { key, name }) =>
    h("span", { class: key === "(none)" ? "muted" : "truncate", title: name }, name);
  const heading = key === "annotation" ? "Annotation" : "Metadata";
  return [summary(`Memory ${NOW}, by ${description}.`), ...groupTable(groups, key, heading, name)];
}

/**
 * @param {View} view
 * @param {AbortSignal} signal
 * @returns {Promise<(redraw: () => void) => Child[]>} Gives the rest of the toolbar, and then the content.
 */
async function load(view, signal) {
  const by = arrangement();
  const routes = { tree: "modules", type: "layers", annotation: "annotations" };
  const answer = await query(Object(routes)[by] ?? by, view, signal);
  return (redraw) => {
    if (by === "tree") return treeView(answer, redraw);
    if (by === "type") return byType(answer, view.layer);
    if (by === "forward") return inForwardOrder(answer);
    if (by === "metadata") return marksView(answer, by, "the metadata that the program gave it");
    return marksView(answer, "annotation", "the innermost record_function range that allocated it");
  };
}

/** @type {import("../tab.js").Tab} */
export const tab = {
  key: "modules",
  otherKey: "layers",
  title: "Modules",
  get detail() {
    return arrangement() === "tree" ? "on demand" : undefined;
  },
  keys: ["cursor", "by", "module", "layer", "page", ...SEARCH_KEYS],
  unavailable: (facts) => Object.keys(ARRANGEMENTS).length === 0 && needsStacks(facts),
  mount: (panel) => async (view, signal) => {
    const draw = await load(view, signal);
    const redraw = () => {
      const [head, ...content] = draw(redraw);
      const choices = choice("Arrangement", "by", ARRANGEMENTS, { chosen: arrangement() });
      refill(panel, toolbar(Object.keys(ARRANGEMENTS).length > 1 && choices, head), ...content);
    };
    redraw();
  },
};
