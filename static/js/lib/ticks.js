// The uploads that are ticked for a comparison, the baseline first. They last as long as the browser's tab.

import { path } from "./site.js";

const KEY = `ticks of ${path("/")}`;

/** @returns {string[]} */
export function ticks() {
  return JSON.parse(sessionStorage.getItem(KEY) ?? "[]");
}

/**
 * @param {string} id
 * @param {boolean} isTicked
 */
export function setTick(id, isTicked) {
  const others = ticks().filter((other) => other !== id);
  sessionStorage.setItem(KEY, JSON.stringify(isTicked ? [...others, id] : others));
}

export function clearTicks() {
  sessionStorage.removeItem(KEY);
}
