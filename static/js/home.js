// The home page: search as you type, and choosing uploads to compare.

import { find } from "./lib/dom.js";
import { searchAsYouType } from "./lib/search.js";
import { isLocalOnly, path } from "./lib/site.js";

const compare = find("#compare", HTMLButtonElement);
const results = find("#comparison", HTMLFormElement);
/** The ticked ids, the baseline first. They outlast a search that hides their rows. @type {Set<string>} */
const chosen = new Set();

function readTicks() {
  for (const box of results.querySelectorAll("input")) {
    if (box.checked) chosen.add(box.value);
    else chosen.delete(box.value);
  }
  compare.disabled = chosen.size < 2;
  document.querySelector("#compare-hint")?.toggleAttribute("hidden", !compare.disabled);
  compare.textContent = chosen.size < 2 ? "Compare" : `Compare ${chosen.size}`;
}

results.addEventListener("change", readTicks);
addEventListener("pageshow", readTicks);

results.addEventListener("submit", (event) => {
  event.preventDefault();
  location.assign(path("/compare", new URLSearchParams([...chosen].map((id) => ["s", id]))));
});

searchAsYouType(find("#search", HTMLFormElement), results, (link) => {
  history.replaceState(null, "", link);
  for (const box of results.querySelectorAll("input")) box.checked = chosen.has(box.value);
});

find("#local-only", HTMLElement).hidden = !isLocalOnly();
