// The search field, its filters, and the chips that show what narrows the page just now.

import { find, h } from "../lib/dom.js";
import { formatBytes, formatCount, formatPercent } from "../lib/format.js";
import { facts } from "./facts.js";
import { plural, refill } from "./parts.js";
import { SEARCH_KEYS, onViewChange, setView, view } from "./view.js";

/** @import {State} from "./types.js" */

const MIB = 2 ** 20;
const TYPING_PAUSE_MS = 150;
const form = find("#search", HTMLFormElement);

/** @type {Record<string, (value: string) => string>} */
const CHIPS = {
  category: (keys) =>
    keys
      .split(",")
      .map((key) => facts.labels.find((label) => label.key === key)?.name ?? key)
      .join(", "),
  min_size: (bytes) => `≥ ${formatBytes(Number(bytes))}`,
  max_size: (bytes) => `≤ ${formatBytes(Number(bytes))}`,
  stream: (stream) => `Stream ${stream}`,
  layer: (key) => `Layer: ${key === "none" ? "no stack" : key.replaceAll("_", " ")}`,
  line: (key) => (key === "none" ? "No stack" : (key.split(/[\\/]/).at(-1) ?? key)),
};

/** @param {string} key */
function field(key) {
  return /** @type {HTMLInputElement | HTMLSelectElement} */ (form.elements.namedItem(key));
}

/**
 * Sizes are typed in MiB and stand in the link as bytes.
 * @param {string} key
 */
function typed(key) {
  const { value } = field(key);
  if (!key.endsWith("_size") || value === "") return value;
  return String(Math.min(Math.round(Number(value) * MIB), Number.MAX_SAFE_INTEGER));
}

function showView() {
  for (const key of SEARCH_KEYS) {
    const value = view()[key] ?? "";
    const isUnfinished = field(key) === document.activeElement && field(key).dataset.isTyping;
    if (isUnfinished || typed(key) === value) continue;
    field(key).value = key.endsWith("_size") && value !== "" ? String(Number(value) / MIB) : value;
  }
  const chips = Object.entries(CHIPS).flatMap(([key, name]) => {
    const value = view()[key];
    if (value === undefined) return [];
    const onclick = () => setView({ [key]: null, page: null });
    const attributes = { class: "chip", type: "button", "aria-label": `Remove ${name(value)}`, onclick };
    return h("button", attributes, h("span", { class: "truncate" }, name(value)), "✕");
  });
  refill(find("#chips", HTMLElement), ...chips);
}

/** @param {State} state */
export function showMatches({ matches, cursor }) {
  const element = find("#matches", HTMLElement);
  if (!matches) return element.replaceChildren();
  const { here, count_in_trace } = matches;
  const size = `${formatBytes(here.bytes)} (${formatPercent(here.bytes, cursor.bytes)})`;
  const inTrace = facts.hasHistory ? ` here, ${formatCount(count_in_trace)} in all` : "";
  element.textContent =
    count_in_trace === 0 ? "No match" : `${size} in ${plural(here.count, "block")}${inTrace}`;
}

export function focusSearch() {
  field("q").focus();
}

export function startSearch() {
  field("category").append(...facts.labels.map(({ key, name }) => h("option", { value: key }, name)));
  field("stream").append(...facts.streams.map((stream) => h("option", {}, stream)));
  for (const key of SEARCH_KEYS) {
    const input = field(key);
    let timer = 0;
    input.addEventListener("input", () => {
      clearTimeout(timer);
      input.dataset.isTyping = "true";
      timer = setTimeout(() => {
        if (input.reportValidity()) setView({ [key]: typed(key), page: null }, { gesture: key });
        delete input.dataset.isTyping;
      }, TYPING_PAUSE_MS);
    });
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  onViewChange(showView);
  showView();
}
