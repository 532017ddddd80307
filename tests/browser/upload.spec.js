import { dropFiles, expect, expectAccessible, fixture, test } from "./helpers.js";

test("a dropped file opens at its peak", async ({ page }) => {
  await page.goto("/");
  await dropFiles(page, fixture("resnet18.python-whole"));
  await expect(page).toHaveURL(/\/s\/\w+/);
  await expect(page).toHaveTitle(/resnet18/);
});

test("a foreign file gets a message that names the cause", async ({ page }) => {
  await page.goto("/");
  await dropFiles(page, { name: "<b>notes</b>.txt", bytes: "hello" });
  await expect(page.getByRole("alert")).toContainText("<b>notes</b>.txt: This is not a memory snapshot");
  await expectAccessible(page);
});
