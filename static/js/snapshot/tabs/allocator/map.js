// The map: for each arena a heading, and a canvas of its segments and blocks.

import { pointIn } from "../../../chart/scale.js";
import { Surface } from "../../../chart/surface.js";
import { h } from "../../../lib/dom.js";
import { dotted, formatBytes, plural } from "../../../lib/format.js";
import { facts } from "../../facts.js";
import { seriesName } from "../../parts/names.js";
import { addTip, tipNote, tipRow } from "../../parts/tooltip.js";
import { setView, view } from "../../view.js";
import { Flow } from "./flow.js";
import { paintArena, paintOutlines } from "./paint.js";

/** @import {Point} from "../../../chart/scale.js" */
/** @import {Allocator, ArenaMap, EventRow, SegmentMap} from "../../../types.js" */

/** Arenas share this many rows by their size, and each gets at least one. */
const ROWS = 8;
const ZOOMS = [1, 4, 16];

/**
 * The block or free gap that holds a byte of a segment.
 * @param {SegmentMap} segment
 * @param {number} offset
 */
function partAt({ blocks, size_bytes }, offset) {
  const index = blocks.findLastIndex(([, start]) => start <= offset);
  const end = index < 0 ? 0 : blocks[index][1] + blocks[index][2];
  return offset < end ? { block: blocks[index] } : { gapBytes: (blocks[index + 1]?.[1] ?? size_bytes) - end };
}

/** @param {ArenaMap} arena */
function totals({ segment_count, usage, is_private }) {
  const reserved = `${formatBytes(usage.reserved_bytes)} in ${plural(segment_count, "segment")}`;
  if (is_private) return dotted(reserved, `${formatBytes(usage.held_bytes)} held`);
  if (usage.free_bytes === 0) return dotted(reserved, "nothing free");
  const largest = `largest free block ${formatBytes(usage.largest_free_bytes)}`;
  return dotted(reserved, `${formatBytes(usage.free_bytes)} free`, largest);
}

class ArenaView {
  #name = h("b");
  #totals = h("span", { class: "muted grow" });
  #scale = h("span", { class: "muted small" });
  #canvas = h("canvas", { role: "img" });
  #head = h("div", { class: "arena-head" }, this.#name, this.#totals, this.#scale);
  element = h("div", { class: "arena" }, this.#head, this.#canvas);
  /** @type {{arena: ArenaMap, rows: number, entry?: EventRow} | undefined} */
  #shown;
  /** @type {Flow | undefined} */
  #flow;

  #surface = new Surface(this.#canvas, (context, _size, theme) => {
    if (!this.#shown || !this.#flow) return;
    const selected = view().block === undefined ? undefined : Number(view().block);
    paintArena(context, this.#flow, this.#shown.arena, theme);
    paintOutlines(context, this.#flow, { entry: this.#shown.entry, selected }, theme);
  });

  constructor() {
    // Laying out changes the height, which an observer may not do within its own frame.
    new ResizeObserver(() => requestAnimationFrame(() => this.#layOut())).observe(this.#totals);
    addTip(this.#canvas, (point) => this.#describe(point));
    this.#canvas.addEventListener("click", (event) => {
      const id = this.#hit(pointIn(this.#canvas, event))?.block?.[0];
      setView({ block: String(id) === view().block ? null : id });
    });
  }

  /**
   * @param {ArenaMap} arena
   * @param {number} rows
   * @param {EventRow} [entry] The event at the cursor.
   */
  show(arena, rows, entry) {
    this.#shown = { arena, rows, entry };
    this.#name.textContent = arena.name;
    this.#totals.textContent = totals(arena);
    this.#canvas.ariaLabel = `Map of ${arena.name.toLowerCase()}. The Segments view lists the same.`;
    this.#layOut();
  }

  #layOut() {
    if (!this.#shown || this.#canvas.clientWidth === 0) return;
    this.#flow = new Flow(this.#shown.arena.segments, this.#canvas.clientWidth, this.#shown.rows);
    this.#scale.textContent = `a row is ${formatBytes(Math.round(this.#flow.bytesPerRow))}`;
    this.#canvas.style.height = `${this.#flow.height}px`;
    this.#surface.redraw();
  }

  /** @param {Point} point */
  #hit(point) {
    const found = this.#flow?.at(point);
    return found && { segment: found.placed.segment, ...partAt(found.placed.segment, found.offset) };
  }

  /** @param {Point} point */
  #describe(point) {
    const hit = this.#hit(point);
    this.#canvas.classList.toggle("on-block", Boolean(hit?.block));
    if (!hit) return undefined;
    const { segment, block, gapBytes = 0 } = hit;
    const gapName = this.#shown?.arena.is_private ? "Held by its pool" : "Free";
    return [
      ...(block ? blockRows(block) : [tipRow(gapName, formatBytes(gapBytes), true)]),
      tipRow(segment.is_expandable ? "Expandable segment" : "Segment", formatBytes(segment.size_bytes)),
      tipNote(segment.address, segment.location && `reserved by ${segment.location}`),
    ];
  }
}

/** @param {SegmentMap["blocks"][number]} block */
function blockRows([, , bytes, requested, label, isPending, count]) {
  if (count > 1) return [tipRow(plural(count, "small block"), formatBytes(requested), true)];
  return [
    tipRow(seriesName(facts.labels[label]), formatBytes(requested), true),
    isPending && tipRow("Released, not yet free", ""),
    requested < bytes && tipRow("Rounding", formatBytes(bytes - requested)),
  ];
}

export class MapView {
  element = h("div");
  /** @type {Map<string, ArenaView>} */
  #views = new Map();

  /** @param {Allocator} allocator */
  show({ arenas, usage, nearby, event }) {
    const zoom = ZOOMS.find((zoom) => `${zoom}x` === view().map_zoom) ?? 1;
    const entry = nearby.entries.find((entry) => entry.event === event);
    const views = arenas.map(({ name }) => this.#views.get(name) ?? new ArenaView());
    const elements = views.map(({ element }) => element);
    const { children } = this.element;
    if (elements.length !== children.length || elements.some((element, index) => element !== children[index]))
      this.element.replaceChildren(...elements);
    arenas.forEach((arena, index) => {
      const rows = Math.ceil((ROWS * arena.usage.reserved_bytes) / Math.max(usage.reserved_bytes, 1));
      this.#views.set(arena.name, views[index]);
      views[index].show(arena, Math.max(rows, 1) * zoom, entry);
    });
  }
}
