// The findings on the snapshot page: opening one moves the cursor to its evidence.

import { find, on } from "../lib/dom.js";
import { KIB, formatCount } from "../lib/format.js";
import { SCENARIO_KEYS } from "./tabs/whatif/form.js";
import { SELECTION_KEYS, followInPlace, setView, without } from "./view.js";

const GIB = KIB ** 3;

/** @param {Element} outlook How many steps a leak leaves, on a GPU of the size that is typed into it. */
function startOutlook(outlook) {
  const [peak, growth] = ["data-peak", "data-growth"].map((name) => Number(outlook.getAttribute(name)));
  const capacity = find("input", HTMLInputElement, outlook);
  const countSteps = () => {
    const steps = Math.floor((Number(capacity.value) * GIB - peak) / growth);
    find("output", HTMLOutputElement, outlook).value = capacity.value ? formatCount(Math.max(steps, 0)) : "…";
  };
  capacity.addEventListener("input", countSteps);
  countSteps();
}

export function startFindings() {
  on("click", ".finding:not([open]) > summary", ({ dataset }) => setView({ cursor: dataset.cursor }));
  on("click", ".finding a", (anchor, event) => {
    const keys = Object.fromEntries(new URLSearchParams(anchor.getAttribute("href") ?? ""));
    const isPlan = keys.tab === "whatif";
    const replaced = isPlan ? SCENARIO_KEYS : "line" in keys ? [...SELECTION_KEYS, "depth"] : [];
    followInPlace(event, { ...without(replaced), ...keys });
    find(isPlan ? '[role="tablist"]' : ".overview-row", HTMLElement).scrollIntoView({
      block: isPlan ? "start" : "nearest",
    });
  });
  document.querySelectorAll(".outlook").forEach(startOutlook);
}
