// Forms that scripts follow or send.

import { messageOf } from "./api.js";
import { h } from "./dom.js";

/** Half-typed text is worth neither a request nor a message. */
const TYPING_PAUSE_MS = 180;

/** @param {HTMLFormElement} form */
export function fieldsOf(form) {
  return [...new FormData(form)].map(([name, value]) => [name, String(value)]);
}

/** @param {unknown} error */
export function errorBanner(error) {
  return h("p", { class: "banner error", role: "alert", tabindex: 0 }, messageOf(error));
}

/**
 * Shows a message under its field, or with no text takes it away.
 * @param {Element} message It follows the field.
 * @param {string} text
 */
export function showFieldError(message, text) {
  message.textContent = text;
  message.previousElementSibling?.setAttribute("aria-invalid", String(text !== ""));
}

/**
 * @param {HTMLElement} element A field, or a form for all of its fields.
 * @param {() => unknown} listener Is called when the typing pauses.
 */
export function onTyping(element, listener) {
  let timer = 0;
  element.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(listener, TYPING_PAUSE_MS);
  });
}

/**
 * Over a slow line, people begin to type before a page's script has arrived. Call it once all listen.
 * @param {HTMLFormElement} form
 */
export function replayEarlyTyping(form) {
  for (const field of form.elements) {
    const isText = field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement;
    if (isText && field.value !== field.defaultValue) {
      field.dispatchEvent(new Event("input", { bubbles: true }));
    }
  }
}

/**
 * Runs `send` in place of the form's submission, and shows a failure above its buttons. Closing its dialog
 * discards what was typed.
 * @param {HTMLFormElement} form
 * @param {(fields: Record<string, string | undefined>) => Promise<unknown>} send
 */
export function onSubmit(form, send) {
  const clearError = () => form.querySelector(".banner.error")?.remove();
  form.closest("dialog")?.addEventListener("close", () => {
    clearError();
    form.reset();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    clearError();
    try {
      await send(Object.fromEntries(fieldsOf(form)));
    } catch (error) {
      form.lastElementChild?.before(errorBanner(error));
    }
    form.ariaBusy = null;
  });
}
