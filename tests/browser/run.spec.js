// A distributed job, dropped as one archive.

import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";

import { clickThrough, cudaFixture, dropFiles, expect, expectAccessible, leadsOn, test } from "./helpers.js";
import { stateFile } from "./snapshot.js";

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
  await expect(worst.getByRole("listitem").filter({ hasText: "Activations" })).toHaveText(/GiB$/);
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

/** The last is the worst. */
function eightRanks() {
  const file = (rank) => cudaFixture(rank === 7 ? "gpt2-batch-x4.python-whole" : "gpt2.python-whole");
  return Array.from({ length: 8 }, (_, rank) => ({
    name: `rank${rank}.pkl`,
    bytes: readFileSync(file(rank)),
  }));
}

test("a drop that breaks off can be tried again", async ({ page }) => {
  await page.goto("/");
  await page.route(/name=rank[67]/, (route) => route.abort(), { times: 2 });
  await dropFiles(page, ...eightRanks());
  await expect(page.getByRole("dialog")).toContainText("2 of 8 files did not arrive");
  await expectAccessible(page);
  await clickThrough(page.getByRole("button", { name: "Try again" }));
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(/^Rank 7 has the highest peak/);
  await expect(page.getByRole("rowheader")).toHaveCount(8);
});

test("a cancelled drop says first what it lacks, and takes it later", async ({ page, startServer }) => {
  const server = await startServer();
  await page.goto(server.url);
  await page.route(/name=rank[67]/, () => {}, { times: 2 });
  await dropFiles(page, ...eightRanks());
  await expect(page.getByRole("dialog")).toContainText("6 of 8 files done");
  await page.getByRole("button", { name: "Cancel" }).click();
  await page.reload();
  await expect(page.getByRole("row", { name: "rank*" })).toContainText("Incomplete");

  await clickThrough(page.getByRole("link", { name: "rank*" }));
  const headline = page.getByRole("heading", { level: 1 });
  await expect(headline).toHaveText(/^Incomplete: ranks 6–7 are missing\./);
  await expectAccessible(page);
  const chooser = page.waitForEvent("filechooser");
  await page.getByRole("button", { name: "Add the missing files" }).click();
  const all = eightRanks().map(({ name, bytes }) => ({
    name,
    mimeType: "application/octet-stream",
    buffer: bytes,
  }));
  await leadsOn(page, async () => (await chooser).setFiles(all));
  await expect(headline).toHaveText(/^Rank 7 has the highest peak/);
  await expect(page.getByRole("rowheader")).toHaveCount(8);
});

test("a snapshot beside a picture is no rank", async ({ page }) => {
  await page.goto("/");
  await dropFiles(page, cudaFixture("gpt2.python-whole"), "docs/images/page.png");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(/^Peak/);
  await expect(page).toHaveURL(/\/s\//);
});

test("long names show where they differ, in the order of their numbers", async ({ page }) => {
  const file = (batch) => ({
    name: `llama3_finetune_sweep_2026_12_batch${batch}_memory_snapshot.pickle`,
    bytes: readFileSync(cudaFixture("gpt2.python-whole")),
  });
  const names = ["…batch1…", "…batch2…", "…batch10…"];
  await page.goto("/");
  await dropFiles(page, ...[10, 2, 1].map(file));
  await expect(page.getByRole("rowheader")).toHaveText(names);
  await page.getByRole("link", { name: "Compare all" }).click();
  await expect(page.locator(".runs .words a")).toHaveText(names);
});

/** Notes where on the screen each text was last painted on a canvas. */
function notePaintedTexts() {
  const { fillText } = CanvasRenderingContext2D.prototype;
  window.painted = {};
  CanvasRenderingContext2D.prototype.fillText = function (text, x, ...rest) {
    const left = this.canvas.getBoundingClientRect().left + x;
    window.painted[text] = { left, right: left + this.measureText(text).width };
    fillText.call(this, text, x, ...rest);
  };
}

test("the worst rank's chart shows its peak on a phone, and opens the rank where it is clicked", async ({
  page,
}) => {
  await page.addInitScript(notePaintedTexts);
  await page.setViewportSize({ width: 390, height: 844 });
  await page.goto("/");
  const rank = (name, number) => ({ name: `rank${number}.pkl`, bytes: readFileSync(cudaFixture(name)) });
  await leadsOn(page, () => dropFiles(page, ...["gpt2.python-whole", "oom-full.all-whole"].map(rank)));
  const label = await (await page.waitForFunction(() => window.painted["Peak 2.81 GiB"])).jsonValue();
  expect(label.left).toBeGreaterThan(0);
  expect(label.right).toBeLessThan(390);

  await page.locator("#worst-chart").hover();
  const [, event] = (await page.locator("#worst-bands p").innerText()).match(/^At event ([\d,]+)$/);
  await page.locator("#worst-chart").click();
  await expect(page).toHaveURL(new RegExp(`/s/\\w+\\?cursor=${event.replaceAll(",", "")}$`));
});

test("a run of files without a history shows what the worst one holds", async ({ page }) => {
  const rank = (size, number) => ({ name: `rank${number}.json`, bytes: readFileSync(stateFile([size])) });
  await page.goto("/");
  await dropFiles(page, ...[100, 300].map(rank));
  await expect(page.locator("#worst-bands li")).toHaveText([/300 B$/]);
});
