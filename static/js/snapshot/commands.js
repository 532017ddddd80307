// What the keys do, and the buttons with `data-command` that do the same.

import { copyLink } from "../lib/clipboard.js";
import { find, h, on } from "../lib/dom.js";
import { chooseNext } from "./chart/toolbar.js";
import { facts } from "./facts.js";
import { askForPin } from "./pins.js";
import { focusSearch } from "./search.js";
import { showTab } from "./tabs/host.js";
import { TABS } from "./tabs/index.js";
import { SEARCH_KEYS, SELECTION_KEYS, cursor, hasAny, link, moveCursor, setView, without } from "./view.js";

/** @import {Timeline} from "./chart/timeline.js" */
/** @typedef {{keys: string[], shown?: string, help: string, run: (key: string, isShifted: boolean) => void}} Command */

const ZOOM_FACTOR = 1.6;
const PAN_SHARE = 0.2;
/** The part of the window that Shift and an arrow move the cursor by. */
const LEAP_SHARE = 0.02;

/** @type {Record<string, Command>} */
const PAGE_COMMANDS = {
  pin: { keys: ["n"], help: "Pin a note to the cursor", run: askForPin },
  tab: {
    keys: TABS.map((_, index) => String(index + 1)),
    shown: `1…${TABS.length}`,
    help: "Choose a tab",
    run: (key) => showTab(Number(key) - 1),
  },
  search: { keys: ["/"], help: "Search", run: focusSearch },
  clear: { keys: ["Escape"], shown: "Esc", help: "Clear the selection, then the search", run: clear },
  copy: { keys: ["c"], help: "Copy the link", run: () => copyLink(link()) },
  help: { keys: ["?"], help: "Show this list", run: () => find("#help", HTMLDialogElement).showModal() },
};

function clear() {
  const selection = [...SELECTION_KEYS, "mark"];
  setView(without(hasAny(selection) ? selection : SEARCH_KEYS));
}

/**
 * @param {Timeline} timeline
 * @returns {Record<string, Command>}
 */
function chartCommands(timeline) {
  const { viewport } = timeline;
  /** @type {Command["run"]} */
  const step = (key, isShifted) => {
    const distance = isShifted ? Math.ceil(viewport.eventsShown() * LEAP_SHARE) : 1;
    moveCursor(key === "ArrowLeft" ? -distance : distance);
  };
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
      run: (key) => viewport.panBy(key === "a" ? -PAN_SHARE : PAN_SHARE),
    },
    reset: { keys: ["0"], help: "Reset the zoom", run: () => viewport.reset() },
    peak: { keys: ["p"], help: "Go to the peak", run: () => timeline.goTo(facts.peakEvent) },
    peakInView: { keys: ["v"], help: "Go to the peak in view", run: () => timeline.goToPeakInView() },
    nextOom: { keys: ["o"], help: "Go to the next OOM", run: () => timeline.goToNextOom() },
    mark: {
      keys: ["r"],
      help: "Start a range at the cursor",
      run: () => setView({ mark: cursor(), tab: "range" }),
    },
    mode: { keys: ["m"], help: "Change the bands", run: () => chooseNext("mode") },
    axis: { keys: ["x"], help: "Events or time", run: () => chooseNext("x") },
  };
}

/** @param {KeyboardEvent} event */
function isForThePage({ target, ctrlKey, metaKey, altKey, defaultPrevented }) {
  const isTyping =
    target instanceof Element && target.closest("input:not([type=checkbox]), select, textarea");
  const isCovered = document.querySelector("dialog[open], details.menu[open]");
  return !(ctrlKey || metaKey || altKey || defaultPrevented || isTyping || isCovered);
}

/** @param {Timeline} [timeline] A file without a history has none. */
export function startCommands(timeline) {
  /** @type {Record<string, Command>} */
  const commands = { ...(timeline && chartCommands(timeline)), ...PAGE_COMMANDS };
  on("click", "[data-command]", (button) => commands[button.dataset.command ?? ""].run("", false));
  on("click", "#copy-view", () => copyLink(link()));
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
