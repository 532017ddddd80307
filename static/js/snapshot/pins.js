// Joins the pinned notes to the cursor and the chart.

import { mountPins } from "../labels/pins.js";
import { find } from "../lib/dom.js";
import { path } from "../lib/site.js";
import { facts, query } from "./facts.js";
import { follow } from "./follow.js";
import { cursor, setView } from "./view.js";

/** @import {Pin} from "../labels/pins.js" */

/** @param {Pin} pin */
function goTo({ device, event }) {
  if (device === facts.device) setView({ cursor: event ?? -1 });
  else location.assign(path(`/s/${facts.id}`, { device, cursor: event ?? -1 }));
}

/**
 * @param {import("./chart/timeline.js").Timeline} [timeline]
 * @returns {() => void} Asks for a note and pins it to the cursor.
 */
export function startPins(timeline) {
  /** @type {Pin[]} */
  let pins = [];
  const placeMarks = follow(["x"], async ({ x }, signal) => {
    const here = pins
      .map((pin, index) => ({ ...pin, number: index + 1 }))
      .filter(({ device }) => device === facts.device);
    const marks = here.map(async ({ number, event }) => ({
      number,
      ...(await query("marker", { x, cursor: event ?? -1 }, signal)),
    }));
    timeline?.setMarks({ pins: await Promise.all(marks) });
  });
  return mountPins({
    snapshotId: facts.id,
    container: find("#pins", HTMLElement),
    cursor: () => ({ device: facts.device, event: cursor() < 0 ? null : cursor() }),
    onSelect: goTo,
    onChange(changed) {
      pins = changed;
      placeMarks();
    },
  });
}
