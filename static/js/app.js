// What every page does: the theme, menus, dialogs, copy buttons, dates, and taking files.

import { copyLink, copyText } from "./lib/clipboard.js";
import { showLocalDates } from "./lib/dates.js";
import { find, on } from "./lib/dom.js";
import { closeMenusWhenDone } from "./lib/menus.js";
import { toggleTheme } from "./lib/theme.js";
import { acceptChoices, acceptDrops } from "./upload/pick.js";
import { runToComplete, uploadFiles } from "./upload/upload.js";

on("click", "#theme-toggle", toggleTheme);
on("click", ".code-block > button", (button) => {
  copyText(button.parentElement?.querySelector("pre")?.textContent ?? "");
});
on("click", "#copy-link", () => copyLink());
on("click", "[data-opens]", (button) => find(`#${button.dataset.opens}`, HTMLDialogElement).showModal());
on("click", "[data-closes]", (button) => button.closest("dialog")?.close());
// Back can bring a page out of the browser's memory as it was before an upload, a deletion or Log out.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  if ("loggedIn" in document.documentElement.dataset) document.body.replaceChildren();
  location.reload();
});
closeMenusWhenDone();
acceptChoices(uploadFiles);
acceptDrops(uploadFiles, Boolean(runToComplete));
showLocalDates(document);
