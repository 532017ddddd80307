// The tree of modules at the cursor, in forward order.

import { classes, h } from "../../../lib/dom.js";
import { formatBytes, formatPercent } from "../../../lib/format.js";
import { facts } from "../../facts.js";
import { bytesCell, categoriesCell, minorCell, rowHead, selectableRow, table } from "../../parts/table.js";
import { NOW, nothingHere, summary } from "../../parts/toolbar.js";
import { selecting, view } from "../../view.js";

/** @import {Child} from "../../../lib/dom.js" */
/** @import {Held, Modules, TreeRow} from "../../../types.js" */
/** @typedef {TreeRow & {children: Branch[]}} Branch */

/** @type {Record<string, string | undefined>} */
const COLUMN_HELP = {
  State: "The optimizer's state",
  Kept: "Activations that outlast forward, as those for backward do",
  Temporaries: "Those of backward and the optimizer, and activations that are not kept",
  Other: "Inputs, workspaces, communication and the rest",
};

/** The rows that were opened or closed by hand. @type {Map<string, boolean>} */
const toggled = new Map();

/**
 * Which blocks are folded together changes with the cursor, and the row should stay open through that.
 * @param {TreeRow} row
 */
function identity({ key }) {
  return key.replaceAll(/\d+-\d+/g, "*");
}

/** @param {TreeRow[]} rows */
function nested(rows) {
  /** @type {Branch[][]} */
  const levels = [[]];
  for (const row of rows) {
    /** @type {Branch} */
    const branch = { ...row, children: [] };
    levels[row.depth].push(branch);
    levels[row.depth + 1] = branch.children;
  }
  return levels[0];
}

/**
 * @param {Branch} branch
 * @returns {boolean}
 */
function hasBlocks({ children }) {
  return children.some((child) => child.is_numbered || hasBlocks(child));
}

function selectedParts() {
  return view().module?.split(".") ?? [];
}

/**
 * Whether its path begins that of the selection. Folded blocks count if any of them is selected.
 * @param {TreeRow} row
 */
function isOnSelectedPath({ key }) {
  const ends = (/** @type {string} */ part) => [part.split("-")[0], part.split("-").at(-1)].map(Number);
  return key.split(".").every((part, index) => {
    const selected = selectedParts()[index] ?? "?";
    const [[low, high], [first, last]] = [ends(part), ends(selected)];
    return part === selected || (part !== "" && selected !== "" && low <= last && first <= high);
  });
}

/**
 * At first the way to the repeated blocks is open, any row with most of its parent's memory, and the largest row of them.
 * @param {Branch} branch
 * @param {Branch[]} siblings
 * @param {boolean} isInBlock
 */
function isOpen(branch, siblings, isInBlock) {
  const leadsToSelection = selectedParts().length > branch.depth + 1 && isOnSelectedPath(branch);
  const isMost =
    2 * branch.amount.bytes >
    siblings.reduce((sum, { key, amount }) => sum + (key === "none" ? 0 : amount.bytes), 0);
  const isLargest = siblings.every(({ amount }) => amount.bytes <= branch.amount.bytes);
  const showsBlocks = !isInBlock && (branch.is_numbered ? isLargest : isMost || hasBlocks(branch));
  return toggled.get(identity(branch)) ?? (leadsToSelection || siblings.length === 1 || showsBlocks);
}

/** @param {TreeRow} row */
function remarks({ amount, copies, is_even, odd_bytes, call, is_numbered }) {
  const each = `${is_even ? "" : "about "}${formatBytes(Math.round(amount.bytes / copies))} each`;
  const more = odd_bytes ?? 0;
  const title = `After forward it holds ${formatBytes(Math.abs(more))} ${more < 0 ? "less" : "more"} than most blocks beside it`;
  const odd = `${more < 0 ? "" : "+"}${formatBytes(more)}`;
  return [
    copies > 1 && h("span", { class: is_numbered ? "muted each" : "muted each inner" }, each),
    odd_bytes !== null && h("span", { class: "badge warning", title }, odd),
    call && !is_numbered && h("span", { class: "muted truncate call", title: `Called at ${call}` }, call),
  ];
}

/**
 * @param {Held} held
 * @param {Held} total
 */
function cellsOf({ amount, cells }, total) {
  // A dash would say that the module has none, where stacks only do not show it.
  const parts = cells.map((bytes) =>
    bytes > 0 || facts.hasRecordedModules ? bytesCell(bytes, true) : h("td"),
  );
  for (const cell of parts) cell.classList.add("purpose");
  return [
    categoriesCell(amount.labels, total.amount.bytes),
    bytesCell(amount.bytes),
    minorCell(formatPercent(amount.bytes, total.amount.bytes)),
    ...parts,
  ];
}

/**
 * @param {Branch} branch
 * @param {boolean} open
 * @param {() => void} redraw
 */
function toggle(branch, open, redraw) {
  if (branch.children.length === 0) return h("span", { class: "twisty" });
  const onclick = (/** @type {MouseEvent} */ event) => {
    event.stopPropagation();
    toggled.set(identity(branch), !open);
    redraw();
  };
  const states = { "aria-label": `Inside ${branch.key}`, "aria-expanded": String(open) };
  const caret = h("span", { class: classes({ caret: true, open }) });
  return h("button", { class: "twisty", type: "button", onclick, ...states }, caret);
}

/**
 * @param {Modules} modules
 * @param {() => void} redraw
 * @returns {[Child, Child]} What the toolbar says, and the table.
 */
export function treeView({ columns, total, rows }, redraw) {
  /** @type {(branches: Branch[], outerName: string, isInBlock: boolean) => HTMLElement[]} */
  const rowsOf = (branches, outerName, isInBlock) =>
    branches.flatMap((branch) => {
      const open = isOpen(branch, branches, isInBlock);
      const name = branch.is_numbered && outerName ? `${outerName}.${branch.name}` : branch.name;
      const isRest = branch.key === "none" || branch.key.endsWith(".");
      const label = [
        h("span", { class: isRest ? "muted" : "mono", title: branch.key }, name),
        ...remarks(branch),
      ];
      const row = selectableRow(selecting({ module: branch.key }), label, cellsOf(branch, total));
      row.style.setProperty("--depth", String(branch.depth));
      row.classList.toggle(
        "touched",
        branch.key.split(".").length === selectedParts().length && isOnSelectedPath(branch),
      );
      row.cells[0].prepend(toggle(branch, open, redraw));
      return [row, ...(open ? rowsOf(branch.children, branch.name, isInBlock || branch.is_numbered) : [])];
    });
  const inferred =
    "Names are inferred from stacks, which tie no weight to a module; vramscope run records both.";
  const note = summary(`Memory ${NOW}, by module. `, !facts.hasRecordedModules && inferred);
  if (rows.length === 0) return [note, nothingHere()];
  const heads = columns.map((name) =>
    h("th", { scope: "col", class: "number purpose", title: COLUMN_HELP[name] }, name),
  );
  const all = h("tr", { class: "total" }, rowHead("All"), cellsOf(total, total));
  const body = [all, ...rowsOf(nested(rows), "", false)];
  const tree = table(
    "Memory at the cursor by module",
    ["Module", "~By category", ">Size", ">Share", ...heads],
    body,
  );
  tree.classList.add("module-tree");
  return [note, tree];
}
