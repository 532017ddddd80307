// Copying that also works over plain http, where browsers withhold `navigator.clipboard`.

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
