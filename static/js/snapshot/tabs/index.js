// The tabs, in order. To add one, write a module that exports a `Tab` and list it here.

import { tab as allocations } from "./allocations.js";
import { tab as allocator } from "./allocator/index.js";
import { tab as code } from "./code.js";
import { tab as flame } from "./flame.js";
import { tab as layers } from "./layers.js";
import { tab as range } from "./range.js";
import { tab as steps } from "./steps.js";
import { tab as whatIf } from "./whatif.js";

/**
 * @typedef {object} Tab
 * @property {string} key Its value of `tab` in links.
 * @property {string} title
 * @property {string[]} keys Those of the view that it depends on.
 * @property {boolean} [isWide] Whether it takes the room of the pane of details, until a block is selected.
 * @property {(facts: import("../facts.js").Facts) => string | false | undefined} [unavailable]
 *   Why this file has nothing for it, if so.
 * @property {(panel: HTMLElement) => import("../follow.js").Update} mount Called once, when it is first
 *   shown. What it returns is called each time it is shown and whenever one of its keys changes.
 */

/** @type {Tab[]} */
export const TABS = [code, layers, flame, allocations, range, steps, allocator, whatIf];
