// A job's history: from the library to a jump, and on to the module that caused it.

import { clickThrough, cudaFixture, expect, expectAccessible, fixture, leadsOn, test } from "./helpers.js";

const JOB = "qwen/nightly <b>";
/** The third commit drops activation checkpointing. */
const COMMITS = [
  ["1111111111111111111111111111111111111111", "qwen-checkpointed-b16.all-whole"],
  ["2222222222222222222222222222222222222222", "qwen-checkpointed-b16.python-whole"],
  ["3333333333333333333333333333333333333333", "qwen-adamw-b16.python-whole"],
  ["4444444444444444444444444444444444444444", "qwen-adamw-b16.all-whole"],
];

async function serverWithJob(startServer) {
  const server = await startServer();
  for (const [commit, name] of COMMITS)
    await server.upload(fixture(name), { name: "profile.pkl", job: JOB, commit });
  return server;
}

test("a jump in a job's history leads to the module that caused it", async ({ page, startServer }) => {
  const server = await serverWithJob(startServer);
  await page.goto(server.url);
  await clickThrough(page.getByRole("link", { name: JOB }).first());
  const headline = page.getByRole("heading", { level: 1 });
  await expect(headline).toHaveText("The peak is 860 MiB at 44444444, the same as at 33333333.");
  await expect(page.locator(".history .jump")).toHaveText(["+426 MiB"]);

  await clickThrough(page.locator(".history .column").nth(2));
  await expect(headline).toContainText("The peak rose by 426 MiB (98%) at 33333333, mostly in activations");
  await clickThrough(page.getByRole("link", { name: "Compare by module and line" }));
  await expect(headline).toContainText("426 MiB (98%) higher");
  await expect(page.locator(".runs")).toContainText(/22222222.*33333333/s);
  const largest = (subject) =>
    page
      .getByRole("region", { name: `By ${subject}` })
      .locator("tbody tr")
      .first();
  await expect(largest("module")).toContainText(/blocks\.\*\.mlp.*\+72\.0 MiB/s);
  await expect(largest("line")).toContainText(/\.py:\d+.*\+\d+ MiB/s);
});

test("the page fits a laptop and a phone, and an OOM leads", async ({ page, startServer }) => {
  const server = await serverWithJob(startServer);
  await server.upload(cudaFixture("oom-full.all-whole"), { job: JOB, commit: "v2" });
  await page.goto(server.url);
  await clickThrough(page.getByRole("link", { name: "Jobs" }));
  await expectAccessible(page);
  await clickThrough(page.getByRole("link", { name: JOB }));
  await expect(page.getByRole("heading", { level: 1 })).toContainText("ran out of memory at v2");
  await expectAccessible(page);
  await page.setViewportSize({ width: 1366, height: 768 });
  await expect(page.getByRole("row", { name: "Activations" }).first()).toBeInViewport({ ratio: 1 });
  await page.setViewportSize({ width: 390, height: 800 });
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);
});

test("an upload is given a job on its page, and then links to it", async ({ page, startServer }) => {
  const server = await startServer();
  await page.goto((await server.upload(fixture("linear-loop.python-whole"))).url);
  await page.getByLabel("More", { exact: true }).click();
  await page.getByRole("button", { name: "Edit title" }).click();
  await page.getByLabel("Job", { exact: true }).fill(JOB);
  await page.getByLabel("Commit", { exact: true }).fill("v1");
  await leadsOn(page, () => page.getByRole("button", { name: "Save" }).click());
  await clickThrough(page.getByRole("link", { name: JOB }));
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("The peak is 42.0 MiB at v1.");
});
