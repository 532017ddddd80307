// The caching allocator at the cursor: its map, segments, history and settings, beside the event list.

import { h, refill } from "../../../lib/dom.js";
import { facts, query } from "../../facts.js";
import { choice, empty } from "../../parts/toolbar.js";
import { hideTip } from "../../parts/tooltip.js";
import { ZOOM_KEYS } from "../../view.js";
import { EventList } from "./events.js";
import { HistoryView } from "./history.js";
import { MapView } from "./map.js";
import { failure, figures, omission, segmentTable, settingsTable } from "./tables.js";

/** @import {Allocator, SegmentHistory} from "../../../types.js" */

const VIEWS = {
  "": "Map",
  segments: "Segments",
  ...(facts.hasHistory && { history: "Over time" }),
  settings: "Settings",
};
const ZOOMS = { "": "1×", "4x": "4×", "16x": "16×" };
const NO_SEGMENTS =
  "This kind of file does not describe the allocator. Record with torch.cuda.memory._record_memory_history() and _dump_snapshot().";

/** @param {HTMLElement} panel */
function mount(panel) {
  const [map, history, events] = [new MapView(), new HistoryView(), new EventList()];
  const [controls, notice] = [h("div", { class: "row" }), h("div")];
  const totals = h("dl", { class: "allocator-figures" });
  const content = h("div", {
    class: "allocator-content",
    tabindex: 0,
    role: "group",
    "aria-label": "Allocator view",
  });
  const head = h("div", { class: "allocator-head" }, controls, totals);
  const main = h("div", { class: "allocator-main" }, head, notice, content);
  const root = h("div", { class: "allocator" }, main, facts.hasHistory && events.element);

  /** Leaves it in place if it is there, so that the scroll position holds. @param {HTMLElement} element */
  const put = (element) => content.firstChild === element || content.replaceChildren(element);

  /** @type {import("../../follow.js").Update} */
  return async (view, signal) => {
    const shown = Object.keys(VIEWS).find((key) => key === view.allocator) ?? "";
    /** @type {[Allocator, SegmentHistory | false]} */
    const [allocator, overTime] = await Promise.all([
      query("allocator", { cursor: view.cursor }, signal),
      shown === "history" && query("segments", { ...view, width: panel.clientWidth }, signal),
    ]);
    if (!root.isConnected) panel.append(root);
    hideTip();
    refill(controls, choice("View", "allocator", VIEWS), shown === "" && choice("Zoom", "map_zoom", ZOOMS));
    refill(totals, ...figures(allocator));
    refill(notice, failure(allocator), ["", "segments"].includes(shown) && omission(allocator));
    events.show(allocator);
    if (overTime) {
      put(history.element);
      history.show(overTime);
    } else if (shown === "settings") {
      refill(content, settingsTable(allocator));
    } else if (allocator.arenas.length === 0) {
      refill(content, empty("Nothing is reserved at the cursor."));
    } else if (shown === "segments") {
      refill(content, ...segmentTable(allocator));
    } else {
      put(map.element);
      map.show(allocator);
    }
  };
}

/** @type {import("../tab.js").Tab} */
export const tab = {
  key: "allocator",
  title: "Allocator",
  detail: "never",
  keys: ["cursor", "block", "page", "allocator", "map_zoom", "x", ...ZOOM_KEYS],
  unavailable: ({ hasSegments }) => !hasSegments && NO_SEGMENTS,
  mount,
};
