// Copying that also works over plain http, where browsers withhold `navigator.clipboard`.

import { isLocalOnly, shareUrl } from "./site.js";
import { toast } from "./toast.js";

/**
 * Call it while handling a click or a key press.
 * @param {string} text
 * @param {string} [confirmation]
 */
export function copyText(text, confirmation = "Copied") {
  /** @param {ClipboardEvent} event */
  const supply = (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", supply);
  if (copied) toast(confirmation);
  else prompt("Copy this:", text);
}

/** @param {string} [link] From `path`; by default the address bar's. */
export function copyLink(link = location.pathname + location.search) {
  const caveat = "It works only on this machine: to share links, start vramscope with --listen 0.0.0.0:7878.";
  copyText(shareUrl(link), isLocalOnly() ? `Link copied. ${caveat}` : "Link copied");
}
