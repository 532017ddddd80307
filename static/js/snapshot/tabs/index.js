// The tabs, in order. To add one, write a module that exports a `Tab` and list it here.

import { tab as allocations } from "./allocations.js";
import { tab as allocator } from "./allocator/index.js";
import { tab as code } from "./code.js";
import { tab as flame } from "./flame.js";
import { tab as modules } from "./modules/index.js";
import { tab as range } from "./range.js";
import { tab as steps } from "./steps.js";
import { tab as whatIf } from "./whatif/index.js";

/** @type {import("./tab.js").Tab[]} */
export const TABS = [code, modules, flame, allocations, range, steps, allocator, whatIf];
