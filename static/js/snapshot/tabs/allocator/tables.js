// The allocator in words and figures: where reserved memory is, its segments, and its settings.

import { clamp } from "../../../chart/scale.js";
import { h } from "../../../lib/dom.js";
import { formatBytes, formatCount } from "../../../lib/format.js";
import { facts } from "../../facts.js";
import { bytesCell, categoriesCell, countCell, exactly, rowHead, table } from "../../parts/table.js";
import { empty, pager, remark } from "../../parts/toolbar.js";
import { view } from "../../view.js";

/** @import {Allocator, ArenaMap, SegmentMap, Usage} from "../../../types.js" */

const PAGE_SIZE = 100;
const COLUMNS = [
  "Segment",
  "Serves",
  "~Filled",
  ">Size",
  ">Blocks",
  ">Unused",
  ">Largest gap",
  "Reserved by",
];

/** `mark` is how the map shows it. @type {{key: keyof Usage, name: string, help: string, mark?: string}[]} */
const FIGURES = [
  { key: "reserved_bytes", name: "Reserved", help: "All segments together" },
  { key: "in_use_bytes", name: "In use", help: "What tensors asked for, coloured by category" },
  {
    key: "pending_bytes",
    name: "Of it, pending free",
    help: "Released, but not yet free for reuse: another stream may still need it",
    mark: "pending",
  },
  {
    key: "rounding_bytes",
    name: "Rounding",
    help: "Inside blocks, beyond what was asked for",
    mark: "rounding",
  },
  {
    key: "held_bytes",
    name: "Held",
    help: "Unused in private pools, where only their CUDA graph or MemPool may go",
    mark: "held",
  },
  {
    key: "free_bytes",
    name: "Free",
    help: "Cached for later requests of the same stream and size class",
    mark: "free",
  },
  {
    key: "largest_free_bytes",
    name: "Largest free block",
    help: "No larger request fits without new memory",
  },
  {
    key: "empty_segment_bytes",
    name: "In empty segments",
    help: "Free in segments without any block, which torch.cuda.empty_cache() returns",
  },
];

/**
 * It is also the map's key.
 * @param {Allocator} allocator
 */
export function figures({ usage }) {
  const shown = FIGURES.filter(({ key }) => key !== "held_bytes" || usage.held_bytes > 0);
  const bytes = { ...usage, in_use_bytes: usage.in_use_bytes + usage.pending_bytes };
  return shown.map(({ key, name, help, mark }) => {
    const term = h("dt", { class: "row-name" }, mark && h("span", { class: `swatch ${mark}` }), name);
    return h("div", { title: help }, term, h("dd", exactly(bytes[key]), formatBytes(bytes[key])));
  });
}

/**
 * Says so if there are too many segments to show them all.
 * @param {Allocator} allocator
 */
export function omission({ arenas, segment_count }) {
  const shown = arenas.reduce((sum, { segments }) => sum + segments.length, 0);
  const counts = `${formatCount(shown)} largest and emptiest of ${formatCount(segment_count)} segments`;
  return shown < segment_count && remark(`These are the ${counts}. The figures count them all.`);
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
  const request = `A request for ${formatBytes(entry.size_bytes)} failed here`;
  return h("p", { class: "banner error" }, `${request}. ${cached}, ${largest}.`);
}

/**
 * @param {ArenaMap} arena
 * @param {SegmentMap} segment
 */
function segmentRow(
  arena,
  { address, size_bytes, is_expandable, location, block_count, unused_bytes, blocks },
) {
  const sizes = facts.labels.map(() => 0);
  for (const [, , , requested, label] of blocks) sizes[label] += requested;
  return h(
    "tr",
    {},
    rowHead(address, "mono"),
    h("td", {}, arena.name.replace(" blocks", ""), is_expandable && " (expandable)"),
    categoriesCell(sizes, size_bytes),
    bytesCell(size_bytes),
    countCell(block_count),
    unused_bytes.map((bytes) => bytesCell(bytes)),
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
  const page = clamp(Math.floor(Number(view().page)) || 1, 1, pages);
  const rows = all
    .slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)
    .map(({ arena, segment }) => segmentRow(arena, segment));
  return [table("Segments at the cursor", COLUMNS, rows), pager({ page, pages })];
}

/** @param {Allocator} allocator */
export function settingsTable({ settings }) {
  if (settings.length === 0)
    return empty("This file lists no allocator settings. PyTorch writes them from about 2.3 on.");
  const rows = settings.map(([name, value]) => {
    const cell = h(
      "td",
      { class: value === "" ? "fill muted" : "fill mono setting" },
      value === "" ? "not set" : value,
    );
    return h("tr", {}, rowHead(name, "mono"), cell);
  });
  return table("The allocator's settings at the time of the dump", ["Setting", "Value"], rows);
}
