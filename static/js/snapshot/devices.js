// The links to the file's other devices keep what the view says about no one trace: its mode, tab and search.

import { ZOOM_KEYS, onViewChange, view } from "./view.js";

const TRACE_KEYS = ["device", "cursor", "mark", "block", "stream", "page", "focus", ...ZOOM_KEYS];

export function startDevices() {
  const links = [...(document.querySelector("#devices")?.querySelectorAll("a") ?? [])];
  const show = () => {
    const kept = Object.entries(view()).filter(([key]) => !TRACE_KEYS.includes(key));
    for (const link of links) {
      const device = new URLSearchParams(link.search).get("device") ?? "";
      link.search = String(new URLSearchParams({ device, ...Object(Object.fromEntries(kept)) }));
    }
  };
  onViewChange(show);
  show();
}
