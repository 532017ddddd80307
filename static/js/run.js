// A run's page.

import { copyText } from "./lib/clipboard.js";
import { find, on } from "./lib/dom.js";
import { shareUrl } from "./lib/site.js";

on("click", "#copy-link", () => copyText(shareUrl(), "Link copied"));

// Brings the worst rank to the middle of the list, without moving the page.
const list = find(".ranks", HTMLElement);
list.scrollTop = find("tr[aria-current]", HTMLElement).offsetTop - list.clientHeight / 2;
