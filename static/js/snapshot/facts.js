// What the page knows of its device from the start, and how it asks for the rest.

import { getJson } from "../lib/api.js";
import { find } from "../lib/dom.js";

/** @type {import("../types.js").Facts} */
export const facts = JSON.parse(find("#facts", HTMLScriptElement).text);

/** @param {string | undefined} key A category's. */
export function labelOf(key) {
  return facts.labels.find((label) => label.key === key);
}

/**
 * A route below this snapshot's, for this device.
 * @param {string} name
 * @param {Record<string, string | number | boolean | null | undefined>} [params]
 * @param {AbortSignal} [signal]
 */
export function query(name, params, signal) {
  return getJson(`/api/v1/snapshots/${facts.id}/${name}`, { ...params, device: facts.device }, signal);
}
