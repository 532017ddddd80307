// A call stack, innermost first. The user's own lines show, and one click unfolds the frames between them.

import { h } from "../lib/dom.js";
import { plural } from "./parts.js";

/** @import {Frame} from "./types.js" */

/** @param {Frame[]} frames */
export function stackView(frames) {
  /** @type {Frame[][]} */
  const runs = [];
  for (const frame of frames) {
    const run = runs.at(-1);
    if (run && !frame.is_telling && !run[0].is_telling && run[0].is_python === frame.is_python)
      run.push(frame);
    else runs.push([frame]);
  }
  return h(
    "div",
    { class: "frames" },
    runs.map((run) => (run[0].is_telling ? frameView(run[0]) : fold(run))),
  );
}

/** @param {Frame[]} frames */
function fold(frames) {
  const kind = frames[0].is_python ? "library frame" : "C++ frame";
  const details = h("details", { class: "fold" }, h("summary", {}, plural(frames.length, kind)));
  // A line's stacks have thousands of frames between them, and few are ever unfolded.
  details.addEventListener("toggle", () => details.append(...frames.map(frameView)), { once: true });
  return details;
}

/** @param {Frame} frame */
function frameView({ location, function: name, file, is_python, is_telling, fx_source }) {
  const [main, aside] = is_python ? [location, name] : [is_telling ? location : name, null];
  return h(
    "div",
    { class: is_telling ? "frame telling" : "frame", title: is_python ? file : `${name}\n${file}` },
    h(
      "div",
      { class: "truncate" },
      h("span", { class: "mono" }, main),
      aside && h("span", { class: "muted" }, ` ${aside}`),
    ),
    fx_source && h("pre", {}, fx_source),
  );
}
