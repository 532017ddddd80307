// A field that is typed into and stands for a key of the view.

import { onTyping } from "../../lib/forms.js";
import { setView, view } from "../view.js";

/** @import {Changes} from "../view.js" */

/**
 * What was typed, such as `1/8`, stays as it is until something else changes the key, as Back does.
 * @param {HTMLInputElement | HTMLSelectElement} field
 * @param {string} key
 * @param {() => Changes | undefined} read What the field's text sets, unless it is wrong.
 * @param {(value: string) => string} [format]
 * @returns {() => void} Shows the view's value.
 */
export function bindField(field, key, read, format = String) {
  /** The value that the text stands for. @type {string | undefined} */
  let meant = "";
  onTyping(field, () => {
    const changes = read();
    meant = changes && String(changes[key] ?? "");
    if (changes) setView(changes, { gesture: key });
  });
  return () => {
    const value = view()[key] ?? "";
    if (value !== meant) field.value = value && format(value);
    meant = value;
  };
}
