// A short confirmation at the foot of the page, which screen readers also announce.

import { find } from "./dom.js";

const SHOWN_MS = 2500;
let timer = 0;

/** @param {string} message */
export function toast(message) {
  const element = find("#toast", HTMLElement);
  element.textContent = message;
  clearTimeout(timer);
  timer = setTimeout(() => element.replaceChildren(), SHOWN_MS);
}
