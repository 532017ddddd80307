// The controls above the chart. A button with `data-choice` sets that key of the view to its value.

import { find, on } from "../../lib/dom.js";
import { facts } from "../facts.js";
import { ZOOM_KEYS, hasAny, onViewChange, setView, view } from "../view.js";

const DEFAULT_LEVELS = "reserved,held";

/** @param {string} key */
function buttonsOf(key) {
  return [...document.querySelectorAll("button")].filter(({ dataset }) => dataset.choice === key);
}

function levelBoxes() {
  return [...document.querySelectorAll("input")].filter(({ name }) => name === "level");
}

/**
 * Presses the button after the pressed one.
 * @param {string} key
 */
export function chooseNext(key) {
  const buttons = buttonsOf(key).filter(({ disabled }) => !disabled);
  const pressed = buttons.findIndex(({ ariaPressed }) => ariaPressed === "true");
  buttons[(pressed + 1) % buttons.length].click();
}

function moduleDepth() {
  return Math.min(Number(view().module_depth) || facts.defaultModuleDepth, facts.moduleDepths);
}

function showDepth() {
  find("#module-depth", HTMLElement).hidden = view().mode !== "module";
  find("#module-depth output", HTMLElement).textContent = `Depth ${moduleDepth()}`;
  for (const button of buttonsOf("module_depth")) {
    const depth = moduleDepth() + Number(button.value);
    button.ariaDisabled = String(depth < 1 || depth > facts.moduleDepths);
  }
}

function showView() {
  for (const key of ["mode", "x"]) {
    const buttons = buttonsOf(key);
    const chosen = buttons.find(({ value }) => value === view()[key]) ?? buttons[0];
    for (const button of buttons) button.ariaPressed = String(button === chosen);
  }
  for (const command of ["reset", "peakInView"]) {
    find(`[data-command=${command}]`, HTMLElement).hidden = !hasAny(ZOOM_KEYS);
  }
  showDepth();
  const levels = (view().levels ?? DEFAULT_LEVELS).split(",");
  for (const box of levelBoxes()) box.checked = levels.includes(box.value);
}

function readLevels() {
  const checked = levelBoxes().filter(({ checked }) => checked);
  const levels = checked.map(({ value }) => value).join(",") || "none";
  setView({ levels: levels === DEFAULT_LEVELS ? null : levels });
}

/** @param {import("./viewport.js").Viewport} viewport */
export function startChartToolbar(viewport) {
  on("click", "[data-choice=mode]", (button) => setView({ mode: button.getAttribute("value") }));
  on("click", "[data-choice=x][aria-pressed=false]", (button) =>
    setView({ x: button.getAttribute("value"), ...viewport.asEvents() }),
  );
  on("click", "[data-choice=module_depth][aria-disabled=false]", (button) =>
    setView({ module_depth: moduleDepth() + Number(button.getAttribute("value")) }),
  );
  on("change", "[name=level]", readLevels);
  onViewChange(showView);
  showView();
}
