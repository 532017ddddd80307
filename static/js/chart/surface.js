// A canvas that stays sharp and current. It repaints at most once a frame, and on a resize or a new theme.

import { onThemeChange, themeColor } from "../lib/theme.js";

/** @import {Box, Size} from "./scale.js" */
/** @typedef {CanvasRenderingContext2D} Context */
/** @typedef {ReturnType<typeof readTheme>} Theme */

function readTheme() {
  const { fontFamily } = getComputedStyle(document.body);
  return {
    text: themeColor("--text"),
    muted: themeColor("--muted"),
    grid: themeColor("--border"),
    axis: themeColor("--border-strong"),
    surface: themeColor("--surface"),
    lane: themeColor("--hover"),
    accent: themeColor("--accent"),
    danger: themeColor("--danger"),
    font: `11px ${fontFamily}`,
    boldFont: `600 11px ${fontFamily}`,
  };
}

export class Surface {
  #frame = 0;
  #theme = readTheme();
  #paint;

  /**
   * CSS must give the canvas its size.
   * @param {HTMLCanvasElement} canvas
   * @param {(context: Context, size: Size, theme: Theme) => void} paint
   */
  constructor(canvas, paint) {
    this.canvas = canvas;
    this.#paint = paint;
    new ResizeObserver(() => this.#repaint()).observe(canvas);
    onThemeChange(() => {
      this.#theme = readTheme();
      this.redraw();
    });
  }

  /** @returns {Size} */
  get size() {
    return { width: this.canvas.clientWidth, height: this.canvas.clientHeight };
  }

  redraw() {
    if (this.#frame) return;
    this.#frame = requestAnimationFrame(() => {
      this.#frame = 0;
      this.#repaint();
    });
  }

  #repaint() {
    const { canvas, size } = this;
    const context = canvas.getContext("2d");
    if (!context || size.width === 0) return;
    // Setting a canvas's size also clears it.
    canvas.width = Math.round(size.width * devicePixelRatio);
    canvas.height = Math.round(size.height * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = this.#theme.font;
    context.textBaseline = "middle";
    this.#paint(context, size, this.#theme);
  }
}

/**
 * The nearest border between the screen's own pixels, where an edge is drawn without blur.
 * @param {number} position
 */
export function snap(position) {
  return Math.round(position * ratio) / ratio;
}

// Reading `devicePixelRatio` is too slow to do for every column.
let ratio = devicePixelRatio;
addEventListener("resize", () => (ratio = devicePixelRatio));

/**
 * @param {Context} context
 * @param {Box} box
 * @param {() => void} draw Nothing that it draws or sets lasts outside the box.
 */
export function clipped(context, { left, top, right, bottom }, draw) {
  context.save();
  context.beginPath();
  context.rect(left, top, right - left, bottom - top);
  context.clip();
  draw();
  context.restore();
}
