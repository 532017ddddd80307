// Keeps the Export menu's links in step with the view and the theme, and says how much each will hold.

import { getText, messageOf } from "../lib/api.js";
import { copyText } from "../lib/clipboard.js";
import { find, on } from "../lib/dom.js";
import { currentTheme, onThemeChange } from "../lib/theme.js";
import { toast } from "../lib/toast.js";
import { facts } from "./facts.js";
import { ACROSS_KEYS, SEARCH_KEYS, hasAny, onViewChange, view } from "./view.js";

const menu = find("#export", HTMLDetailsElement);
const links = [...menu.querySelectorAll("a")].filter(({ pathname }) => !pathname.endsWith("/original"));

/** @param {string | undefined} scope */
function describe(scope) {
  const isZoomed = hasAny(ACROSS_KEYS);
  if (scope === "events") return isZoomed ? "zoomed range" : "whole trace";
  if (hasAny(SEARCH_KEYS)) return isZoomed ? "matches in the zoom" : "matching allocations";
  return isZoomed ? "allocations in the zoom" : "all allocations";
}

function showView() {
  for (const link of links) {
    const query = new URLSearchParams({ device: String(facts.device), ...view() });
    if (/\/(png|svg)$/.test(link.pathname)) query.set("theme", currentTheme());
    if ("blankPaths" in link.dataset) query.set("blank_paths", "true");
    link.search = String(query);
  }
  for (const note of menu.querySelectorAll("span")) {
    if (note.dataset.scope) note.textContent = describe(note.dataset.scope);
  }
}

async function copySummary() {
  const { href } = find("a[href*='/export/markdown']", HTMLAnchorElement, menu);
  copyText(await getText(href), "Summary copied as Markdown");
}

export function startExport() {
  on("click", "#copy-summary", () => copySummary().catch((error) => toast(messageOf(error))));
  onViewChange(showView);
  onThemeChange(showView);
  showView();
}
