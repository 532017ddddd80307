// The home page: search as you type, and choosing uploads to compare.

import { find } from "./lib/dom.js";
import { searchAsYouType } from "./lib/search.js";
import { isLocalOnly, path } from "./lib/site.js";
import { clearTicks, setTick, ticks } from "./lib/ticks.js";

const compare = find("#compare", HTMLButtonElement);
const untick = find("#untick", HTMLButtonElement);
const hint = find("#compare-hint", HTMLElement);
const results = find("#comparison", HTMLFormElement);
const MOST_TICKS = Number(compare.dataset.most);

/** Ticks on other pages of the library count too, and so do those that a search hides. */
function showTicks() {
  const ids = ticks();
  const isFull = ids.length >= MOST_TICKS;
  for (const box of results.querySelectorAll("input")) {
    box.checked = ids.includes(box.value);
    box.disabled = isFull && !box.checked;
  }
  compare.disabled = ids.length < 2;
  compare.textContent = compare.disabled ? "Compare" : `Compare ${ids.length}`;
  untick.hidden = ids.length === 0;
  const advice = ["Tick two or more to", "Tick one more to"][ids.length];
  hint.textContent = isFull ? `At most ${MOST_TICKS}` : (advice ?? "");
}

results.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement) setTick(target.value, target.checked);
  showTicks();
});

untick.addEventListener("click", () => {
  clearTicks();
  showTicks();
});

results.addEventListener("submit", (event) => {
  event.preventDefault();
  location.assign(path("/compare", new URLSearchParams(ticks().map((id) => ["s", id]))));
});

searchAsYouType(find("#search", HTMLFormElement), results, (link) => {
  history.replaceState(null, "", link);
  showTicks();
});

// Some may have been ticked before this script arrived.
for (const box of results.querySelectorAll("input")) if (box.checked) setTick(box.value, true);
showTicks();
find("#local-only", HTMLElement).hidden = !isLocalOnly();
