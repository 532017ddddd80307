// Takes files and folders that are dropped anywhere on the page, or chosen in its file field.

import { h, on } from "../lib/dom.js";

/** @typedef {{name: string, file: File}} Picked `name` has the path inside a dropped folder. */

/** @param {File} file */
function picked(file) {
  return { name: file.name, file };
}

/** @param {(files: Picked[]) => void} onChoice */
export function acceptChoices(onChoice) {
  const field = document.querySelector("input[type=file]");
  if (!(field instanceof HTMLInputElement)) return;
  on("click", "#choose-files", () => field.click());
  field.addEventListener("change", () => {
    onChoice([...(field.files ?? [])].map(picked));
    field.value = "";
  });
}

/**
 * @param {(files: Promise<Picked[]>) => void} onDrop
 * @param {boolean} addsToRun
 */
export function acceptDrops(onDrop, addsToRun) {
  const [title, hint] = addsToRun
    ? ["Drop to add to this run", "Files that it has already are passed over."]
    : ["Drop to open", "Several files, a folder or an archive become one run."];
  const veil = h("div", { class: "drop-veil" }, h("strong", {}, title), h("span", { class: "muted" }, hint));
  // Moving from one element to the next enters the new one before it leaves the old.
  let depth = 0;
  onFileDrag("dragenter", () => {
    depth += 1;
    document.body.append(veil);
  });
  onFileDrag("dragleave", () => {
    depth = Math.max(0, depth - 1);
    if (depth === 0) veil.remove();
  });
  onFileDrag("dragover", (transfer) => {
    transfer.dropEffect = "copy";
  });
  onFileDrag("drop", (transfer) => {
    depth = 0;
    veil.remove();
    onDrop(droppedFiles(transfer));
  });
}

/**
 * @param {"dragenter" | "dragleave" | "dragover" | "drop"} type
 * @param {(transfer: DataTransfer) => void} listener
 */
function onFileDrag(type, listener) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    listener(event.dataTransfer);
  });
}

/** @param {DataTransfer} transfer */
async function droppedFiles(transfer) {
  // The items are gone after the first await, so all are taken up before it.
  const files = [...transfer.items].map((item) => {
    const entry = item.webkitGetAsEntry();
    const file = item.getAsFile();
    if (entry?.isDirectory) return filesIn(entry);
    return file ? [picked(file)] : [];
  });
  return (await Promise.all(files)).flat();
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<Picked[]>}
 */
async function filesIn(entry) {
  if (entry.isFile) {
    const fileEntry = /** @type {FileSystemFileEntry} */ (entry);
    return [{ name: entry.fullPath.slice(1), file: await new Promise(fileEntry.file.bind(fileEntry)) }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const files = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise(reader.readEntries.bind(reader));
    if (batch.length === 0) return files;
    const visible = batch.filter((child) => !child.name.startsWith("."));
    files.push(...(await Promise.all(visible.map(filesIn))).flat());
  }
}
