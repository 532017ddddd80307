// The menu of a snapshot or a run: edit its labels, or delete it.

import { ApiError, getJson, sendJson } from "./lib/api.js";
import { find } from "./lib/dom.js";
import { onSubmit } from "./lib/forms.js";
import { path } from "./lib/site.js";
import { setTick } from "./lib/ticks.js";

const labelsForm = find("#labels-dialog form", HTMLFormElement);
const deleteForm = find("#delete-dialog form", HTMLFormElement);
const id = labelsForm.dataset.upload ?? "";
const route = `/api/v1/snapshots/${id}`;

// Until now the menu would have opened, and its items done nothing.
find("#labels-menu", HTMLDetailsElement).inert = false;

/** @typedef {{title: string, tags: string[], note: string, job: string, commit: string, unlisted: boolean}} Labels */

const TEXTS = /** @type {const} */ (["title", "tags", "note", "job", "commit"]);

/** What the person at this page has seen. @type {Labels} */
let seen = JSON.parse(labelsForm.dataset.labels ?? "");

/**
 * A rank has no fields for the job and the commit, which are its run's.
 * @param {typeof TEXTS[number]} name
 */
function field(name) {
  return /** @type {HTMLInputElement | HTMLTextAreaElement | null} */ (labelsForm.elements.namedItem(name));
}

/** Only what was edited is sent, so that a teammate's changes to the rest stay. */
function edits() {
  /** @param {typeof TEXTS[number]} name */
  const edited = (name) =>
    field(name)?.value === field(name)?.defaultValue ? undefined : field(name)?.value;
  const box = labelsForm.elements.namedItem("unlisted");
  const isToggled = box instanceof HTMLInputElement && box.checked !== box.defaultChecked;
  const unlisted = isToggled ? box.checked : undefined;
  return {
    title: edited("title"),
    tags: edited("tags")?.split(","),
    note: edited("note"),
    job: edited("job"),
    commit: edited("commit"),
    unlisted,
  };
}

/** Shows what a teammate has saved since. After that, saving replaces it knowingly. */
async function explainConflict() {
  /** @type {Labels} */
  const now = await getJson(`${route}/labels`);
  const text = (/** @type {string | string[]} */ label) => [label].flat().join(", ");
  const clashes = TEXTS.filter((name) => edits()[name] !== undefined && text(now[name]) !== text(seen[name]));
  seen = { ...seen, ...Object.fromEntries(clashes.map((name) => [name, now[name]])) };
  const advice = "Save again to replace it with yours, or cancel to keep theirs.";
  const theirs = clashes.map((name) => `Their ${name}: ${text(now[name])}`);
  return new Error([`Someone else has saved meanwhile. ${advice}`, ...theirs].join("\n\n"));
}

onSubmit(labelsForm, async () => {
  try {
    await sendJson("PATCH", route, { ...edits(), was: seen });
  } catch (error) {
    throw error instanceof ApiError && error.code === "conflict" ? await explainConflict() : error;
  }
  // The address bar holds the view, so nothing is lost.
  location.reload();
});

labelsForm.closest("dialog")?.addEventListener("close", () => {
  seen = JSON.parse(labelsForm.dataset.labels ?? "");
});

onSubmit(deleteForm, async ({ token }) => {
  await sendJson("DELETE", route, undefined, token ? { "vramscope-delete-token": token.trim() } : {});
  setTick(id, false);
  location.replace(path("/"));
});
