// The allocator in words and figures: where reserved memory is, its segments, and its settings.

import { h } from "../../../lib/dom.js";
import { formatBytes } from "../../../lib/format.js";
import { facts } from "../../facts.js";
import { bar, bytesCell, empty, pager, plural, table } from "../../parts.js";
import { view } from "../../view.js";

/** @import {Allocator, Arena, Segment} from "./types.js" */

const PAGE_SIZE = 100;
const COLUMNS = ["Segment", "Serves", "Filled", ">Size", ">Blocks", ">Unused", ">Largest gap", "Reserved by"];

/**
 * @param {string} name
 * @param {number} bytes
 * @param {string} help
 * @param {string} [mark] How the map shows it.
 */
function figure(name, bytes, help, mark) {
  return h(
    "div",
    { title: help },
    h("dt", { class: "row-name" }, mark && h("span", { class: `swatch ${mark}` }), name),
    h("dd", { title: plural(bytes, "byte"), "data-bytes": bytes }, formatBytes(bytes)),
  );
}

/**
 * It is also the map's key.
 * @param {Allocator} allocator
 */
export function figures({ usage }) {
  const { pending_bytes: pending, held_bytes: held, empty_segment_bytes: returnable } = usage;
  return [
    figure("Reserved", usage.reserved_bytes, "All segments together"),
    figure("In use", usage.in_use_bytes, "What live tensors asked for, coloured by category"),
    figure(
      "Pending free",
      pending,
      "Released, but not yet free for reuse: another stream may still need it",
      "pending",
    ),
    figure("Rounding", usage.rounding_bytes, "Inside blocks, beyond what was asked for", "rounding"),
    held > 0 &&
      figure("Held", held, "Unused in private pools, where only their CUDA graph or MemPool may go", "held"),
    figure("Free", usage.free_bytes, "Cached for later requests of the same stream and size class", "free"),
    figure("Largest free block", usage.largest_free_bytes, "No larger request fits without new memory"),
    figure(
      "In empty segments",
      returnable,
      "Free in segments without any block, which torch.cuda.empty_cache() returns",
    ),
  ];
}

/**
 * What the last request that failed asked for, if the cursor is on it.
 * @param {Allocator} allocator
 */
export function failure({ event, nearby, usage }) {
  const entry = nearby.entries.find((entry) => entry.event === event && entry.action === "oom");
  if (!entry) return null;
  const cached = `${formatBytes(usage.free_bytes)} was free in the cache`;
  const largest = `in blocks of at most ${formatBytes(usage.largest_free_bytes)}`;
  return h(
    "p",
    { class: "banner error" },
    `A request for ${formatBytes(entry.size_bytes)} failed here. ${cached}, ${largest}.`,
  );
}

/**
 * @param {Arena} arena
 * @param {Segment} segment
 */
function segmentRow(arena, { address, size_bytes, is_expandable, location, blocks }) {
  const parts = facts.labels.map(({ name, colour }) => ({ name, colour, bytes: 0 }));
  let [end, unused, largestGap] = [0, size_bytes, 0];
  for (const [, offset, bytes, , label] of blocks) {
    parts[label].bytes += bytes;
    largestGap = Math.max(largestGap, offset - end);
    [end, unused] = [offset + bytes, unused - bytes];
  }
  const held = parts.filter(({ bytes }) => bytes > 0);
  const title = held.map(({ name, bytes }) => `${name} ${formatBytes(bytes)}`).join(", ");
  return h(
    "tr",
    {},
    h("th", { scope: "row", class: "mono" }, address),
    h("td", {}, arena.name.replace(" blocks", ""), is_expandable && " (expandable)"),
    h("td", {}, bar(held, size_bytes, title)),
    bytesCell(size_bytes),
    h("td", { class: "number" }, blocks.length),
    [unused, Math.max(largestGap, size_bytes - end)].map((bytes) => bytesCell(bytes)),
    h("td", { class: "mono fill truncate", title: location }, location),
  );
}

/**
 * The largest first.
 * @param {Allocator} allocator
 */
export function segmentTable({ arenas }) {
  const all = arenas.flatMap((arena) => arena.segments.map((segment) => ({ arena, segment })));
  all.sort((one, other) => other.segment.size_bytes - one.segment.size_bytes);
  const pages = Math.ceil(all.length / PAGE_SIZE);
  const page = Math.min(Math.max(Math.floor(Number(view().page)) || 1, 1), pages);
  const rows = all
    .slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)
    .map(({ arena, segment }) => segmentRow(arena, segment));
  return [
    table("Segments at the cursor", COLUMNS, rows),
    pager({ page, pages, page_size: PAGE_SIZE, rows: all.length }),
  ];
}

/** @param {Allocator} allocator */
export function settingsTable({ settings }) {
  if (settings.length === 0)
    return empty("This file lists no allocator settings. PyTorch writes them from about 2.3 on.");
  const rows = settings.map(([name, value]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row", class: "mono" }, name),
      value === ""
        ? h("td", { class: "fill muted" }, "not set")
        : h("td", { class: "fill mono setting" }, value),
    ),
  );
  return table("The allocator's settings at the time of the dump", ["Setting", "Value at the dump"], rows);
}
