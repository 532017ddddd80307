// What every page does: the theme, menus, copy buttons, dates, and taking dropped files.

import { copyText } from "./lib/clipboard.js";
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

// The server writes dates in UTC, since it knows nobody's time zone.
for (const time of document.querySelectorAll("time")) {
  const date = new Date(time.dateTime);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  time.title = date.toLocaleString();
  time.textContent = date.toLocaleString([], {
    year,
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });
}
