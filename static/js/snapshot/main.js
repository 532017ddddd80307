// The snapshot page. Each part follows the keys of the view that it depends on.

import { find } from "../lib/dom.js";
import { showBreakdown } from "./breakdown.js";
import { Gestures } from "./chart/gestures.js";
import { Timeline } from "./chart/timeline.js";
import { startChartToolbar } from "./chart/toolbar.js";
import { startCommands } from "./commands.js";
import { showDetail } from "./detail.js";
import { startDevices } from "./devices.js";
import { startExport } from "./export.js";
import { facts, query } from "./facts.js";
import { startFindings } from "./findings.js";
import { follow } from "./follow.js";
import { startPins } from "./pins.js";
import { showMatches, startSearch } from "./search.js";
import { startTabs } from "./tabs/host.js";
import { GROUP_KEYS, SEARCH_KEYS, SELECTION_KEYS } from "./view.js";

/** @import {Detail, Breakdown} from "../types.js" */

const timeline = facts.hasHistory ? new Timeline() : undefined;
if (timeline) {
  new Gestures(timeline);
  startChartToolbar(timeline.viewport);
}

follow(
  ["cursor", "mark", "mode", "module_depth", "x", "depth", ...GROUP_KEYS, ...SEARCH_KEYS],
  async (view, signal) => {
    const state = /** @type {Breakdown} */ (await query("state", view, signal));
    showBreakdown(state);
    showMatches(state);
    timeline?.showState(state);
  },
  find("#breakdown", HTMLElement),
);

follow(
  ["cursor", "x", "depth", ...SELECTION_KEYS, ...SEARCH_KEYS],
  async (view, signal) => {
    const detail = /** @type {Detail} */ (await query("detail", view, signal));
    showDetail(detail);
    timeline?.setMarks({ block: detail.kind === "block" && "block" in view ? detail : undefined });
  },
  find("#detail", HTMLElement),
);

startTabs();
startSearch();
startFindings();
startExport();
startDevices();
startPins(timeline);
startCommands(timeline);
