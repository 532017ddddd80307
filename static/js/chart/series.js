// Stacked areas and lines over flat columns: column `i` reaches from `edges[i]` to `edges[i + 1]`.

import { columnAt } from "./scale.js";
import { snap } from "./surface.js";

/** @import {Scale} from "./scale.js" */
/** @import {Context} from "./surface.js" */
/** @typedef {{x: Scale, y: Scale}} Scales */
/** @typedef {{colour: string, bytes: number[], matched?: number[] | null}} Area */

/** The opacity of what a search does not match. */
export const FADED = 0.22;
/** Far off the canvas, but not so far that it draws wrongly. */
const FARTHEST = 1e5;
const PATCH = { height: 12, margin: 3 };

/** @param {number} position */
function onScreen(position) {
  return snap(Math.min(Math.max(position, -FARTHEST), FARTHEST));
}

/**
 * Fills between two heights with rectangles on whole pixels, which is sharper and quicker than a path.
 * @param {Context} context
 * @param {Scales} scales
 * @param {number[]} edges
 * @param {(column: number) => number} low
 * @param {(column: number) => number} high
 * @param {{first?: number, last?: number, gap?: number}} [options] The columns, and pixels left free on top.
 */
export function fillBetween(
  context,
  { x, y },
  edges,
  low,
  high,
  { first = 0, last = Infinity, gap = 0 } = {},
) {
  const start = Math.max(first, columnAt(edges, x.domain[0]));
  const end = Math.min(last, columnAt(edges, x.domain[1])) + 1;
  let [left, top, bottom] = [0, 0, 0];
  for (let column = start; column <= end; column += 1) {
    const nextTop = column < end ? onScreen(y(high(column))) : NaN;
    const nextBottom = column < end ? onScreen(y(low(column))) : NaN;
    if (nextTop === top && nextBottom === bottom) continue;
    const right = onScreen(x(edges[column]));
    if (bottom > top + gap) context.fillRect(left, top + gap, right - left, bottom - top - gap);
    left = right;
    top = nextTop;
    bottom = nextBottom;
  }
}

/**
 * Where each band begins in each column, and then where the last one ends.
 * @param {number[]} edges
 * @param {Area[]} bands
 */
export function floorsOf(edges, bands) {
  const floors = [edges.slice(1).fill(0)];
  bands.forEach(({ bytes }, index) =>
    floors.push(floors[index].map((floor, column) => floor + bytes[column])),
  );
  return floors;
}

/**
 * A band with `matched` shows that much of itself in full colour, and the rest faded.
 * @param {Context} context
 * @param {Scales} scales
 * @param {number[]} edges
 * @param {Area[]} bands From the bottom up.
 */
export function drawBands(context, scales, edges, bands) {
  const [floors, opacity] = [floorsOf(edges, bands), context.globalAlpha];
  bands.forEach(({ colour, bytes, matched }, index) => {
    const floor = (/** @type {number} */ column) => floors[index][column];
    const middle = (/** @type {number} */ column) => floor(column) + (matched ?? bytes)[column];
    context.fillStyle = colour;
    fillBetween(context, scales, edges, floor, middle);
    if (!matched) return;
    context.globalAlpha = opacity * FADED;
    fillBetween(context, scales, edges, middle, (column) => floors[index + 1][column]);
    context.globalAlpha = opacity;
  });
}

/**
 * @param {Context} context
 * @param {Scales} scales
 * @param {number[]} edges
 * @param {number[]} bytes
 * @param {{colour: string, dash?: number[], width?: number}} style
 */
export function drawLine(context, { x, y }, edges, bytes, { colour, dash = [], width = 1 }) {
  const last = columnAt(edges, x.domain[1]);
  const across = (/** @type {number} */ edge) =>
    Math.min(Math.max(snap(x(edge)), x.range[0] - 2), x.range[1] + 2);
  context.beginPath();
  for (let column = columnAt(edges, x.domain[0]); column <= last; column += 1) {
    const height = onScreen(y(bytes[column])) - width / 2;
    context.lineTo(across(edges[column]) - width / 2, height);
    while (column < last && bytes[column + 1] === bytes[column]) column += 1;
    context.lineTo(across(edges[column + 1]) - width / 2, height);
  }
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.setLineDash(dash);
  context.stroke();
  context.setLineDash([]);
}

/**
 * Text on a patch of the panel's colour, so that it can be read on top of anything.
 * @param {Context} context
 * @param {string} text
 * @param {[number, number]} position
 * @param {{colour: string, rim: string, align?: CanvasTextAlign}} style `rim` is the patch's colour.
 */
export function drawLabel(context, text, [x, y], { colour, rim, align = "left" }) {
  context.textAlign = align;
  const { actualBoundingBoxLeft: before, actualBoundingBoxRight: after } = context.measureText(text);
  context.fillStyle = rim;
  context.beginPath();
  context.roundRect(
    x - before - PATCH.margin,
    y - PATCH.height / 2,
    before + after + 2 * PATCH.margin,
    PATCH.height,
    PATCH.margin,
  );
  context.fill();
  context.fillStyle = colour;
  context.fillText(text, x, y);
}
