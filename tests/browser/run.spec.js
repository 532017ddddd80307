// A distributed job, dropped as one archive.

import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";

import { cudaFixture, dropFiles, expect, expectAccessible, test } from "./helpers.js";

const RANKS = 64;
const UNUSUAL = { 5: "gpt2-batch-x4.python-whole", 37: "oom-full.all-whole" };

/** Bytes after a pickle's end make every rank a file of its own. */
function archiveOfRanks(folder) {
  mkdirSync(`${folder}/job`, { recursive: true });
  for (let rank = 0; rank < RANKS; rank += 1) {
    const pickle = gunzipSync(readFileSync(cudaFixture(UNUSUAL[rank] ?? "gpt2.python-whole")));
    const distinct = Buffer.concat([pickle, Buffer.of(rank)]);
    writeFileSync(`${folder}/job/rank${rank}_memory_snapshot.pickle`, distinct);
  }
  execFileSync("tar", ["-czf", "job.tar.gz", "job"], { cwd: folder });
  return `${folder}/job.tar.gz`;
}

test("64 ranks in one archive open on the worst one", async ({ page }, info) => {
  test.slow();
  await page.goto("/");
  await page.getByLabel("Snapshot files").setInputFiles(archiveOfRanks(info.outputPath()));
  await page.waitForURL(/\/r\/\w+$/);
  const run = page.url();
  await expect(page.getByRole("heading", { level: 1 })).toContainText("Rank 37 ran out of memory");
  await expect(page.getByRole("rowheader")).toHaveCount(RANKS);
  await expect(page.getByRole("row", { name: "Rank 37" })).toBeInViewport();
  await expect(page.getByRole("row", { name: "Out of memory" })).toHaveText(/Rank 37/);
  await expect(page.getByRole("row", { name: "the median" })).toHaveText(/Rank 5\b.*above/s);
  const worst = page.getByRole("region", { name: "Worst: Rank 37" });
  await expect(worst.getByRole("img")).not.toHaveJSProperty("naturalWidth", 0);
  await expectAccessible(page);

  await worst.getByRole("link", { name: "Compare" }).click();
  await expect(page.getByRole("main")).toContainText(/rank0_memory.*rank37_memory/s);
  await page.goto(`${run}/peak`);
  await expect(page).toHaveTitle(/rank37_/);
  await page.getByRole("link", { name: "Run", exact: true }).click();
  await worst.getByRole("link", { name: "Open it" }).click();
  await expect(page).toHaveTitle(/rank37_/);
});

test("two files that are no ranks lead to their comparison", async ({ page }) => {
  await page.goto("/");
  await dropFiles(page, cudaFixture("gpt2.python-whole"), cudaFixture("gpt2-bf16.python-whole"));
  await expect(page.getByRole("heading", { name: "2 files" })).toBeVisible();
  await page.getByRole("link", { name: "Compare both" }).click();
  await expect(page.locator(".runs tbody tr")).toHaveCount(2);
});
