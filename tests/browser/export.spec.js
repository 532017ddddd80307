import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

import { expect, expectAccessible, fixture, readClipboard, test } from "./helpers.js";

const RESNET = fixture("resnet18.python-whole");

async function choose(page, name) {
  await page.locator("#export summary").click();
  const download = page.waitForEvent("download");
  await page.getByRole("link", { name }).click();
  return download;
}

async function textOf(download) {
  return readFileSync(await download.path(), "utf8");
}

test("exports follow the zoom, the search and the theme", async ({ page, server }) => {
  await page.emulateMedia({ colorScheme: "dark" });
  await page.goto(`${(await server.upload(RESNET)).url}?category=gradients`);
  await expect(page.locator("#panels table")).toBeVisible();
  await page.keyboard.press("w");
  await expect(page).toHaveURL(/from=\d+/);
  const { from, to } = Object.fromEntries(new URL(page.url()).searchParams);

  const table = await choose(page, "CSV matches in the zoom");
  expect(table.suggestedFilename()).toBe(`resnet18.python-whole.gpu0.events-${from}-${to}.csv`);
  const rows = (await textOf(table)).trim().split("\n").slice(1);
  expect(new Set(rows.map((row) => row.split(",")[4]))).toEqual(new Set(["gradients"]));

  const picture = await textOf(await choose(page, "Chart as SVG"));
  expect(picture).toContain("#1B1E23");
  expect(picture).not.toContain("Optimizer state");
});

test("the menu is accessible, blanks paths and copies the summary", async ({ page, server }) => {
  await page.goto((await server.upload(RESNET)).url);
  const paths = async (name) => (await textOf(await choose(page, name))).match(/\/[\w./-]+\.py/g);
  const isPublic = (path) => /^\/(site-packages\/.*|lib\/python3\/)?[\w.]+$/.test(path);
  expect((await paths("Snapshot with categories")).every(isPublic)).toBe(false);
  expect((await paths("Snapshot without paths")).filter((path) => !isPublic(path))).toEqual([]);

  await page.locator("#export summary").click();
  await expectAccessible(page);
  await page.getByRole("button", { name: "Copy the summary" }).click();
  await expect(page.locator("#toast")).toHaveText("Summary copied as Markdown");
  expect(await readClipboard(page)).toContain(await page.locator("h1").innerText());
});

test("the HTML page stands alone", async ({ page, server }, testInfo) => {
  await page.goto((await server.upload(RESNET)).url);
  const headline = await page.locator("h1").innerText();
  const file = testInfo.outputPath("page.html");
  await (await choose(page, "HTML page")).saveAs(file);

  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(pathToFileURL(file).href);
  await expect(page.locator("h1")).toHaveText(headline);
  await expect(page.locator("svg:visible")).toHaveCount(1);
  await expect(page.getByRole("row", { name: /^Activations/ })).toBeVisible();
  expect(requests.filter((url) => !url.startsWith("file:"))).toEqual([]);
  await expectAccessible(page);
});
