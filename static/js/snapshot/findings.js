// The findings on the snapshot page: opening one moves the cursor to its evidence.

import { find, on } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { setView } from "./view.js";

const GIB = 2 ** 30;

on("click", ".finding:not([open]) > summary", ({ dataset }) => setView({ cursor: dataset.cursor ?? null }));

for (const outlook of document.querySelectorAll(".outlook")) {
  const [peak, growth] = ["data-peak", "data-growth"].map((name) => Number(outlook.getAttribute(name)));
  const capacity = find("input", HTMLInputElement, outlook);
  const countSteps = () => {
    const steps = Math.floor((Number(capacity.value) * GIB - peak) / growth);
    find("output", HTMLOutputElement, outlook).value = formatCount(Math.max(steps, 0));
  };
  capacity.addEventListener("input", countSteps);
  countSteps();
}
