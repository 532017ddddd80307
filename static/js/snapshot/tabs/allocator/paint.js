// Paints one arena's segments and blocks.

import { SELECTED_OPACITY } from "../../../chart/series.js";
import { snap } from "../../../chart/surface.js";
import { facts } from "../../facts.js";

/** @import {Box} from "../../../chart/scale.js" */
/** @import {Context, Theme} from "../../../chart/surface.js" */
/** @import {Flow, Placed} from "./flow.js" */
/** @import {ArenaMap, EventRow} from "../../../types.js" */

const HATCH_PITCH = 5;
/** A block of this width is parted from the next by a line. */
const PARTED_PIXELS = 4;
const MARK_PIXELS = 2;

/**
 * @param {Context} context
 * @param {Box[]} boxes
 * @param {string | CanvasPattern} style
 * @param {boolean} [isParted]
 */
function fill(context, boxes, style, isParted = false) {
  context.fillStyle = style;
  for (const { left, top, right, bottom } of boxes) {
    const gap = isParted && right - left >= PARTED_PIXELS ? 1 : 0;
    context.fillRect(snap(left), top, snap(right) - snap(left) - gap, bottom - top);
  }
}

/**
 * @param {Context} context
 * @param {string} colour
 */
function hatching(context, colour) {
  const tile = new OffscreenCanvas(HATCH_PITCH, HATCH_PITCH);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.fillStyle = colour;
  for (let step = 0; step < HATCH_PITCH; step += 1) pen.fillRect(step, HATCH_PITCH - 1 - step, 1, 1);
  return context.createPattern(tile, "repeat") ?? colour;
}

/**
 * @param {Context} context
 * @param {Box[]} boxes
 * @param {string} colour
 * @param {number} width Drawn inside the box if it is 1, else around it.
 */
function outline(context, boxes, colour, width) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  const inset = width === 1 ? 0.5 : -width / 2;
  for (const { left, top, right, bottom } of boxes) {
    const [x, length] = [snap(left), Math.max(snap(right) - snap(left), 1)];
    context.strokeRect(x + inset, top + inset, length - 2 * inset, bottom - top - 2 * inset);
  }
}

/**
 * @param {Context} context
 * @param {Flow} flow
 * @param {ArenaMap} arena
 * @param {Theme} theme
 */
export function paintArena(context, flow, arena, theme) {
  const [held, pending] = [hatching(context, theme.muted), hatching(context, theme.surface)];
  for (const placed of flow.placed) {
    const whole = flow.boxes(placed, 0, placed.segment.size_bytes);
    fill(context, whole, theme.lane);
    if (arena.is_private) fill(context, whole, held);
    outline(context, whole, theme.axis, 1);
    for (const [, offset, bytes, requested, label, isPending, count] of placed.segment.blocks) {
      const boxes = flow.boxes(placed, offset, bytes);
      fill(context, boxes, theme.surface);
      fill(context, boxes, facts.labels[label].colour, true);
      if (isPending) fill(context, boxes, pending);
      if (requested < bytes && count === 1)
        fill(context, flow.boxes(placed, offset + requested, bytes - requested), theme.text);
    }
  }
}

/**
 * Frames what the event at the cursor concerns, and the selected block.
 * @param {Context} context
 * @param {Flow} flow
 * @param {{entry?: EventRow, selected?: number}} marks
 * @param {Theme} theme
 */
export function paintOutlines(context, flow, { entry, selected }, theme) {
  for (const placed of flow.placed) {
    if (entry) outline(context, boxesOfEntry(flow, placed, entry), theme.text, MARK_PIXELS);
    const block = selected !== undefined && placed.segment.blocks.find(([id]) => id === selected);
    if (!block) continue;
    // An outline alone would be lost among blocks of a like colour.
    const boxes = flow.boxes(placed, block[1], block[2]);
    outline(context, boxes, theme.accent, MARK_PIXELS);
    context.globalAlpha = SELECTED_OPACITY;
    fill(context, boxes, theme.text);
    context.globalAlpha = 1;
  }
}

/**
 * @param {Flow} flow
 * @param {Placed} placed
 * @param {EventRow} entry
 */
function boxesOfEntry(flow, placed, { address, size_bytes }) {
  if (address === null) return [];
  // Addresses can be too large for a number, but not the distance between two in one segment.
  const offset = Number(BigInt(address) - BigInt(placed.segment.address));
  const room = placed.segment.size_bytes - offset;
  return offset >= 0 && room > 0 ? flow.boxes(placed, offset, Math.min(size_bytes, room)) : [];
}
