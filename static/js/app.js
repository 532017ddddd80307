// What every page does: the theme, menus, copy buttons, dates, and taking dropped files.

import { copyText } from "./lib/clipboard.js";
import { showLocalDates } from "./lib/dates.js";
import { on } from "./lib/dom.js";
import { closeMenusWhenDone } from "./lib/menus.js";
import { toggleTheme } from "./lib/theme.js";
import { uploadFiles } from "./upload/dialog.js";
import { acceptDrops } from "./upload/drop.js";

on("click", "#theme-toggle", toggleTheme);
on("click", ".code-block > button", (button) => {
  copyText(button.parentElement?.querySelector("pre")?.textContent ?? "");
});
closeMenusWhenDone();
acceptDrops(uploadFiles);
showLocalDates(document);
