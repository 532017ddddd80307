// The home page: the file picker, search as you type, and choosing uploads to compare.

import { showLocalDates } from "./lib/dates.js";
import { find, on } from "./lib/dom.js";
import { uploadFiles } from "./upload/dialog.js";

const TYPING_PAUSE_MS = 150;

const picker = find("#upload-files", HTMLInputElement);
const search = find("#search", HTMLFormElement);
const compare = find("#compare", HTMLButtonElement);
const results = find("#comparison", HTMLFormElement);
let searching = new AbortController();

on("click", "#choose-files", () => picker.click());
picker.addEventListener("change", () => {
  uploadFiles([...(picker.files ?? [])].map((file) => ({ name: file.name, file })));
  picker.value = "";
});

function countChosen() {
  compare.disabled = results.querySelectorAll("input:checked").length < 2;
}

results.addEventListener("change", countChosen);
addEventListener("pageshow", countChosen);

/**
 * Takes the results from the page that the plain form would lead to.
 * @param {AbortSignal} signal
 */
async function showResults(signal) {
  const fields = [...new FormData(search)].map(([name, value]) => [name, String(value)]);
  const link = `${search.action}?${new URLSearchParams(fields)}`;
  const response = await fetch(link, { signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  results.replaceChildren(...find("#comparison", HTMLFormElement, page).children);
  history.replaceState(null, "", link);
  showLocalDates(results);
  countChosen();
}

function searchSoon() {
  searching.abort();
  searching = new AbortController();
  const { signal } = searching;
  // On a failure the plain form gets the server's own page about it.
  setTimeout(() => showResults(signal).catch(() => signal.aborted || search.submit()), TYPING_PAUSE_MS);
}

search.addEventListener("input", searchSoon);
// People start typing before this script has arrived.
const words = find("input[type=search]", HTMLInputElement, search);
if (words.value !== words.defaultValue) searchSoon();
