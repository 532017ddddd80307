// What all browser tests share. Import `test` and `expect` from here.

import { readFileSync } from "node:fs";
import { basename } from "node:path";

import AxeBuilder from "@axe-core/playwright";
import { test as base, expect } from "@playwright/test";

import { Server } from "./server.js";

export { expect };

export const test = base.extend({
  /** One server for the whole run. `page.goto("/")` goes to it. */
  server: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads the pattern to find dependencies.
    async ({}, use) => {
      const server = await new Server().start();
      await use(server);
      await server.dispose();
    },
    { scope: "worker" },
  ],

  baseURL: ({ server }, use) => use(server.url),

  /** Starts a server with other options and an empty library, for one test. */
  // eslint-disable-next-line no-empty-pattern
  async startServer({}, use) {
    const servers = [];
    await use((...options) => {
      servers.push(new Server(options));
      return servers.at(-1).start();
    });
    await Promise.all(servers.map((server) => server.dispose()));
  },

  /** Fails a test whose page throws or logs an error. A failed request is the test's own business. */
  async page({ page }, use) {
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => {
      const isFailedRequest = message.text().startsWith("Failed to load resource");
      if (message.type() === "error" && !isFailedRequest) errors.push(message.text());
    });
    await use(page);
    expect(errors).toEqual([]);
  },
});

/** The path of a labelled snapshot, such as `resnet18.python-whole`. */
export function fixture(name) {
  return `fixtures/labelled/${name}.pickle.gz`;
}

/** The path of a recording from a GPU, such as `oom-full.all-whole`. */
export function cudaFixture(name) {
  return `fixtures/cuda/${name}.pickle.gz`;
}

/** Waits for the page that an action leads to, with its scripts, without which its controls do nothing. */
export async function leadsOn(page, action) {
  await Promise.all([page.waitForEvent("load"), action()]);
}

/** Clicks a link or button that leads to another page. */
export function clickThrough(locator) {
  return leadsOn(locator.page(), () => locator.click());
}

/** Drops a file and waits for its page. */
export function dropAndOpen(page, file) {
  return leadsOn(page, () => dropFiles(page, file));
}

/** Drops files on the page. Each is a path, or `{ name, bytes }`. */
export async function dropFiles(page, ...files) {
  const encoded = files
    .map((file) => (typeof file === "string" ? { name: basename(file), bytes: readFileSync(file) } : file))
    .map(({ name, bytes }) => ({ name, base64: Buffer.from(bytes).toString("base64") }));
  const dataTransfer = await page.evaluateHandle((encoded) => {
    const transfer = new DataTransfer();
    for (const { name, base64 } of encoded) {
      transfer.items.add(new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], name));
    }
    return transfer;
  }, encoded);
  for (const type of ["dragenter", "dragover", "drop"])
    await page.dispatchEvent("body", type, { dataTransfer });
}

/** What is on the clipboard. It pastes into a blank page, which needs no secure context. */
export async function readClipboard(page) {
  const blank = await page.context().newPage();
  await blank.setContent("<textarea></textarea>");
  await blank.press("textarea", "ControlOrMeta+v");
  const text = await blank.inputValue("textarea");
  await blank.close();
  return text;
}

/** Runs axe on the page as it stands, in both themes. */
export async function expectAccessible(page) {
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await new AxeBuilder({ page }).analyze();
    const found = violations.flatMap(({ id, nodes }) => nodes.map(({ target }) => `${id} at ${target}`));
    expect(found, `axe in the ${colorScheme} theme`).toEqual([]);
  }
}
