// A flame graph of what is alive at the cursor, callers on top. A click zooms; the search marks frames.

import { classes, h, refill } from "../../lib/dom.js";
import { formatBytes, formatShare, plural } from "../../lib/format.js";
import { facts, query } from "../facts.js";
import { NOW, choice, compactButton, nothingHere, summary, toolbar } from "../parts/toolbar.js";
import { SEARCH_KEYS, setView, view } from "../view.js";
import { needsStacks } from "./tab.js";

/** @import {FlameGraph, FlameNode} from "../../types.js" */

const ROW_PIXELS = 20;
/** A node that is narrower than this share is only drawn. A zoom on its caller makes it a button. */
const NARROWEST_BUTTON = 0.025;

/**
 * @param {FlameNode} node
 * @param {FlameNode} root
 * @param {FlameNode} focus
 */
function nodeView(node, root, focus) {
  const share = Math.min(1, node.bytes / focus.bytes);
  const label = node.label === null || node === root ? undefined : facts.labels[node.label];
  const size = `${formatShare(node.bytes, root.bytes)} in ${plural(node.count, "block")}`;
  const place = node.function ? `${node.name} in ${node.function}` : node.name;
  const isCaller = node.depth < focus.depth;
  const attributes = {
    class: classes({ "flame-node": true, own: node.is_own, caller: isCaller, match: node.is_match }),
    title: `${place}\n${size}${label ? `\nmostly ${label.name}` : ""}`,
    "data-bytes": node.bytes,
    onclick: () => setView({ focus: node.key }),
    style: {
      top: `${node.depth * ROW_PIXELS}px`,
      left: `${(100 * node.offset) / focus.bytes}%`,
      width: `${100 * share}%`,
      "--color": label?.colour ?? "var(--border-strong)",
    },
  };
  if (share < NARROWEST_BUTTON) return h("div", attributes);
  const aside = h("span", {}, ` ${node.function ?? ""} ${formatBytes(node.bytes)}`);
  return h("button", { ...attributes, type: "button" }, h("b", {}, node.name), aside);
}

/** @param {FlameGraph} graph */
function flameView({ nodes, focus_depth }) {
  const [root, focus] = [nodes[0], nodes[focus_depth]];
  const head = toolbar(
    choice("Frames", "unfold", { "": "Model code", true: "All frames" }),
    summary(`Memory ${NOW}, by caller. Colour shows the main category; a click zooms.`),
    focus !== root && compactButton("Zoom out", () => setView({ focus: null })),
  );
  if (root.bytes === 0) return [head, nothingHere()];
  const rows = nodes.reduce((deepest, { depth }) => Math.max(deepest, depth), 0) + 1;
  const isSearching = "q" in view() && nodes.some(({ is_match }) => is_match);
  const attributes = {
    class: isSearching ? "flame searching" : "flame",
    style: { height: `${rows * ROW_PIXELS}px` },
  };
  const boxes = nodes.map((node) => nodeView(node, root, focus));
  return [head, h("div", attributes, boxes)];
}

/** @type {import("./tab.js").Tab} */
export const tab = {
  key: "flame",
  title: "Flame graph",
  detail: "never",
  keys: ["cursor", "focus", "unfold", ...SEARCH_KEYS],
  unavailable: needsStacks,
  mount: (panel) => async (view, signal) => refill(panel, ...flameView(await query("flame", view, signal))),
};
