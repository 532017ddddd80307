// Forms that scripts send.

import { messageOf } from "./api.js";
import { h } from "./dom.js";

/**
 * Runs `send` in place of the form's submission, and shows a failure above its buttons.
 * @param {HTMLFormElement} form
 * @param {(fields: Record<string, string | undefined>) => Promise<unknown>} send
 */
export function onSubmit(form, send) {
  const problem = h("p", { class: "banner error", role: "alert" });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    const fields = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
    form.ariaBusy = "true";
    problem.remove();
    try {
      await send(Object.fromEntries(fields));
    } catch (error) {
      problem.textContent = messageOf(error);
      form.lastElementChild?.before(problem);
    }
    form.ariaBusy = null;
  });
}
