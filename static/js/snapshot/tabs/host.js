// The row of tabs, and the panel of the chosen one.

import { find, h } from "../../lib/dom.js";
import { facts } from "../facts.js";
import { follow } from "../follow.js";
import { empty } from "../parts/toolbar.js";
import { SELECTION_KEYS, hasAny, onViewChange, setView, view } from "../view.js";
import { TABS } from "./index.js";

/** @import {Update} from "../follow.js" */
/** @import {Tab} from "./tab.js" */

const explorer = find(".explorer", HTMLElement);
const list = find("#tabs", HTMLElement);
const panels = find("#panels", HTMLElement);
/** @type {Map<Tab, Update>} */
const updates = new Map();

/** By default the first that the file has something for. */
function currentTab() {
  const chosen = TABS.find(({ key, otherKey = key }) => [key, otherKey].includes(view().tab ?? ""));
  return chosen ?? TABS.find((tab) => !tab.unavailable?.(facts)) ?? TABS[0];
}

/** Whether a block that is clicked in the chart has a place beside the tab. */
export function showsBlocks() {
  return currentTab().detail !== "never";
}

/** @param {number} index */
export function showTab(index) {
  if (TABS[index] && TABS[index] !== currentTab()) setView({ tab: TABS[index].key, page: null });
}

/** @param {Tab} tab */
function mount(tab) {
  const panel = find(`#panel-${tab.key}`, HTMLElement);
  const reason = tab.unavailable?.(facts);
  if (reason) return async () => panel.replaceChildren(empty(reason));
  return tab.mount(panel);
}

function showChoice() {
  const current = currentTab();
  const isNew = find(`#panel-${current.key}`, HTMLElement).hidden;
  for (const tab of TABS) {
    const button = find(`#tab-${tab.key}`, HTMLElement);
    button.ariaSelected = String(tab === current);
    button.tabIndex = tab === current ? 0 : -1;
    find(`#panel-${tab.key}`, HTMLElement).hidden = tab !== current;
  }
  const { offsetLeft, offsetWidth } = find(`#tab-${current.key}`, HTMLElement);
  list.scrollLeft = offsetLeft - (list.clientWidth - offsetWidth) / 2;
  find("#detail", HTMLElement).hidden = currentTab().detail !== undefined && !hasAny(SELECTION_KEYS);
  find("#detail", HTMLElement).classList.toggle("selected", hasAny(SELECTION_KEYS));
  const isTall = explorer.classList.toggle("tall", Boolean(current.isTall && !current.unavailable?.(facts)));
  if (isNew && isTall) explorer.scrollIntoView();
}

/** @param {KeyboardEvent} event */
function moveBetweenTabs(event) {
  const index = TABS.indexOf(currentTab());
  const target = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  showTab((target + TABS.length) % TABS.length);
  find(`#tab-${currentTab().key}`, HTMLElement).focus();
}

export function startTabs() {
  TABS.forEach(({ key, title }, index) => {
    const [id, panel] = [`tab-${key}`, `panel-${key}`];
    // After a click the arrow keys should move the cursor. They move between tabs for those who came by keyboard.
    const onclick = (/** @type {MouseEvent} */ { detail }) => {
      showTab(index);
      if (detail > 0) find(`#${panel}`, HTMLElement).focus({ preventScroll: true });
    };
    list.append(h("button", { id, role: "tab", "aria-controls": panel, onclick }, title));
    const attributes = {
      id: panel,
      class: "tab-panel",
      role: "tabpanel",
      tabindex: 0,
      hidden: true,
      "aria-labelledby": id,
    };
    panels.append(h("div", attributes));
  });
  list.addEventListener("keydown", moveBetweenTabs);
  onViewChange(showChoice);
  showChoice();
  /** @type {Update} */
  const updateCurrent = (view, signal) => {
    const tab = currentTab();
    const update = updates.get(tab) ?? mount(tab);
    updates.set(tab, update);
    return update(view, signal);
  };
  follow(() => ["tab", ...currentTab().keys], updateCurrent, panels);
}
