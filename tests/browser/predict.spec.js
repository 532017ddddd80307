import { expect, expectAccessible, fixture, test } from "./helpers.js";
import { open } from "./snapshot.js";

async function openWhatIf(page, server, name, query = "") {
  const { id } = await server.upload(fixture(name));
  await page.goto(`/s/${id}?tab=whatif${query}`);
  return page.locator(".what-if");
}

test("a scenario is a link, and Back undoes a change", async ({ page, server }) => {
  const tab = await openWhatIf(page, server, "qwen-adamw-b2.python-whole");
  await expect(tab.getByRole("status")).toContainText("As recorded: 365 MiB in the optimizer step");
  await tab.getByLabel("Batch multiplier").fill("8");
  await expect(tab.getByRole("status")).toContainText("Predicted peak: 860 MiB in backward");
  await tab.getByLabel("Checkpointing").selectOption("Each block");
  await expect(tab).toContainText("Each of the 6 repeated blocks");

  await page.reload();
  await expect(tab.getByLabel("Batch multiplier")).toHaveValue("8");
  await expect(tab.getByRole("status")).toContainText(/43\d MiB/);
  await expect(tab).toContainText("Exact replay");
  await expectAccessible(page);
  await page.goBack();
  await expect(tab.getByRole("status")).toContainText("860 MiB");
  await tab.getByLabel("Batch multiplier").focus();
  await page.goBack();
  await expect(tab.getByLabel("Batch multiplier")).toHaveValue("");
});

test("Fit leads to a scenario that fits", async ({ page, server }) => {
  const tab = await openWhatIf(page, server, "qwen-adamw-b16.python-whole");
  await tab.getByLabel("Or a capacity").fill("1.4GiB");
  await expect(tab).toContainText("It does not fit");
  await tab.getByRole("button", { name: "Checkpointing of each block" }).click();
  await expect(tab).toContainText("It fits");
  await tab.getByLabel("GPU").selectOption("T4 16 GB");
  await expect(tab).toContainText("the usable 13.8 GiB of the T4");
  await tab.locator(".banner a").first().click();
  await expect(page).toHaveURL(/batch_scale=\d\d/);
  await expect(tab.locator(".outdated")).toHaveCount(0);
  await expect(tab).toContainText("It fits");
});

test("the largest batch is on the screen, as a size once the recorded one is given", async ({
  page,
  server,
}) => {
  await open(page, server, fixture("qwen-adamw-b16.python-whole"), "?gpu=t4");
  await page.getByRole("tab", { name: "What if" }).click();
  const largest = page.locator(".what-if .banner a").first();
  await expect(largest).toBeInViewport();
  const multiple = parseFloat(await largest.textContent());
  await page.getByLabel("Recorded batch").fill("16");
  await expect(largest).toHaveText(/^\d+$/);
  // The multiple has two digits, and the size is searched whole.
  expect(Math.floor(Number(await largest.textContent()) / 16)).toBe(multiple);
});

test("a change that the run has is said to be so, and nonsense is refused at its field", async ({
  page,
  server,
}) => {
  const tab = await openWhatIf(page, server, "qwen-amp-b16.python-whole", "&amp=true");
  await expect(tab).toContainText("The run already uses autocast");
  const batch = tab.getByLabel("Batch multiplier");
  await batch.fill("-3");
  await expect(batch).toHaveAccessibleDescription(/^Give a multiple/);
  await batch.fill("1/2");
  await expect(batch).toHaveAccessibleDescription("");
  await expect(tab).toContainText("Batch × 0.5.");
});
