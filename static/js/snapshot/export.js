// Keeps the Export menu's links in step with the view and the theme, and says how much each will hold.

import { ApiError, messageOf } from "../lib/api.js";
import { copyText } from "../lib/clipboard.js";
import { find } from "../lib/dom.js";
import { currentTheme, onThemeChange } from "../lib/theme.js";
import { toast } from "../lib/toast.js";
import { facts } from "./facts.js";
import { SEARCH_KEYS, onViewChange, view } from "./view.js";

const RANGE_KEYS = ["from", "to", "from_us", "to_us"];
const menu = find("#export", HTMLDetailsElement);
const links = [...menu.querySelectorAll("a")].filter(({ pathname }) => !pathname.endsWith("/original"));

/** @param {string | undefined} scope */
function describe(scope) {
  const isZoomed = RANGE_KEYS.some((key) => key in view());
  if (scope === "events") return isZoomed ? "zoomed range" : "whole trace";
  const isSearching = SEARCH_KEYS.some((key) => key in view());
  if (isSearching) return isZoomed ? "matches in the zoom" : "matching allocations";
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
  const response = await fetch(find("a[href*='/export/markdown']", HTMLAnchorElement, menu).href).catch(
    () => {
      throw new ApiError(0);
    },
  );
  if (!response.ok) throw new ApiError(response.status, await response.json().catch(() => null));
  copyText(await response.text(), "Summary copied as Markdown");
}

find("#copy-summary", HTMLElement).onclick = () => copySummary().catch((error) => toast(messageOf(error)));
onViewChange(showView);
onThemeChange(showView);
showView();
