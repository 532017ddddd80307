// The snapshot page. Each part follows the keys of the view that it depends on.

import { find } from "../lib/dom.js";
import { showBreakdown } from "./breakdown.js";
import { Timeline } from "./chart/timeline.js";
import { startCommands } from "./commands.js";
import { showDetail } from "./detail.js";
import { facts, query } from "./facts.js";
import { follow } from "./follow.js";
import { startPins } from "./pins.js";
import { showMatches, startSearch } from "./search.js";
import { startTabs } from "./tabs/host.js";
import { SEARCH_KEYS, SELECTION_KEYS } from "./view.js";

/** @import {Detail, State} from "./types.js" */

const timeline = facts.hasHistory ? new Timeline() : undefined;

follow(
  ["cursor", "mark", "mode", "x", "depth", "line", "layer", ...SEARCH_KEYS],
  async (view, signal) => {
    const state = /** @type {State} */ (await query("state", view, signal));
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
    timeline?.showLifetime(detail.kind === "block" && "block" in view ? detail : undefined);
  },
  find("#detail", HTMLElement),
);

startTabs();
startSearch();
startCommands(timeline, startPins(timeline));
