// A short confirmation at the foot of the page, which screen readers also announce.

import { find } from "./dom.js";

const SHOWN_MS = 2000;
const READING_MS_PER_LETTER = 40;
let timer = 0;

/** @param {string} message */
export function toast(message) {
  const element = find("#toast", HTMLElement);
  element.textContent = message;
  clearTimeout(timer);
  timer = setTimeout(() => element.replaceChildren(), SHOWN_MS + message.length * READING_MS_PER_LETTER);
}
