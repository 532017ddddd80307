// Keeps the estimate and the address in step with the form. The server renders both the result and the messages.

import { getPage, latestOnly } from "./lib/api.js";
import { copyLink } from "./lib/clipboard.js";
import { find, on } from "./lib/dom.js";
import { errorBanner, fieldsOf, onTyping, replayEarlyTyping, showFieldError } from "./lib/forms.js";
import { path } from "./lib/site.js";

/** The longest list that the server reads, a kind for each layer, is shorter than this. */
const MAX_LIST_CHARACTERS = 4000;
const LABEL_KEYS = ["id2label", "label2id"];

const form = find("#estimate-form", HTMLFormElement);
const model = find("#model", HTMLFieldSetElement);
const config = find("[name=config]", HTMLTextAreaElement);
const parameters = find("[name=parameters]", HTMLInputElement);
const result = find("#estimate", HTMLElement);
const nextSignal = latestOnly();
let isExample = location.search === "";

/**
 * A config without its labels and its longest lists, which no link has room for.
 * @param {string} text
 */
function shortened(text) {
  /** @type {(key: string, value: unknown) => unknown} */
  const keep = (key, value) => {
    const isLongList = Array.isArray(value) && JSON.stringify(value).length > MAX_LIST_CHARACTERS;
    return isLongList || LABEL_KEYS.includes(key) ? undefined : value;
  };
  try {
    return JSON.stringify(JSON.parse(text), keep);
  } catch {
    return text;
  }
}

function link() {
  const filled = fieldsOf(form).filter(([, value]) => value !== "");
  const values = filled.map(([key, value]) => [key, key === "config" ? shortened(value) : value]);
  // With no key at all, the page would show its example.
  return path("/estimate", values.length > 0 ? Object.fromEntries(values) : { parameters: "" });
}

/** @param {Document} answer */
function show(answer) {
  result.replaceChildren(...find("#estimate", HTMLElement, answer).childNodes);
  for (const message of form.querySelectorAll(".field-error")) {
    showFieldError(message, answer.getElementById(message.id)?.textContent ?? "");
  }
  showImplied(answer);
}

/**
 * Empty fields show what they stand for, such as the sizes that were read from the config.
 * @param {Document} answer
 */
function showImplied(answer) {
  find("#reading", HTMLElement).textContent = find("#reading", HTMLElement, answer).textContent;
  for (const input of form.querySelectorAll("input")) {
    const rendered = find(`input[name=${input.name}]`, HTMLInputElement, answer);
    input.placeholder = rendered.placeholder;
    input.toggleAttribute("data-implied", rendered.hasAttribute("data-implied"));
  }
  for (const select of form.querySelectorAll("select")) {
    const first = `[name=${select.name}] option`;
    find(first, HTMLOptionElement).text = find(first, HTMLOptionElement, answer).text;
  }
}

async function update() {
  const [signal, address] = [nextSignal(), link()];
  history.replaceState(null, "", address);
  try {
    show(await getPage(address, signal));
  } catch (error) {
    if (!signal.aborted) result.replaceChildren(errorBanner(error));
  }
}

function forgetLastModel() {
  for (const field of model.elements) {
    if (field instanceof HTMLInputElement || field instanceof HTMLSelectElement) field.value = "";
  }
}

onTyping(form, update);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  update();
});

// A typed size overrides the config's, but neither the example's N nor what was typed for the last model should.
model.addEventListener("input", ({ target }) => {
  if (target === config) forgetLastModel();
  else if (
    isExample &&
    target instanceof HTMLInputElement &&
    !["parameters", "activations"].includes(target.name)
  )
    parameters.value = "";
  else if (target !== parameters) return;
  isExample = false;
});

on("click", "#copy-estimate", () => copyLink(link()));
replayEarlyTyping(form);
