// Fields that show keys of the view and change them, each with room for a message.

import { h } from "../../../lib/dom.js";
import { showFieldError } from "../../../lib/forms.js";
import { bindField } from "../../parts/field.js";
import { setView, view } from "../../view.js";

/** @import {Changes} from "../../view.js" */

export class Controls {
  /** @type {(() => void)[]} */
  #syncs = [];
  /** @type {Map<string, HTMLElement>} */
  #messages = new Map();

  /** Shows the view's values, and takes away the messages. */
  sync() {
    this.#syncs.forEach((sync) => sync());
    for (const key of this.#messages.keys()) this.complain(key, "");
  }

  /**
   * @param {string} key
   * @param {string} text
   * @returns {boolean} Whether one of these controls has the key.
   */
  complain(key, text) {
    const message = this.#messages.get(key);
    if (message) showFieldError(message, text);
    return message !== undefined;
  }

  /**
   * @param {string} label
   * @param {string} key
   * @param {string} placeholder
   * @param {(text: string) => Changes | string} [read] The keys that a text sets, or what is wrong with it.
   * @param {(value: string) => string} [format] The text for a value of the key.
   */
  text(label, key, placeholder, read = (text) => ({ [key]: text }), format = String) {
    const input = h("input", { class: "input", placeholder, autocomplete: "off" });
    const readOrComplain = () => {
      const changes = read(input.value.trim());
      const isWrong = typeof changes === "string";
      this.complain(key, isWrong ? changes : "");
      return isWrong ? undefined : changes;
    };
    this.#syncs.push(bindField(input, key, readOrComplain, format));
    return this.#field(label, key, input);
  }

  /**
   * @param {string} label
   * @param {string} key
   * @param {string} placeholder
   * @param {string[]} values Are offered while typing.
   */
  suggest(label, key, placeholder, values) {
    const field = this.text(label, key, placeholder);
    const options = values.map((value) => h("option", { value }));
    field.querySelector("input")?.setAttribute("list", `${key}-values`);
    field.append(h("datalist", { id: `${key}-values` }, options));
    return field;
  }

  /**
   * @param {string} label
   * @param {string} key
   * @param {string} [placeholder] Without one, it may not be left empty.
   */
  count(label, key, placeholder = "") {
    const isValid = (/** @type {string} */ text) =>
      /^\d{1,9}$/.test(text) || (text === "" && placeholder !== "");
    return this.text(label, key, placeholder, (text) =>
      isValid(text) ? { [key]: text } : "Give a whole number.",
    );
  }

  /**
   * @param {string} label
   * @param {string} key
   * @param {Record<string, string>} names By value; the empty one is the default.
   * @param {{read?: () => string, write?: (value: string) => Changes}} [mapping] For several keys.
   */
  select(label, key, names, { read = () => view()[key] ?? "", write = (value) => ({ [key]: value }) } = {}) {
    const options = Object.entries(names).map(([value, name]) => h("option", { value }, name));
    // An object lists keys that are numbers first.
    options.sort((a, b) => Number(b.value === "") - Number(a.value === ""));
    const select = h("select", { class: "input" }, options);
    select.addEventListener("change", () => setView(write(select.value)));
    this.#syncs.push(() => (select.value = read()));
    return this.#field(label, key, select);
  }

  /**
   * @param {string} label
   * @param {string} key
   */
  check(label, key) {
    const box = h("input", { type: "checkbox" });
    box.addEventListener("change", () => setView({ [key]: box.checked ? "true" : null }));
    this.#syncs.push(() => (box.checked = view()[key] === "true"));
    return h("label", { class: "check" }, box, label);
  }

  /**
   * Controls that fold away. They unfold when a link or a plan sets one of their keys.
   * @param {string} title
   * @param {string[]} keys
   * @param {(HTMLElement | HTMLElement[])[]} fields
   */
  group(title, keys, fields) {
    const mark = h("span", { class: "badge" }, "changed");
    const group = h(
      "details",
      {},
      h("summary", {}, h("span", {}, title), mark),
      h("div", { class: "fields" }, fields.flat()),
    );
    /** @type {string[]} */
    let wereSet = [];
    this.#syncs.push(() => {
      const set = keys.filter((key) => key in view());
      if (set.some((key) => !wereSet.includes(key))) group.open = true;
      mark.hidden = set.length === 0;
      wereSet = set;
    });
    return group;
  }

  /**
   * @param {() => boolean} isShown
   * @param {HTMLElement} element
   */
  onlyIf(isShown, element) {
    this.#syncs.push(() => (element.hidden = !isShown()));
    return element;
  }

  /**
   * @param {string} label
   * @param {string} key
   * @param {HTMLElement} control
   */
  #field(label, key, control) {
    const message = h("span", { id: `${key}-error`, class: "field-error" });
    control.id = `${key}-control`;
    control.setAttribute("aria-describedby", message.id);
    this.#messages.set(key, message);
    return h("div", { class: "field" }, h("label", { for: control.id }, label), control, message);
  }
}
