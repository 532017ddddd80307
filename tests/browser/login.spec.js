// Logging out, in a browser that keeps pages for Back as people's browsers do.

import config from "../../playwright.config.js";
import { clickThrough, dropAndOpen, expect, fixture, test } from "./helpers.js";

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
