// The menu of a snapshot or a run: edit its labels, or delete it.

import { sendJson } from "./lib/api.js";
import { find } from "./lib/dom.js";
import { onSubmit } from "./lib/forms.js";
import { path } from "./lib/site.js";

const labelsForm = find("#labels-dialog form", HTMLFormElement);
const deleteForm = find("#delete-dialog form", HTMLFormElement);
const route = `/api/v1/snapshots/${labelsForm.dataset.upload}`;

// Until now the menu would have opened, and its items done nothing.
find("#labels-menu", HTMLDetailsElement).inert = false;

onSubmit(labelsForm, async ({ title, tags, note, unlisted }) => {
  const mayUnlist = labelsForm.elements.namedItem("unlisted") !== null;
  await sendJson("PATCH", route, {
    title,
    note,
    tags: tags?.split(","),
    unlisted: mayUnlist ? Boolean(unlisted) : undefined,
  });
  // The address bar holds the view, so nothing is lost.
  location.reload();
});

onSubmit(deleteForm, async ({ token }) => {
  await sendJson("DELETE", route, undefined, token ? { "vramscope-delete-token": token.trim() } : {});
  location.replace(path("/"));
});
