// Uploads files behind a dialog that shows how far they are, then opens the result.

import { ApiError, messageOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatBytes } from "../lib/format.js";
import { path } from "../lib/site.js";
import { randomKey, sendFile } from "./send.js";

/** @typedef {import("./drop.js").Picked} Picked */
/** @typedef {Picked & import("./send.js").Progress & {isDone: boolean}} Transfer */

const PARALLEL_UPLOADS = 3;
const REDRAW_MS = 100;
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
    dialog.fail(
      "That could not be opened",
      error instanceof AggregateError ? error.errors : [messageOf(error)],
    );
  }
}

/**
 * A snapshot's page opens on its OOM, else its peak. A page may name another link, which the id completes.
 * @param {import("./send.js").Created} created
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

  /** @type {import("./send.js").Created[]} */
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

/**
 * @param {Transfer[]} transfers
 * @returns {{text: string, share: number | null}}
 */
function describe(transfers) {
  /** @param {"sentBytes" | "analysedBytes"} stage */
  const sum = (stage) =>
    transfers.reduce((bytes, each) => bytes + (each.isDone ? each.file.size : each[stage]), 0);
  const total = transfers.reduce((bytes, { file }) => bytes + file.size, 0);
  const [sent, analysed] = [sum("sentBytes"), sum("analysedBytes")];
  const done = transfers.filter(({ isDone }) => isDone).length;
  const count = transfers.length > 1 ? `, ${done} of ${transfers.length} files done` : "";
  if (transfers.some(({ isWaiting }) => isWaiting))
    return { text: `Waiting for the server${count}`, share: null };
  if (sent < total)
    return { text: `Uploading ${formatBytes(sent)} of ${formatBytes(total)}${count}`, share: sent / total };
  return { text: `Analysing${count}`, share: analysed > 0 && analysed < total ? analysed / total : null };
}

function openDialog() {
  const closing = new AbortController();
  const title = h("h2", { id: "upload-title", class: "truncate" }, "Reading the files");
  const bar = h("progress", { "aria-labelledby": "upload-title" });
  const status = h("p", { class: "muted" });
  const body = h("div", { class: "stack" }, bar, status);
  const close = h("button", { class: "button" }, "Cancel");
  const buttons = h("form", { class: "row end", method: "dialog" }, close);
  const dialog = h(
    "dialog",
    { "aria-labelledby": "upload-title" },
    h("div", { class: "stack" }, title, body, buttons),
  );
  let timer = 0;
  dialog.onclose = () => {
    closing.abort();
    clearInterval(timer);
    dialog.remove();
  };
  // Back would otherwise return to a page with this dialog still open.
  addEventListener("pagehide", () => dialog.close(), { signal: closing.signal });
  document.body.appendChild(dialog).showModal();

  return {
    closed: closing.signal,
    /**
     * @param {string} name
     * @param {Transfer[]} transfers
     */
    follow(name, transfers) {
      const redraw = () => {
        const { text, share } = describe(transfers);
        status.textContent = text;
        if (share === null) bar.removeAttribute("value");
        else bar.value = share;
      };
      title.textContent = name;
      redraw();
      timer = setInterval(redraw, REDRAW_MS);
    },
    /**
     * @param {string} heading
     * @param {string[]} messages
     * @param {string} [link] To what did arrive.
     */
    fail(heading, messages, link) {
      title.textContent = heading;
      body.replaceChildren(...messages.map((text) => h("p", { class: "banner error", role: "alert" }, text)));
      close.textContent = "Close";
      if (link) buttons.append(h("a", { class: "button primary", href: link }, "Open the others"));
    },
  };
}
