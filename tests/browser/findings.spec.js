import { cudaFixture, dropAndOpen, expect, expectAccessible, fixture, test } from "./helpers.js";
import { open } from "./snapshot.js";

test("a run that ran out of memory opens on the verdict", async ({ page }) => {
  await page.goto("/");
  await dropAndOpen(page, cudaFixture("oom-fragmented.all-whole"));
  const oom = page.locator(".finding").first();
  await expect(oom).toContainText("memory was fragmented");
  await expect(oom.locator(".account")).toContainText("Gaps 1.33 GiB");
  await expect(oom.getByText("PYTORCH_CUDA_ALLOC_CONF").first()).toBeVisible();
  await expect(page).not.toHaveURL(/peak/);
  await expectAccessible(page);
});

test("a plan opens as its scenario, which fits", async ({ page, server }) => {
  const { id } = await server.upload(cudaFixture("oom-full.all-whole"));
  await page.goto(`/s/${id}`);
  await page.locator(".finding .plan").getByRole("link", { name: "Checkpointing" }).click();
  await expect(page).toHaveURL(/checkpoint=true/);
  await expect(page.locator(".what-if .banner")).toContainText("It fits");
  await page.locator(".scenario").getByRole("button", { name: "Reset" }).click();
  await expect(page.locator(".what-if .plan > li").first()).toContainText("use_reentrant=False");
  await expectAccessible(page);
});

test("a leak opens on its evidence, and counts the steps left", async ({ page, server }) => {
  const { id } = await server.upload(fixture("resnet18-leak.python-whole"));
  const [device] = (await (await page.request.get(`/api/v1/snapshots/${id}`)).json()).devices;
  const { event, bytes } = device.findings.find(({ kind }) => kind === "leak");
  await page.goto(`/s/${id}`);
  const leak = page.locator('.finding[data-kind="leak"]');
  await leak.getByRole("link", { name: "Show it in the chart" }).click();
  await expect(page).toHaveURL(new RegExp(`cursor=${event}(&|$)`));
  await expect(page.locator("#matches")).toContainText("blocks here");
  await expect(leak.getByRole("spinbutton")).toHaveValue("");
  await expect(page.locator(".more-findings > summary")).toHaveText(/\d notes?/);
  await leak.getByRole("spinbutton").fill("1");
  await expect(leak.locator("output")).toHaveText(String(Math.floor((2 ** 30 - device.peak_bytes) / bytes)));
});

test("a dry run says so wherever it shows, and is held against its GPU", async ({ page, server }) => {
  await open(page, server, "fixtures/cases/dry-run.pickle.gz");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(/^Dry run\. Peak 2\.06 GiB/);
  await expect(page.locator(".dry-run")).toContainText("This is a dry run.");
  await page.getByRole("tab", { name: "What if" }).click();
  await expect(page.locator(".what-if .banner")).toContainText("It fits in the usable 13.8 GiB of the T4");
  await page.goto("/");
  await expect(page.locator(".badge", { hasText: "Dry run" })).toBeVisible();
});
