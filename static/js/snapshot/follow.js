// Keeps a part of the page in step with the view. Only the latest request counts: older ones are dropped.

import { latestOnly, messageOf } from "../lib/api.js";
import { find } from "../lib/dom.js";
import { compactButton } from "./parts/toolbar.js";
import { onViewChange, view } from "./view.js";

/** @import {View} from "./view.js" */
/** @typedef {(view: View, signal: AbortSignal) => Promise<void>} Update */

const problem = find("#problem", HTMLElement);
/** How to try again, for each part whose last update failed. @type {Set<() => void>} */
const failed = new Set();

/**
 * @param {string[] | (() => string[])} keys Those of the view that it depends on.
 * @param {Update} update
 * @param {HTMLElement} [element] Is marked as busy meanwhile, and as stale after a failure.
 * @returns {() => Promise<void>} Updates it even if the view is the same.
 */
export function follow(keys, update, element) {
  const signature = () => JSON.stringify((Array.isArray(keys) ? keys : keys()).map((key) => view()[key]));
  const nextSignal = latestOnly();
  let shown = "";

  async function refresh() {
    const signal = nextSignal();
    shown = signature();
    element?.setAttribute("aria-busy", "true");
    try {
      await update(view(), signal);
      if (!signal.aborted) failed.delete(refresh);
    } catch (error) {
      if (!signal.aborted) report(error, refresh);
    }
    if (signal.aborted) return;
    element?.removeAttribute("aria-busy");
    element?.classList.toggle("stale", failed.has(refresh));
    problem.hidden = failed.size === 0;
  }

  onViewChange(() => signature() !== shown && refresh());
  refresh();
  return refresh;
}

/**
 * @param {unknown} error
 * @param {() => void} retry
 */
function report(error, retry) {
  failed.add(retry);
  const retryAll = () => failed.forEach((retry) => retry());
  problem.replaceChildren(messageOf(error), compactButton("Try again", retryAll));
}
