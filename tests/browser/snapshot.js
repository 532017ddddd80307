// What the tests of the snapshot page share.

import { writeFileSync } from "node:fs";

import { expect, readClipboard, test } from "./helpers.js";

/** Writes a snapshot without a history, with one block of the given size on each GPU. */
export function stateFile(sizes) {
  const segments = sizes.map((requested_size, device) => {
    const blocks = [{ address: 4096, size: 512, requested_size, state: "active_allocated", frames: [] }];
    return { device, address: 4096, total_size: 512, stream: 0, segment_type: "small", blocks };
  });
  const file = test.info().outputPath("state.json");
  writeFileSync(file, JSON.stringify({ segments, device_traces: [] }));
  return file;
}

/** Waits until no part of the page has a request out, and the canvas has had a frame to paint. */
export async function settled(page) {
  await expect(page.locator("#tabs [role=tab]").first()).toBeVisible();
  await expect(page.locator("[aria-busy=true]")).toHaveCount(0);
  await page.evaluate(
    () => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))),
  );
}

export async function open(page, server, file, query = "") {
  const { id } = await server.upload(file);
  await page.goto(`${server.url}/s/${id}${query}`);
  await settled(page);
  return id;
}

/** A key of the view, once the address has it. */
export async function keyOf(page, key) {
  await expect(page).toHaveURL(new RegExp(`[?&]${key}=`));
  return new URL(page.url()).searchParams.get(key);
}

/** The first and last event in view, once the address has them. */
export async function windowOf(page) {
  return [Number(await keyOf(page, "from")), Number(await keyOf(page, "to"))];
}

/** A point of the plot, as shares of the chart's width and height. */
export async function chartPoint(page, across, down) {
  const { x, y, width, height } = await page.locator("#chart").boundingBox();
  return [x + across * width, y + down * height];
}

export async function drag(page, from, to) {
  await page.mouse.move(...from);
  await page.mouse.down();
  await page.mouse.move(...to, { steps: 4 });
  await page.mouse.up();
}

export function pixels(page, canvas = "#plot") {
  return page.locator(canvas).evaluate((element) => element.toDataURL());
}

/** The rows of a table: each one's first cell, and the exact figures of the others. */
export function figures(table) {
  return table.locator("tbody tr").evaluateAll((rows) =>
    rows.map((row) => ({
      name: row.querySelector("th :is(.mono, .truncate, .muted)")?.textContent ?? row.cells[0].textContent,
      bytes: [...row.querySelectorAll("[data-bytes]")].map((cell) => Number(cell.dataset.bytes)),
    })),
  );
}

/** Copies the link, opens it as a teammate would, and expects the same picture and the same words. */
export async function expectLinkRestores(page, browser, meanwhile = async () => {}) {
  await page.getByRole("button", { name: "Copy link" }).click();
  await settled(page);
  const link = await readClipboard(page);
  await meanwhile();
  const context = await browser.newContext({ viewport: page.viewportSize() });
  const other = await context.newPage();
  await other.goto(link);
  await settled(other);
  for (const part of ["#breakdown", ".explorer"]) {
    expect(await other.locator(part).innerText()).toBe(await page.locator(part).innerText());
  }
  for (const canvas of ["#plot", "#marks"]) {
    expect((await pixels(other, canvas)) === (await pixels(page, canvas)), `the same ${canvas}`).toBe(true);
  }
  await context.close();
  return link;
}
