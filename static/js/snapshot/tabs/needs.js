// Why a file may have nothing for a tab, and how to record one that has.

/** @import {Facts} from "../facts.js" */

/** @param {Facts} facts */
export function needsStacks({ hasStacks }) {
  const advice = "Call torch.cuda.memory._record_memory_history() before the model is built to record them.";
  return !hasStacks && `This file has no stacks. ${advice}`;
}

/** @param {Facts} facts */
export function needsHistory({ hasHistory }) {
  return !hasHistory && "This file holds one state and no history, so there is nothing to compare it with.";
}
