// Stacked areas and lines over flat columns: column `i` reaches from `edges[i]` to `edges[i + 1]`.

import { clamp, columnAt, includes } from "./scale.js";
import { snap } from "./surface.js";

/** @import {Scales} from "./scale.js" */
/** @import {Context} from "./surface.js" */
/** @typedef {{first: number, last: number, offset: number, bytes: number}} Piece Of a band, over some columns. */
/** @typedef {{colour: string, bytes: number[], matched?: number[] | null, is_uncertain?: boolean}} Area */

/** The opacity of what a search does not match. */
export const FADED = 0.22;
/** That of the text's colour, laid over the selected block. */
export const SELECTED_OPACITY = 0.7;
/** Between the lines that mark an uncertain band. */
const HATCH_PIXELS = 7;
const HATCH_COLOUR = "#fff7";
/** Far off the canvas, but not so far that it draws wrongly. */
const FARTHEST = 1e5;

/** @param {number} position */
function onScreen(position) {
  return snap(clamp(position, -FARTHEST, FARTHEST));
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
function fillBetween(context, { x, y }, edges, low, high, { first = 0, last = Infinity, gap = 0 } = {}) {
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
 * @param {Context} context
 * @param {Scales} scales
 * @param {number[]} edges
 * @param {number[]} floor Its band's.
 * @param {Piece} piece
 * @param {number} [gap]
 */
export function fillPiece(context, scales, edges, floor, { first, last, offset, bytes }, gap) {
  const low = (/** @type {number} */ column) => floor[column] + offset;
  fillBetween(context, scales, edges, low, (column) => low(column) + bytes, { first, last, gap });
}

/**
 * @template {Piece} Found
 * @param {Found[]} pieces
 * @param {number} column
 * @param {number} bytes Above their band's floor.
 */
export function pieceAt(pieces, column, bytes) {
  return pieces.find(
    (piece) =>
      includes([piece.first, piece.last], column) && includes([0, piece.bytes - 1], bytes - piece.offset),
  );
}

/**
 * The band at a height, if there is one, and how far above its floor that is.
 * @template {Area} Found
 * @param {Found[]} bands
 * @param {number} column
 * @param {number} bytes
 */
export function bandAt(bands, column, bytes) {
  let offset = Math.floor(bytes);
  for (const band of offset < 0 ? [] : bands) {
    if (offset < band.bytes[column]) return { band, offset };
    offset -= band.bytes[column];
  }
  return { offset };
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
 * @param {Context} context
 * @param {string} colour
 */
function hatched(context, colour) {
  const tile = new OffscreenCanvas(HATCH_PIXELS, HATCH_PIXELS);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.fillStyle = colour;
  pen.fillRect(0, 0, HATCH_PIXELS, HATCH_PIXELS);
  pen.fillStyle = HATCH_COLOUR;
  for (let x = 0; x < HATCH_PIXELS; x += 1) pen.fillRect(x, HATCH_PIXELS - 1 - x, 1, 1);
  return context.createPattern(tile, "repeat") ?? colour;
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
  bands.forEach(({ colour, bytes, matched, is_uncertain }, index) => {
    const floor = (/** @type {number} */ column) => floors[index][column];
    const middle = (/** @type {number} */ column) => floor(column) + (matched ?? bytes)[column];
    context.fillStyle = is_uncertain ? hatched(context, colour) : colour;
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
  const across = (/** @type {number} */ edge) => clamp(snap(x(edge)), x.range[0] - 2, x.range[1] + 2);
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
