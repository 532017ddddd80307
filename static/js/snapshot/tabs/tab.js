// What a tab is, and the usual reasons why a file has nothing for one.

/** @import {Facts} from "../../types.js" */
/** @import {Update} from "../follow.js" */

/**
 * @typedef {object} Tab
 * @property {string} key Its value of `tab` in links.
 * @property {string} [otherKey] A value of `tab` that opens it in another arrangement.
 * @property {string} title
 * @property {string[]} keys Those of the view that it depends on.
 * @property {"never" | "on demand"} [detail] With either, it takes the room of the pane of details until
 *   something is selected. With `never`, a click in the chart by category only moves the cursor.
 * @property {boolean} [isTall] Whether it needs the whole window, so that choosing it scrolls the chart away.
 * @property {(facts: Facts) => string | false | undefined} [unavailable]
 *   Why this file has nothing for it, if so.
 * @property {(panel: HTMLElement) => Update} mount Called once, when it is first
 *   shown. What it returns is called each time it is shown and whenever one of its keys changes.
 */

/** @param {Facts} facts */
export function needsStacks({ hasStacks }) {
  const advice = "Call torch.cuda.memory._record_memory_history() before the model is built to record them.";
  return !hasStacks && `This file has no stacks. ${advice}`;
}

/** @param {Facts} facts */
export function needsHistory({ hasHistory }) {
  return !hasHistory && "This file holds one state and no history, so there is nothing to compare it with.";
}
