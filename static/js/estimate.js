// Keeps the estimate and the address in step with the form. The server renders both the result and the messages.

import { getPage, latestOnly } from "./lib/api.js";
import { copyLink } from "./lib/clipboard.js";
import { find, on } from "./lib/dom.js";
import { errorBanner, fieldsOf, onTyping, replayEarlyTyping, showFieldError } from "./lib/forms.js";
import { path } from "./lib/site.js";

const form = find("#estimate-form", HTMLFormElement);
const config = find("[name=config]", HTMLTextAreaElement);
const parameters = find("[name=parameters]", HTMLInputElement);
const result = find("#estimate", HTMLElement);
const nextSignal = latestOnly();
let isExample = location.search === "";

/**
 * A config without its lists and maps, such as thousands of labels, which no link has room for.
 * @param {string} text
 */
function shortened(text) {
  /** @type {(key: string, value: unknown) => unknown} */
  const keep = (key, value) =>
    typeof value !== "object" || ["", "text_config"].includes(key) ? value : undefined;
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

onTyping(form, update);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  update();
});

// A typed N overrides the shape's, but neither the example's nor that of the model before a pasted config should.
find("#shape", HTMLElement).addEventListener("input", ({ target }) => {
  if (target === config || isExample) parameters.value = "";
  isExample = false;
});
parameters.addEventListener("input", () => (isExample = false));

on("click", "#copy-estimate", () => copyLink(link()));
replayEarlyTyping(form);
