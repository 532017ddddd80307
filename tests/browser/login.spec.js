// Logins that end, and Back, in a browser that keeps pages for Back as people's browsers do.

import config from "../../playwright.config.js";
import { clickThrough, dropAndOpen, expect, fixture, leadsOn, test } from "./helpers.js";
import { settled } from "./snapshot.js";

test.use({
  launchOptions: { ...config.use.launchOptions, ignoreDefaultArgs: ["--disable-back-forward-cache"] },
});

test("after Log out, neither Back nor the old cookie shows a snapshot", async ({
  page,
  context,
  startServer,
}) => {
  const server = await startServer("--token", "open-sesame");
  await page.goto(server.url);
  await page.getByLabel("Token").fill("open-sesame");
  await clickThrough(page.getByRole("button", { name: "Log in" }));
  await dropAndOpen(page, fixture("resnet18.python-whole"));
  const [link, cookies] = [page.url(), await context.cookies()];
  await clickThrough(page.getByRole("link", { name: "vramscope" }));
  await clickThrough(page.getByRole("button", { name: "Log out" }));

  const entries = await page.evaluate(() => navigation.entries().map(({ url }) => url));
  await page.evaluate((steps) => history.go(steps), entries.indexOf(link) + 1 - entries.length);
  await expect(page).toHaveURL(link);
  await expect(page).toHaveTitle(/^Log in/);

  await context.addCookies(cookies);
  await page.goto(link);
  await expect(page).toHaveTitle(/^Log in/);
});

test("a page whose login has ended says how to go on, and the login leads back to its view", async ({
  page,
  context,
  startServer,
}) => {
  const server = await startServer("--token", "open-sesame");
  const logIn = async () => {
    await page.getByLabel("Token").fill("open-sesame");
    await clickThrough(page.getByRole("button", { name: "Log in" }));
    await settled(page);
  };
  const { url } = await server.upload(
    fixture("resnet18.python-whole"),
    {},
    { authorization: "Bearer open-sesame" },
  );
  await page.goto(url);
  await logIn();
  await context.clearCookies();
  await page.getByRole("tab", { name: "Steps" }).click();
  await expect(page.locator("#problem")).toContainText("Your login has ended. Reload the page");
  await page.reload();
  await logIn();
  await expect(page.getByRole("tab", { name: "Steps" })).toHaveAttribute("aria-selected", "true");
});

test("Back shows the library as it is after an upload and after a deletion", async ({
  page,
  startServer,
}) => {
  const server = await startServer();
  const rows = page.locator(".library tbody tr");
  const back = () => leadsOn(page, () => page.evaluate(() => history.back()));
  await page.goto(server.url);
  await dropAndOpen(page, fixture("resnet18.python-whole"));
  await back();
  await expect(rows).toHaveCount(1);

  await rows.getByRole("checkbox").check();
  await clickThrough(rows.getByRole("link"));
  await page.getByLabel("More", { exact: true }).click();
  await page.getByRole("button", { name: "Delete…" }).click();
  await clickThrough(page.getByRole("button", { name: "Delete", exact: true }));
  await back();
  await expect(page.getByText("Nothing here yet")).toBeVisible();
  await expect(page.getByRole("button", { name: "Untick all" })).toBeHidden();
});
