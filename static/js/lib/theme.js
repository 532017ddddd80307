// Light or dark: the system's choice, unless the user made another. The server reads it from a cookie.

import { path } from "./site.js";

const YEAR_SECONDS = 365 * 24 * 60 * 60;
const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();

function systemTheme() {
  return systemIsDark.matches ? "dark" : "light";
}

export function currentTheme() {
  return root.dataset.theme ?? systemTheme();
}

/** Going back to the system's theme means following the system again. */
export function toggleTheme() {
  const theme = currentTheme() === "dark" ? "light" : "dark";
  const followsSystem = theme === systemTheme();
  if (followsSystem) delete root.dataset.theme;
  else root.dataset.theme = theme;
  const maxAge = followsSystem ? 0 : YEAR_SECONDS;
  document.cookie = `vramscope_theme=${theme}; Path=${path("/")}; Max-Age=${maxAge}; SameSite=Lax`;
  changes.dispatchEvent(new Event("change"));
}

/** @param {() => void} listener For what is drawn on a canvas. */
export function onThemeChange(listener) {
  changes.addEventListener("change", listener);
  systemIsDark.addEventListener("change", listener);
}

/**
 * A token as a colour that a canvas takes. Its own value is a `light-dark()` pair.
 * @param {string} token Such as `--muted` or `--category-parameters`.
 */
export function themeColor(token) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(${token})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}
