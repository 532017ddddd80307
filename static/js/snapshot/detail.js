// The pane beside the tabs: the selected block, or the stacks behind the selected line or layer.

import { classes, find, h, refill } from "../lib/dom.js";
import { eventName, formatAmount, formatBytes, formatDuration, plural } from "../lib/format.js";
import { facts } from "./facts.js";
import { badge, seriesName, swatch, tensorName, viewLink } from "./parts/names.js";
import { empty, remark, signButton } from "./parts/toolbar.js";
import { stackView } from "./stack.js";
import { GROUP_KEYS, hasAny, selecting, setView, view, without } from "./view.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {BlockDetail, Detail, StackShare} from "../types.js" */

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
  const clear = hasAny(keys) && signButton("Clear the selection", "✕", () => setView(without(keys)));
  return h("div", { class: "row detail-head" }, h("h2", { class: "grow" }, title), clear);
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

/** @param {BlockDetail} block */
function blockView(block) {
  const name =
    "block" in view() ? "Block" : `Largest block${block.stack.length > 0 ? " of known origin" : ""}`;
  const inferred = block.is_inferred && badge("inferred", "warning");
  return [
    heading(`${name}: ${formatBytes(block.bytes)}`, ["block"]),
    block.tensor && h("p", { class: "tensor-name" }, tensorName(block)),
    h("div", { class: "row" }, seriesName(facts.labels[block.label]), inferred),
    h("p", { class: "muted reason" }, `${block.reason}.`),
    propertyList(tensorProperties(block)),
    section("Allocated at", stackView(block.stack) ?? remark("The file has no stack for this block.")),
    forwardFrames(block.forward_frames),
    propertyList(properties(block)),
    section("Freed at", stackView(block.free_stack)),
  ];
}

/** @param {Record<string, Child | Child[]>} values */
function propertyList(values) {
  const terms = Object.entries(values).filter(([, value]) => value);
  const rows = terms.flatMap(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]);
  return rows.length > 0 && h("dl", { class: "properties" }, rows);
}

/**
 * What the recorder noted beyond the tensor's name, or else the module that stacks show.
 * @param {BlockDetail} block
 */
function tensorProperties({ module, model, tensor, op, is_trained }) {
  const mono = (/** @type {string | null} */ text) => text && h("span", { class: "mono" }, text);
  return {
    Module: !tensor && module && viewLink(selecting({ module }), module),
    Model: mono(model),
    Trained: is_trained !== null && (is_trained ? "yes" : "no"),
    Operator: mono(op),
  };
}

/** @param {number} event */
function eventLink(event) {
  return viewLink({ cursor: event }, eventName(event));
}

/**
 * @param {BlockDetail} block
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

/** @param {Extract<Detail, {kind: "group"}>} group */
function groupView({ name, amount, stack_count, stacks }) {
  const total = viewLink({ tab: "allocations", page: null }, formatAmount(amount));
  const leftOut = stack_count - stacks.length;
  return [
    heading(name, GROUP_KEYS),
    amount.count === 0
      ? remark("It holds nothing at the cursor.")
      : h("p", {}, total, stack_count > 1 && `, from ${plural(stack_count, "stack")}`),
    ...stacks.map((share, index) => stackShare(share, index === 0)),
    leftOut > 0 && remark(`And ${plural(leftOut, "smaller stack")}.`),
  ];
}

/**
 * @param {StackShare} share
 * @param {boolean} open
 */
function stackShare({ amount, largest_block, forward_frames, stack }, open) {
  const main = facts.labels[amount.labels.indexOf(Math.max(...amount.labels))];
  // The stacks of one line mostly differ in where they end.
  const innermost = stack.find(({ is_python }) => is_python)?.location;
  const name = h(
    "span",
    { class: "row-name", title: main.name },
    h("span", { class: "caret" }),
    swatch(main.colour),
    h("span", { class: classes({ truncate: true, mono: innermost }) }, innermost ?? main.name),
  );
  return h(
    "details",
    { class: "stack-share", open },
    h("summary", {}, name, h("span", { class: "muted" }, formatAmount(amount))),
    stackView(stack) ?? remark("The file has no stack for these blocks."),
    forwardFrames(forward_frames),
    h("div", { class: "small" }, viewLink({ block: largest_block }, "Show the largest block")),
  );
}
