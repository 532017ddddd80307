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
  Kept: "Activations that are kept for backward",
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

/**
 * At first the way to the repeated blocks is open, and the largest row of them.
 * @param {Branch} branch
 * @param {Branch[]} siblings
 * @param {boolean} isInBlock
 */
function isOpen(branch, siblings, isInBlock) {
  const leadsToSelection = view().module?.startsWith(`${branch.key}.`);
  const isLargest = siblings.every(({ amount }) => amount.bytes <= branch.amount.bytes);
  const showsBlocks = !isInBlock && (branch.is_numbered ? isLargest : hasBlocks(branch));
  return toggled.get(identity(branch)) ?? (leadsToSelection || siblings.length === 1 || showsBlocks);
}

/** @param {TreeRow} row */
function remarks({ amount, copies, is_even, usual_bytes, call, is_numbered }) {
  const each = `${is_even ? "" : "about "}${formatBytes(Math.round(amount.bytes / copies))} each`;
  const title = `Most of its neighbours hold ${formatBytes(usual_bytes ?? 0)} each`;
  const difference = amount.bytes / copies - (usual_bytes ?? 0);
  const odd = `${difference < 0 ? "" : "+"}${formatBytes(Math.round(difference))}`;
  return [
    copies > 1 && h("span", { class: "muted each" }, each),
    usual_bytes !== null && h("span", { class: "badge warning", title }, odd),
    call && !is_numbered && h("span", { class: "muted truncate call", title: `Called at ${call}` }, call),
  ];
}

/**
 * @param {Held} held
 * @param {Held} total
 */
function cellsOf({ amount, cells }, total) {
  const parts = cells.map((bytes) => bytesCell(bytes, true));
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
      row.cells[0].prepend(toggle(branch, open, redraw));
      return [row, ...(open ? rowsOf(branch.children, branch.name, isInBlock || branch.is_numbered) : [])];
    });
  const inferred = "The names are inferred from stacks; vramscope run records the real ones.";
  const note = summary(`Memory ${NOW}, in forward order. `, !facts.hasRecordedModules && inferred);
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
