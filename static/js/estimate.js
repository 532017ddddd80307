// Keeps the estimate and the address in step with the form. The server renders both the result and the messages.

import { copyText } from "./lib/clipboard.js";
import { find, h } from "./lib/dom.js";
import { path, shareUrl } from "./lib/site.js";

/** Half-typed numbers are not worth a message. */
const PAUSE_MS = 200;

const form = find("#estimate-form", HTMLFormElement);
const config = find("[name=config]", HTMLTextAreaElement);
const parameters = find("[name=parameters]", HTMLInputElement);
const result = find("#estimate", HTMLElement);
let [latest, timer] = [new AbortController(), 0];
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
  const filled = [...new FormData(form)].filter(([, value]) => value !== "");
  const values = filled.map(([key, value]) => [key, key === "config" ? shortened(String(value)) : value]);
  // With no key at all, the page would show its example.
  return path("/estimate", values.length > 0 ? Object.fromEntries(values) : { parameters: "" });
}

/** @param {Document} answer */
function show(answer) {
  result.replaceChildren(...find("#estimate", HTMLElement, answer).childNodes);
  for (const message of form.querySelectorAll(".field-error")) {
    message.textContent = answer.getElementById(message.id)?.textContent ?? "";
    message.previousElementSibling?.setAttribute("aria-invalid", String(message.textContent !== ""));
  }
}

async function update() {
  latest.abort();
  const { signal } = (latest = new AbortController());
  const address = link();
  history.replaceState(null, "", address);
  try {
    const response = await fetch(address, { signal, headers: { accept: "text/html" } });
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
  } catch {
    const message = "The server gave no estimate. Check that it is running, then change a field.";
    if (!signal.aborted) result.replaceChildren(h("p", { class: "banner error" }, message));
  }
}

form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(update, PAUSE_MS);
});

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

find("#copy-link", HTMLElement).addEventListener("click", () => copyText(shareUrl(link()), "Link copied"));

// Over a slow line, people begin to type before this script has arrived.
for (const field of form.elements) {
  const isText = field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement;
  if (isText && field.value !== field.defaultValue)
    field.dispatchEvent(new Event("input", { bubbles: true }));
}
