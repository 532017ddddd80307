import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { defineConfig } from "@playwright/test";

/** The first of these programs that is installed. */
export function onPath(...names) {
  const folders = process.env.PATH.split(delimiter);
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

export default defineConfig({
  testDir: "tests/browser",
  workers: 1,
  forbidOnly: true,
  timeout: 60_000,
  expect: { timeout: 15_000 },
  reporter: "list",
  use: {
    viewport: { width: 1366, height: 768 },
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: process.env.CHROMIUM ?? onPath("chromium", "chromium-browser", "google-chrome"),
      // A name for loopback that is no secure context, like a lab host over plain http.
      args: ["--host-resolver-rules=MAP lab.test 127.0.0.1", "--no-proxy-server", "--disable-gpu"],
    },
  },
});
