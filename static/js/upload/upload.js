// Uploads one file, or several as a run, and then opens the result.

import { ApiError, messageOf } from "../lib/api.js";
import { path } from "../lib/site.js";
import { openDialog } from "./dialog.js";
import { randomKey, sendFile } from "./send.js";

/** @import {Picked} from "./pick.js" */
/** @import {Created} from "./send.js" */

const PARALLEL_UPLOADS = 3;
/** The server notes these on the run's page, since they are about the file and not about the upload. */
const UNREADABLE = 422;

/** @param {Picked[] | Promise<Picked[]>} picked */
export async function uploadFiles(picked) {
  const dialog = openDialog();
  try {
    const files = await picked;
    if (files.length === 0) throw new Error("The folder holds no files.");
    const { created, unsent } = await sendAll(files, dialog);
    const link = linkTo(created);
    if (unsent.length > 0) dialog.fail("Some files were not uploaded", unsent, link);
    else location.assign(link);
  } catch (error) {
    const messages = error instanceof AggregateError ? error.errors : [messageOf(error)];
    dialog.fail("That could not be opened", messages);
  }
}

/**
 * A snapshot's page opens on its OOM, else its peak. A page may name another link, which the id completes.
 * @param {Created} created
 */
function linkTo({ id, kind }) {
  const next = document.querySelector('meta[name="after-upload"]')?.getAttribute("content");
  return (next ?? path(kind === "run" ? "/r/" : "/s/")) + id;
}

/**
 * @param {Picked[]} files
 * @param {ReturnType<typeof openDialog>} dialog
 */
async function sendAll(files, dialog) {
  const transfers = files.map((file) => ({
    ...file,
    sentBytes: 0,
    analysedBytes: 0,
    isWaiting: false,
    isDone: false,
  }));
  const folder = files[0].name.includes("/") ? files[0].name.split("/")[0] : undefined;
  const run = files.length > 1 ? { key: randomKey(), name: folder } : undefined;
  dialog.follow(run ? `${files.length} files` : files[0].name, transfers);

  /** @type {Created[]} */
  const results = [];
  /** @type {{text: string, isUnreadable: boolean}[]} */
  const failures = [];
  const queue = transfers.values();
  const work = async () => {
    for (const transfer of queue) {
      try {
        results.push(await sendFile(transfer, run, transfer, dialog.closed));
      } catch (error) {
        const isUnreadable = error instanceof ApiError && error.status === UNREADABLE;
        failures.push({ text: `${transfer.name}: ${messageOf(error)}`, isUnreadable });
      }
      transfer.isDone = true;
    }
  };
  await Promise.all(Array.from({ length: PARALLEL_UPLOADS }, work));
  dialog.closed.throwIfAborted();
  if (results.length === 0) throw new AggregateError(failures.map(({ text }) => text));
  return {
    created: results[0],
    unsent: failures.filter((failure) => !failure.isUnreadable).map(({ text }) => text),
  };
}
