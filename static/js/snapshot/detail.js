// The pane beside the tabs: the selected block, or the stacks behind the selected line or layer.

import { find, h } from "../lib/dom.js";
import { formatBytes } from "../lib/format.js";
import { facts } from "./facts.js";
import { empty, eventLink, formatDuration, labelName, plural, refill } from "./parts.js";
import { stackView } from "./stack.js";
import { setView, view, without } from "./view.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Allocation, BlockDetail, Detail, GroupDetail, StackShare} from "./types.js" */

const pane = find("#detail", HTMLElement);

/** @param {Detail} detail */
export function showDetail(detail) {
  if (detail.kind === "nothing") refill(pane, empty("Select a row or a part of the chart to see its stack."));
  else refill(pane, ...(detail.kind === "block" ? blockView(detail) : groupView(detail)));
}

/**
 * @param {string} title
 * @param {string[]} keys Those that its button takes from the view.
 */
function heading(title, keys) {
  const attributes = { class: "button quiet square compact", "aria-label": "Clear the selection" };
  const clear =
    keys.some((key) => key in view()) &&
    h("button", { ...attributes, onclick: () => setView(without(keys)) }, "✕");
  return h("div", { class: "row detail-head" }, h("h2", { class: "grow truncate" }, title), clear);
}

/**
 * @param {string} title
 * @param {Child} content
 */
function section(title, content) {
  return content ? h("div", {}, h("h3", {}, title), content) : null;
}

/** @param {string | null} text */
function forwardFrames(text) {
  return section("Its forward call", text && h("pre", {}, text));
}

/** @param {Allocation & BlockDetail} block */
function blockView(block) {
  const name = "block" in view() ? "Block" : `Largest block${block.stack.length > 0 ? " with a stack" : ""}`;
  const terms = Object.entries(properties(block)).filter(([, value]) => value);
  const noStack = h("p", { class: "muted" }, "The file has no stack for this block.");
  return [
    heading(`${name}: ${formatBytes(block.bytes)}`, ["block"]),
    h(
      "div",
      { class: "row" },
      labelName(block.label),
      block.is_inferred && h("span", { class: "badge warning" }, "inferred"),
    ),
    h("p", { class: "muted reason" }, `${block.reason}.`),
    section("Allocated at", block.stack.length > 0 ? stackView(block.stack) : noStack),
    forwardFrames(block.forward_frames),
    h(
      "dl",
      { class: "properties" },
      terms.flatMap(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]),
    ),
    section("Freed at", block.free_stack.length > 0 && stackView(block.free_stack)),
  ];
}

/**
 * @param {Allocation & BlockDetail} block
 * @returns {Record<string, Child | Child[]>}
 */
function properties(block) {
  const { alloc_event: born, free_event: died, release_event: released } = block;
  /** @type {(event: number, when: string | null) => Child[]} */
  const moment = (event, when) => [eventLink(event), when && ` in ${when}`];
  const waste = block.block_bytes - block.bytes;
  const duration = block.lifetime_us !== null && `, ${formatDuration(block.lifetime_us)}`;
  return {
    Size: [plural(block.bytes, "byte"), waste > 0 && ` and ${formatBytes(waste)} of rounding`],
    Allocated: facts.hasHistory && (born === null ? "before the trace" : moment(born, block.allocated_in)),
    Released: released !== null && [eventLink(released), ", while another stream still used it"],
    Freed: facts.hasHistory && (died === null ? "not within the trace" : moment(died, block.freed_in)),
    Lifetime: born !== null && died !== null && [plural(died - born, "event"), duration],
    Layer: block.layer,
    Address: block.address && h("span", { class: "mono" }, block.address),
    Stream: facts.hasSegments && block.stream,
    Pool: facts.hasSegments && (block.pool ? `private ${block.pool}` : "default"),
    Metadata: block.metadata,
    Compiling: block.compile_context,
  };
}

/** @param {GroupDetail} group */
function groupView({ name, amount, stack_count, stacks }) {
  const total = `${formatBytes(amount.bytes)} in ${plural(amount.count, "block")}`;
  const link = h("a", { href: "?tab=allocations&page=", "data-view": true }, total);
  const leftOut = stack_count - stacks.length;
  return [
    heading(name, ["line", "layer"]),
    amount.count === 0
      ? h("p", { class: "muted" }, "It holds nothing at the cursor.")
      : h("p", {}, link, stack_count > 1 && `, from ${plural(stack_count, "stack")}`),
    ...stacks.map((share, index) => stackShare(share, index === 0)),
    leftOut > 0 && h("p", { class: "muted" }, `And ${plural(leftOut, "smaller stack")}.`),
  ];
}

/**
 * @param {StackShare} share
 * @param {boolean} open
 */
function stackShare({ amount, largest_block, forward_frames, stack }, open) {
  const label = amount.labels.indexOf(Math.max(...amount.labels));
  const total = h(
    "span",
    { class: "muted" },
    `${formatBytes(amount.bytes)} in ${plural(amount.count, "block")}`,
  );
  return h(
    "details",
    { class: "stack-share", open },
    h("summary", {}, labelName(label), total),
    stack.length > 0
      ? stackView(stack)
      : h("p", { class: "muted" }, "The file has no stack for these blocks."),
    forwardFrames(forward_frames),
    h("a", { class: "small", href: `?block=${largest_block}`, "data-view": true }, "Show the largest block"),
  );
}
