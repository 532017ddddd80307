// Getting a file in: dropping, picking, the plain form and the examples.

import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";

import { dropFiles, expect, expectAccessible, fixture, test } from "./helpers.js";

const FILE = fixture("resnet18.python-whole");

test("a dropped file opens, from any page", async ({ page }) => {
  await page.goto("/no-such-page");
  await expectAccessible(page);
  await dropFiles(page, FILE);
  await expect(page).toHaveTitle(/resnet18/);
  await expect(page.getByRole("heading", { level: 1 })).toContainText("Peak");
});

test("a foreign file gets a message that names the cause", async ({ page }) => {
  await page.goto("/");
  await dropFiles(page, { name: "<b>notes</b>.txt", bytes: "hello" });
  await expect(page.getByRole("alert")).toContainText("<b>notes</b>.txt: This is not a memory snapshot");
  await expectAccessible(page);
});

test("a large foreign file gets its message too, though it is refused half sent", async ({ page }, info) => {
  writeFileSync(info.outputPath("large.txt"), "text ".repeat(20_000_000));
  await page.goto("/");
  await page.getByLabel("Snapshot files").setInputFiles(info.outputPath("large.txt"));
  await expect(page.getByRole("alert")).toContainText("This is not a memory snapshot");
});

test("a picked file shows its progress, and can be kept out of the library", async ({
  page,
  startServer,
}) => {
  const server = await startServer();
  await page.goto(server.url);
  const devtools = await page.context().newCDPSession(page);
  const slow = { offline: false, latency: 0, downloadThroughput: -1, uploadThroughput: 20_000 };
  await devtools.send("Network.emulateNetworkConditions", slow);
  await page.getByLabel("Unlisted").check();
  const chooser = page.waitForEvent("filechooser");
  await page.getByRole("button", { name: "Choose files" }).click();
  await (await chooser).setFiles(FILE);
  await expect(page.getByRole("dialog")).toContainText(/Uploading [\d.]+ KiB of/);
  await expect(page).toHaveTitle(/resnet18/);
  await page.goto(server.url);
  await expect(page.getByText("Nothing here yet")).toBeVisible();
});

test("a dropped folder is one run, which names the file that it could not read", async ({ page }, info) => {
  const folder = info.outputPath("job-7");
  for (const rank of [0, 1]) {
    mkdirSync(`${folder}/rank${rank}`, { recursive: true });
    copyFileSync(FILE, `${folder}/rank${rank}/snapshot.pickle`);
  }
  writeFileSync(`${folder}/train.log`, "loss 0.5");
  await page.goto("/");
  const devtools = await page.context().newCDPSession(page);
  const data = { items: [], files: [folder], dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"]) {
    await devtools.send("Input.dispatchDragEvent", { type, x: 300, y: 600, data });
  }
  await expect(page).toHaveTitle(/^job-7/);
  await expect(page.getByRole("rowheader")).toHaveText(["Rank 0", "Rank 1"]);
  await page.getByText("1 other file is no snapshot").click();
  await expect(page.getByText("job-7/train.log")).toBeVisible();
});

test("an example opens in one click", async ({ page }) => {
  await page.goto("/");
  await page.getByRole("button", { name: "Training GPT-2" }).click();
  await expect(page).toHaveTitle(/Training GPT-2/);
});

test.describe("without scripts", () => {
  test.use({ javaScriptEnabled: false });

  test("the plain form uploads, and shows a refusal as a page", async ({ page }) => {
    const upload = async (file) => {
      await page.goto("/");
      await page.getByLabel("Snapshot files").setInputFiles(file);
      await page.getByRole("button", { name: "Upload", exact: true }).click();
    };
    await upload(FILE);
    await expect(page).toHaveTitle(/resnet18/);
    await upload({ name: "empty.pkl", mimeType: "application/octet-stream", buffer: Buffer.alloc(0) });
    await expect(page.getByRole("main")).toContainText("The file is empty");
  });
});
