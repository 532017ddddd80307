// The search field, its filters, and the chips that show what narrows the page just now.

import { find, h, refill } from "../lib/dom.js";
import { KIB, formatBytes, formatCount, formatShare, plural } from "../lib/format.js";
import { replayEarlyTyping } from "../lib/forms.js";
import { facts, labelOf } from "./facts.js";
import { bindField } from "./parts/field.js";
import { SEARCH_KEYS, onViewChange, setView, view } from "./view.js";

/** @import {Breakdown} from "../types.js" */

const MIB = KIB ** 2;
const form = find("#search", HTMLFormElement);

/** @type {Record<string, (value: string) => string>} */
const CHIPS = {
  category: (keys) => keys.replace(/[^,]+/g, (key) => labelOf(key)?.name ?? key).replaceAll(",", ", "),
  min_size: (bytes) => `≥ ${formatBytes(Number(bytes))}`,
  max_size: (bytes) => `≤ ${formatBytes(Number(bytes))}`,
  stream: (stream) => `Stream ${stream}`,
  module: (key) =>
    key === "none" ? "No known module" : key.replace(/\.$/, " (itself)").replaceAll(/(?<=\d)-(?=\d)/g, "–"),
  annotation: (key) => `Annotation: ${key}`,
  metadata: (key) => `Metadata: ${key}`,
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
function bind(key) {
  const [input, isSize] = [field(key), key.endsWith("_size")];
  const typedBytes = () => Math.min(Math.round(Number(input.value) * MIB), Number.MAX_SAFE_INTEGER);
  const read = () => {
    if (!input.reportValidity()) return undefined;
    return { [key]: isSize && input.value !== "" ? typedBytes() : input.value, page: null };
  };
  return bindField(input, key, read, (value) => (isSize ? String(Number(value) / MIB) : value));
}

function showChips() {
  const chips = Object.entries(CHIPS).flatMap(([key, name]) => {
    const value = view()[key];
    if (value === undefined) return [];
    const onclick = () => setView({ [key]: null, page: null });
    const attributes = { class: "chip", type: "button", "aria-label": `Remove ${name(value)}`, onclick };
    return h("button", attributes, h("span", { class: "truncate" }, name(value)), "✕");
  });
  refill(find("#chips", HTMLElement), ...chips);
}

/** @param {Breakdown} state */
export function showMatches({ matches, cursor }) {
  const element = find("#matches", HTMLElement);
  if (!matches) return element.replaceChildren();
  const { here, count_in_trace } = matches;
  const size = formatShare(here.bytes, cursor.bytes);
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
  const showFields = SEARCH_KEYS.map(bind);
  form.addEventListener("submit", (event) => event.preventDefault());
  replayEarlyTyping(form);
  for (const show of [...showFields, showChips]) {
    onViewChange(show);
    show();
  }
}
