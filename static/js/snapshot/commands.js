// What the toolbar's buttons and the keys do.

import { copyText } from "../lib/clipboard.js";
import { find, h, on } from "../lib/dom.js";
import { shareUrl } from "../lib/site.js";
import { facts } from "./facts.js";
import { focusSearch } from "./search.js";
import { showTab } from "./tabs/host.js";
import {
  SEARCH_KEYS,
  SELECTION_KEYS,
  ZOOM_KEYS,
  cursor,
  link,
  onViewChange,
  setView,
  view,
  without,
} from "./view.js";

/** @import {Timeline} from "./chart/timeline.js" */
/** @typedef {{keys: string[], shown?: string, help: string, run: (key: string, isShifted: boolean) => void}} Command */

const DEFAULT_LEVELS = "reserved,held";
const ZOOM_FACTOR = 1.6;
const PAN_SHARE = 0.2;
/** The part of the window that Shift and an arrow move the cursor by. */
const LEAP_SHARE = 0.02;
const MODES = ["", "line", "layer", "allocation"];

/** @type {Record<string, Command>} */
const PAGE_COMMANDS = {
  tab: { keys: [..."123456789"], shown: "1…9", help: "Choose a tab", run: (key) => showTab(Number(key) - 1) },
  search: { keys: ["/"], help: "Search", run: focusSearch },
  clear: { keys: ["Escape"], shown: "Esc", help: "Clear the selection, then the search", run: clear },
  copy: { keys: ["c"], help: "Copy the link", run: () => copyText(shareUrl(link()), "Link copied") },
  help: { keys: ["?"], help: "Show this list", run: () => find("#help", HTMLDialogElement).showModal() },
};

function clear() {
  const selection = [...SELECTION_KEYS, "mark"];
  setView(without(selection.some((key) => key in view()) ? selection : SEARCH_KEYS));
}

/**
 * @param {Timeline} timeline
 * @returns {Record<string, Command>}
 */
function chartCommands(timeline) {
  /** @type {Command["run"]} */
  const step = (key, isShifted) => {
    const distance = isShifted ? Math.ceil(timeline.eventsShown() * LEAP_SHARE) : 1;
    const event = cursor() + (key === "ArrowLeft" ? -distance : distance);
    setView({ cursor: Math.min(Math.max(event, -1), facts.events - 1) }, { gesture: "step" });
  };
  const modes = MODES.filter((mode) => facts.hasStacks || (mode !== "line" && mode !== "layer"));
  const nextMode = () => setView({ mode: modes[(modes.indexOf(view().mode ?? "") + 1) % modes.length] });
  return {
    step: {
      keys: ["ArrowLeft", "ArrowRight"],
      shown: "← →",
      help: "Move the cursor; further with Shift",
      run: step,
    },
    zoom: {
      keys: ["w", "s", "+", "-"],
      shown: "w s",
      help: "Zoom in and out",
      run: (key) => timeline.zoomAtCursor("w+".includes(key) ? 1 / ZOOM_FACTOR : ZOOM_FACTOR),
    },
    pan: {
      keys: ["a", "d"],
      help: "Pan",
      run: (key) => timeline.panBy(key === "a" ? -PAN_SHARE : PAN_SHARE),
    },
    reset: { keys: ["0"], help: "Reset the zoom", run: () => timeline.resetZoom() },
    peak: { keys: ["p"], help: "Go to the peak", run: () => timeline.goTo(facts.peakEvent) },
    peakInView: { keys: ["v"], help: "Go to the peak in view", run: () => timeline.goToPeakInView() },
    nextOom: { keys: ["o"], help: "Go to the next OOM", run: () => timeline.goToNextOom() },
    mark: {
      keys: ["r"],
      help: "Start a range at the cursor",
      run: () => setView({ mark: cursor(), tab: "range" }),
    },
    mode: { keys: ["m"], help: "Change the bands", run: nextMode },
    axis: {
      keys: ["x"],
      help: "Events or time",
      run: () => choose("x", view().x === "time" ? "" : "time", timeline),
    },
  };
}

/**
 * @param {string} key
 * @param {string} value
 * @param {Timeline} timeline
 */
function choose(key, value, timeline) {
  if (key !== "x") setView({ [key]: value });
  else if (facts.hasTimes) setView({ x: value, ...timeline.zoomAsEvents() });
}

function levelBoxes() {
  return [...document.querySelectorAll("input")].filter(({ name }) => name === "level");
}

function showToolbar() {
  for (const button of document.querySelectorAll("button")) {
    const { choice, command } = button.dataset;
    if (choice) {
      const isDefault = ["category", "events", undefined].includes(view()[choice]);
      button.ariaPressed = String(button.value === (isDefault ? "" : view()[choice]));
    }
    if (command === "reset" || command === "peakInView")
      button.hidden = !ZOOM_KEYS.some((key) => key in view());
  }
  const levels = (view().levels ?? DEFAULT_LEVELS).split(",");
  for (const box of levelBoxes()) box.checked = levels.includes(box.value);
}

/** @param {Timeline} timeline */
function startToolbar(timeline) {
  on("click", "[data-choice]", (button) =>
    choose(button.dataset.choice ?? "", button.getAttribute("value") ?? "", timeline),
  );
  on("change", "[name=level]", () => {
    const levels = levelBoxes()
      .filter(({ checked }) => checked)
      .map(({ value }) => value)
      .join(",");
    setView({ levels: levels === DEFAULT_LEVELS ? null : levels || "none" });
  });
  onViewChange(showToolbar);
  showToolbar();
}

/** @param {KeyboardEvent} event */
function isForThePage({ target, ctrlKey, metaKey, altKey, defaultPrevented }) {
  const isTyping =
    target instanceof Element && target.closest("input:not([type=checkbox]), select, textarea");
  const isCovered = document.querySelector("dialog[open], details.menu[open]");
  return !(ctrlKey || metaKey || altKey || defaultPrevented || isTyping || isCovered);
}

/**
 * @param {Timeline | undefined} timeline A file without a history has none.
 * @param {() => void} askForPin
 */
export function startCommands(timeline, askForPin) {
  const pin = { keys: ["n"], help: "Pin a note to the cursor", run: askForPin };
  /** @type {Record<string, Command>} */
  const commands = { ...(timeline && chartCommands(timeline)), pin, ...PAGE_COMMANDS };
  if (timeline) startToolbar(timeline);
  on("click", "[data-command]", (button) => commands[button.dataset.command ?? ""].run("", false));
  // An open menu must still be open when Escape gets here, so this listens before the menus do.
  const onKey = (/** @type {KeyboardEvent} */ event) => {
    const isInTabs = event.key.startsWith("Arrow") && document.activeElement?.role === "tab";
    const command = Object.values(commands).find(({ keys }) => keys.includes(event.key));
    if (!command || isInTabs || !isForThePage(event)) return;
    event.preventDefault();
    command.run(event.key, event.shiftKey);
  };
  document.body.addEventListener("keydown", onKey);
  for (const { keys, shown = keys.join(" "), help } of Object.values(commands)) {
    const caps = shown.split(" ").map((key) => h("kbd", {}, key));
    find("#help-keys", HTMLElement).append(h("dt", {}, caps), h("dd", {}, help));
  }
}
