// A run's page: brings the worst rank to the middle of the list, without moving the page.

import { find } from "./lib/dom.js";

const list = find(".ranks", HTMLElement);
list.scrollTop = find("tr[aria-current]", HTMLElement).offsetTop - list.clientHeight / 2;
