// The dialog that shows how far an upload is, or why it failed.

import { h } from "../lib/dom.js";
import { formatBytes } from "../lib/format.js";
import { errorBanner } from "../lib/forms.js";

/** @typedef {import("./pick.js").Picked & import("./send.js").Progress & {isDone: boolean}} Transfer */

const REDRAW_MS = 100;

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

export function openDialog() {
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
      clearInterval(timer);
      title.textContent = heading;
      body.replaceChildren(...messages.map(errorBanner));
      close.textContent = "Close";
      if (link) buttons.append(h("a", { class: "button primary", href: link }, "Open the others"));
    },
  };
}
