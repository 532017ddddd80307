// The picker: search as you type, and a file that joins the comparison once it is uploaded.

import { showLocalDates } from "../lib/dates.js";
import { find, on } from "../lib/dom.js";
import { uploadFiles } from "../upload/dialog.js";

const TYPING_PAUSE_MS = 150;

export function enlivenPicker() {
  const file = find("#picker-file", HTMLInputElement);
  on("click", "#choose-file", () => file.click());
  file.addEventListener("change", () => {
    uploadFiles([...(file.files ?? [])].map((file) => ({ name: file.name, file })));
    file.value = "";
  });

  const search = find("#picker-search", HTMLFormElement);
  let searching = new AbortController();
  search.addEventListener("input", () => {
    searching.abort();
    searching = new AbortController();
    const { signal } = searching;
    setTimeout(
      () => showMatches(search, signal).catch(() => signal.aborted || search.submit()),
      TYPING_PAUSE_MS,
    );
  });
}

/**
 * @param {HTMLFormElement} search
 * @param {AbortSignal} signal
 */
async function showMatches(search, signal) {
  const fields = [...new FormData(search)].map(([name, value]) => [name, String(value)]);
  const response = await fetch(`${search.action}?${new URLSearchParams(fields)}`, { signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const candidates = find("#candidates", HTMLElement);
  candidates.replaceChildren(...find("#candidates", HTMLElement, page).children);
  showLocalDates(candidates);
}
