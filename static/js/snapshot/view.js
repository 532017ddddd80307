// The view is the URL's query string, and nothing else holds any of it. `explore::view::View` is its twin.

import { clamp } from "../chart/scale.js";
import { path } from "../lib/site.js";
import { facts } from "./facts.js";

/** @typedef {Readonly<Record<string, string | undefined>>} View */
/** @typedef {Record<string, string | number | null | undefined>} Changes No value takes the key away. */

export const ACROSS_KEYS = ["from", "to", "from_us", "to_us"];
export const ZOOM_KEYS = [...ACROSS_KEYS, "bottom", "top"];
export const SEARCH_KEYS = ["category", "q", "min_size", "max_size", "stream"];
/** Each selects a group of blocks, and is also the `mode` in which the bands are those groups. */
export const GROUP_KEYS = ["module", "line", "layer", "annotation", "metadata"];
export const SELECTION_KEYS = [...GROUP_KEYS, "block"];

/** Changes of one gesture that follow each other within this time are one step for Back. */
const GESTURE_MS = 800;
/** Browsers limit how often a page may rewrite its address. */
const REWRITE_MS = 150;

const changes = new EventTarget();
let current = read();
let lastGesture = { name: "", time: 0 };
let rewrite = 0;
let isCursorAlone = false;

/** @returns {View} */
function read() {
  const keys = Object.fromEntries(new URLSearchParams(location.search));
  const isUntouched = Object.keys(keys).every((key) => key === "device");
  return {
    ...(location.pathname.endsWith("/peak") && { cursor: String(facts.peakEvent) }),
    ...(isUntouched && facts.opensOnModules && { tab: "modules" }),
    ...keys,
  };
}

export function view() {
  return current;
}

/** The event at the cursor; -1 before the first. */
export function cursor() {
  return clamp(Number(current.cursor ?? facts.defaultCursor), -1, facts.events - 1);
}

/** False if the cursor last came with a window of its own, as it does after Back. */
export function wasCursorMovedAlone() {
  return isCursorAlone;
}

/** @param {string[]} keys */
export function hasAny(keys) {
  return keys.some((key) => key in current);
}

/**
 * This view as a link that spells out the defaults, so that it outlives any change to them.
 * @param {Changes} [changed]
 */
export function link(changed = {}) {
  return path(`/s/${facts.id}`, { device: facts.device, ...current, cursor: cursor(), ...changed });
}

/**
 * @param {string[]} keys
 * @returns {Record<string, null>}
 */
export function without(keys) {
  return Object.fromEntries(keys.map((key) => [key, null]));
}

/**
 * A selection that takes the place of any other.
 * @param {Record<string, string | null>} keys
 */
export function selecting(keys) {
  return { ...without(SELECTION_KEYS), ...keys };
}

/**
 * @param {Changes} changed
 * @param {{replace?: boolean, gesture?: string}} [options] `replace` adds no step for Back, nor does
 *   a change that goes on with the same `gesture`, such as typing.
 */
export function setView(changed, { replace = false, gesture = "" } = {}) {
  const entries = Object.entries({ ...current, ...changed }).filter(([, value]) => (value ?? "") !== "");
  const next = Object.fromEntries(entries.map(([key, value]) => [key, String(value)]));
  if (Object.keys(changed).every((key) => next[key] === current[key])) return;
  if ("cursor" in changed) isCursorAlone = !ZOOM_KEYS.some((key) => key in changed);
  const goesOn = gesture !== "" && gesture === lastGesture.name && Date.now() - lastGesture.time < GESTURE_MS;
  lastGesture = { name: gesture, time: Date.now() };
  if (replace || goesOn) {
    current = next;
    rewrite ||= setTimeout(rewriteAddress, REWRITE_MS);
  } else {
    if (rewrite) rewriteAddress();
    current = next;
    history.pushState(null, "", path(`/s/${facts.id}`, current));
  }
  changes.dispatchEvent(new Event("change"));
}

/** @param {number} distance In events. */
export function moveCursor(distance) {
  setView({ cursor: clamp(cursor() + distance, -1, facts.events - 1) }, { gesture: "step" });
}

/**
 * For a click on a link to another view. With a modifier key it stays the browser's, for a new tab.
 * @param {MouseEvent} event
 * @param {Changes} changed
 */
export function followInPlace(event, changed) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  setView(changed);
}

function rewriteAddress() {
  clearTimeout(rewrite);
  rewrite = 0;
  history.replaceState(null, "", path(`/s/${facts.id}`, current));
}

/** @param {(view: View) => void} listener */
export function onViewChange(listener) {
  changes.addEventListener("change", () => listener(current));
}

addEventListener("popstate", () => {
  clearTimeout(rewrite);
  rewrite = 0;
  lastGesture.name = "";
  isCursorAlone = false;
  current = read();
  changes.dispatchEvent(new Event("change"));
});

// A link that names a cursor shows that instant, so its address should not promise the peak.
if (new URLSearchParams(location.search).has("cursor")) rewriteAddress();
