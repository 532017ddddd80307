// A call stack, innermost first. The user's own lines show, and one click unfolds the frames between them.

import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";

/** @import {StackFrame} from "../types.js" */

/** @param {StackFrame[]} frames */
export function stackView(frames) {
  if (frames.length === 0) return null;
  /** @type {StackFrame[][]} */
  const runs = [];
  for (const frame of frames) {
    const run = runs.at(-1);
    const goesOn = run && !frame.is_telling && !run[0].is_telling && run[0].is_python === frame.is_python;
    if (goesOn) run.push(frame);
    else runs.push([frame]);
  }
  const lines = runs.map((run) => (run[0].is_telling ? frameView(run[0]) : fold(run)));
  return h("div", { class: "frames" }, lines);
}

/** @param {StackFrame[]} frames */
function fold(frames) {
  const kind = frames[0].is_python ? "library frame" : "C++ frame";
  const details = h("details", { class: "fold" }, h("summary", {}, plural(frames.length, kind)));
  // A line's stacks have thousands of frames between them, and few are ever unfolded.
  details.addEventListener("toggle", () => details.append(...frames.map(frameView)), { once: true });
  return details;
}

/** @param {StackFrame} frame */
function frameView({ location, function: name, file, is_python, is_telling, source }) {
  const main = h("span", { class: "mono" }, is_python || is_telling ? location : name);
  return h(
    "div",
    { class: "frame", title: is_python ? file : `${name}\n${file}` },
    h("div", { class: "truncate" }, main, is_python && h("span", { class: "muted" }, ` ${name}`)),
    source && h("pre", {}, source),
  );
}
