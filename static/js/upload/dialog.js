// The dialog that shows how far an upload is, or why it failed.

import { h, refill } from "../lib/dom.js";
import { formatBytes } from "../lib/format.js";
import { errorBanner } from "../lib/forms.js";

/** @typedef {import("./pick.js").Picked & import("./send.js").Progress & {isDone: boolean}} Transfer */

const REDRAW_MS = 100;
const MESSAGES_SHOWN = 4;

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
      close.textContent = "Cancel";
      body.replaceChildren(bar, status);
      buttons.replaceChildren(close);
      redraw();
      timer = setInterval(redraw, REDRAW_MS);
    },
    /**
     * Resolves if the user asks to try again.
     * @param {string} heading
     * @param {string[]} messages
     * @param {{canRetry?: boolean, link?: string}} [choices] The link is to what did arrive.
     * @returns {Promise<void>}
     */
    fail(heading, messages, { canRetry, link } = {}) {
      clearInterval(timer);
      title.textContent = heading;
      const more = messages.length - MESSAGES_SHOWN;
      const rest = more > 0 && h("p", { class: "muted" }, `And ${more} more.`);
      refill(body, ...messages.slice(0, MESSAGES_SHOWN).map(errorBanner), rest);
      close.textContent = "Close";
      return new Promise((retry) => {
        const open = link && h("a", { class: "button", href: link }, "Open what arrived");
        const again = h(
          "button",
          { class: "button primary", type: "button", onclick: () => retry() },
          "Try again",
        );
        refill(buttons, close, open, canRetry && again);
        if (canRetry) again.focus();
      });
    },
  };
}
