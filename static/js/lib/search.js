// Search as you type, with the results of the page that the plain form would lead to.

import { getPage, latestOnly } from "./api.js";
import { showLocalDates } from "./dates.js";
import { find, h } from "./dom.js";
import { errorBanner, fieldsOf, onTyping, replayEarlyTyping } from "./forms.js";

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement} results Has the same id on that page.
 * @param {(link: string) => void} [onShown]
 */
export function searchAsYouType(form, results, onShown) {
  const nextSignal = latestOnly();
  onTyping(form, async () => {
    const signal = nextSignal();
    const link = `${form.action}?${new URLSearchParams(fieldsOf(form))}`;
    try {
      const page = await getPage(link, signal);
      results.replaceChildren(...find(`#${results.id}`, HTMLElement, page).children);
      showLocalDates(results);
      onShown?.(link);
    } catch (error) {
      if (!signal.aborted) results.replaceChildren(h("div", { class: "panel-body" }, errorBanner(error)));
    }
  });
  replayEarlyTyping(form);
}
