// The comparison page. It is complete without scripts, which add read-outs and a quicker picker.

import { clamp } from "./chart/scale.js";
import { find, h } from "./lib/dom.js";
import { formatBytes } from "./lib/format.js";
import { searchAsYouType } from "./lib/search.js";

/**
 * Follows the pointer with a line, and shows each run's level there.
 * @param {Element} plot
 */
function showReadouts(plot) {
  const area = find("[data-curves]", SVGSVGElement, plot);
  const crosshair = find(".crosshair", SVGLineElement, plot);
  const readout = find(".readout", HTMLElement, plot);
  const letters = [...document.querySelectorAll(".runs .letter")];
  /** @type {(number | null)[][]} */
  const curves = JSON.parse(area.dataset.curves ?? "[]");

  area.addEventListener("pointermove", (event) => {
    const box = area.getBoundingClientRect();
    const x = clamp(event.clientX - box.left, 0, box.width - 1);
    const levels = curves.map((curve) => curve[Math.floor((curve.length * x) / box.width)]);
    const entries = levels.flatMap((bytes, run) =>
      bytes === null ? [] : [letters[run].cloneNode(true), h("span", {}, formatBytes(bytes))],
    );
    readout.replaceChildren(...entries);
    readout.hidden = false;
    crosshair.setAttribute("transform", `translate(${x})`);
    crosshair.setAttribute("visibility", "visible");
  });
  area.addEventListener("pointerleave", () => {
    readout.hidden = true;
    crosshair.setAttribute("visibility", "hidden");
  });
}

function highlightHoveredRun() {
  /** @param {string | null} run */
  const highlight = (run) => {
    for (const curve of document.querySelectorAll(".curve")) {
      curve.classList.toggle("faded", run !== null && curve.getAttribute("data-run") !== run);
    }
  };
  for (const row of document.querySelectorAll("tr[data-run]")) {
    row.addEventListener("pointerenter", () => highlight(row.getAttribute("data-run")));
    row.addEventListener("pointerleave", () => highlight(null));
  }
}

document.querySelectorAll(".plot").forEach(showReadouts);
highlightHoveredRun();
if (document.querySelector(".picker")) {
  searchAsYouType(find("#picker-search", HTMLFormElement), find("#candidates", HTMLElement));
}
