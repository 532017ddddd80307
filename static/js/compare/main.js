// The comparison page. It is complete without scripts, which add read-outs and a quicker picker.

import { copyText } from "../lib/clipboard.js";
import { on } from "../lib/dom.js";
import { shareUrl } from "../lib/site.js";
import { enlivenPicker } from "./picker.js";
import { highlightHoveredRun, showReadouts } from "./plots.js";

on("click", "#copy-link", () => copyText(shareUrl(), "Link copied"));
document.querySelectorAll(".plot").forEach(showReadouts);
highlightHoveredRun();
if (document.querySelector(".picker")) enlivenPicker();
