// Uploads one file, or several as a run, and then opens the result.

import { ApiError, messageOf, sendJson } from "../lib/api.js";
import { path } from "../lib/site.js";
import { openDialog } from "./dialog.js";
import { randomKey, sendFile } from "./send.js";

/** @import {Picked} from "./pick.js" */
/** @import {Created} from "../types.js" */
/** @import {Run} from "./send.js" */
/** @typedef {ReturnType<typeof openDialog>} Dialog */
/** @typedef {{file: Picked, text: string, status: number}} Failure */

const PARALLEL_UPLOADS = 3;
const NAMES_SHOWN = 4;
/** The server notes these on the run's page, since they are about the file and not about the upload. */
const UNREADABLE = 422;
/** Sending the same file again would get the same answer. */
const HOPELESS = [400, 413];

/** @param {string} name */
function setting(name) {
  return document.querySelector(`meta[name="${name}"]`)?.getAttribute("content") ?? undefined;
}

/** On the page of one's own incomplete run, files are added to it. */
export const runToComplete = setting("upload-to-run");

/** @param {Picked[] | Promise<Picked[]>} picked */
export async function uploadFiles(picked) {
  const dialog = openDialog();
  try {
    const files = await picked;
    if (files.length === 0) throw new Error("The folder holds no files.");
    location.assign(await sendUntilDone(files, runOf(files), dialog));
  } catch (error) {
    dialog.fail("That could not be opened", [messageOf(error)]);
  }
}

/**
 * @param {Picked[]} files
 * @returns {Run | undefined}
 */
function runOf(files) {
  if (runToComplete) return { id: runToComplete };
  const folder = files[0].name.includes("/") ? files[0].name.split("/")[0] : undefined;
  return files.length > 1 ? { key: randomKey(), name: folder } : undefined;
}

/**
 * Offers to send again what failed, and resolves to the link once nothing is left to send.
 * @param {Picked[]} files
 * @param {Run | undefined} run
 * @param {Dialog} dialog
 */
async function sendUntilDone(files, run, dialog) {
  /** @type {Created[]} */
  const arrived = [];
  const count = files.length;
  for (;;) {
    const failures = await sendAll(files, run, dialog, arrived);
    dialog.closed.throwIfAborted();
    const unsent = failures.filter(({ status }) => status !== UNREADABLE);
    const link = arrived.length > 0 ? linkTo(arrived[0]) : undefined;
    if (link && unsent.length === 0) return finish(arrived[0], run).then(linkTo, () => link);
    const heading = link ? `${unsent.length} of ${count} files did not arrive` : "That could not be opened";
    const messages = byCause(link ? unsent : failures);
    await dialog.fail(heading, messages, {
      link,
      canRetry: unsent.some(({ status }) => !HOPELESS.includes(status)),
    });
    files = unsent.map(({ file }) => file);
  }
}

/**
 * A message for each cause, after the files that it befell.
 * @param {Failure[]} failures
 */
function byCause(failures) {
  return [...new Set(failures.map(({ text }) => text))].map((cause) => {
    const names = failures.filter(({ text }) => text === cause).map(({ file }) => file.name);
    const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "";
    return `${names.slice(0, NAMES_SHOWN).join(", ")}${more}: ${cause}`;
  });
}

/**
 * A snapshot's page opens on its OOM, else its peak. A page may name another link, which the id completes.
 * @param {Created} created
 */
function linkTo({ id, kind }) {
  return (setting("after-upload") ?? path(kind === "run" ? "/r/" : "/s/")) + id;
}

/**
 * @param {Picked[]} files
 * @param {Run | undefined} run
 * @param {Dialog} dialog
 * @param {Created[]} arrived Gets the answer for each file that is stored.
 * @returns {Promise<Failure[]>}
 */
async function sendAll(files, run, dialog, arrived) {
  const untouched = { sentBytes: 0, analysedBytes: 0, isWaiting: false, isDone: false };
  const transfers = files.map((file) => ({ ...file, ...untouched }));
  dialog.follow(files.length > 1 ? `${files.length} files` : files[0].name, transfers);
  /** @type {Failure[]} */
  const failures = [];
  const note = (/** @type {Picked} */ file, /** @type {unknown} */ error) => {
    const status = error instanceof ApiError ? error.status : 0;
    failures.push({ file, text: messageOf(error), status });
  };
  try {
    await announce(files, run);
  } catch (error) {
    files.forEach((file) => note(file, error));
    return failures;
  }
  const queue = transfers.values();
  const work = async () => {
    for (const transfer of queue) {
      await sendFile(transfer, run, transfer, dialog.closed).then(
        (created) => arrived.push(created),
        (error) => note(transfer, error),
      );
      transfer.isDone = true;
    }
  };
  await Promise.all(Array.from({ length: PARALLEL_UPLOADS }, work));
  return failures;
}

/**
 * Tells a new run its files, so that it knows what it lacks if the upload breaks off.
 * @param {Picked[]} files
 * @param {Run} [run]
 */
async function announce(files, run) {
  if (!run?.key) return;
  const announcement = { files: files.map(({ name }) => name), run_name: run.name };
  await sendJson("POST", "/api/v1/runs", announcement, { "vramscope-run": run.key });
}

/**
 * One snapshot beside a log or a picture turns out to be no run.
 * @param {Created} created
 * @param {Run} [run]
 * @returns {Promise<Created>}
 */
async function finish(created, run) {
  if (!run?.key) return created;
  const headers = { "vramscope-delete-token": run.key };
  return (await sendJson("POST", `/api/v1/runs/${created.id}/finish`, undefined, headers)).json();
}
