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
  await tab.getByText("Activations", { exact: true }).first().click();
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

const changed = (name) => `fixtures/changes/${name}.pickle.gz`;

test("a recording's batch and length are filled in, and its modules can be frozen", async ({
  page,
  server,
}) => {
  await open(page, server, changed("llama-float32"), "?tab=whatif&gpu=t4");
  const tab = page.locator(".what-if");
  await expect(tab.getByLabel("Batch size")).toHaveAttribute("placeholder", "8, as recorded");
  await expect(tab.locator(".banner a").first()).toHaveText(/^\d+$/);
  await tab.getByLabel("Length").fill("768");
  await expect(page).toHaveURL(/length_scale=2(&|$)/);
  await expect(tab.getByRole("status")).toContainText("5.55 GiB");
  await tab.getByText("Weights", { exact: true }).click();
  await tab.getByLabel("Freeze").fill("<b>");
  await expect(tab).toContainText("No module with weights is named “<b>”.");
  await tab.getByLabel("Freeze").fill("layers.0-1");
  await expect(tab).toContainText("parameters lose their gradients and state");

  await page.reload();
  await expect(tab.getByLabel("Length")).toHaveValue("768");
  await expect(tab.getByLabel("Freeze")).toBeVisible();
  await expectAccessible(page);
});

test("a plan that is followed stays beside the others", async ({ page, server }) => {
  await open(page, server, changed("gpt2-float32"), "?tab=whatif&capacity=2300MiB&context=0B");
  const plans = page.locator(".what-if .plan > li");
  await expect(plans).toHaveCount(3);
  await plans.getByRole("link", { name: /chunked loss/ }).click();
  await expect(page.locator(".what-if .plan > [aria-current]")).toContainText("chunked loss");
  await expect(plans).toHaveCount(3);
  await expect(page.getByLabel("Loss chunks")).toBeVisible();
});

test("a finding on logits leads to its prediction", async ({ page, server }) => {
  await open(page, server, changed("gpt2-float32"));
  const finding = page.locator(".finding", { hasText: "The logits" });
  if ((await finding.getAttribute("open")) === null) await finding.locator("summary").click();
  await finding.getByRole("link", { name: "See what it saves" }).click();
  await expect(page.locator(".what-if")).toContainText("The loss in 8 chunks.");
});

test("on a phone the answer is in sight of the last control", async ({ page, server }) => {
  await page.setViewportSize({ width: 390, height: 700 });
  await open(page, server, changed("llama-float32"), "?tab=whatif&gpu=t4");
  await page.getByText("Optimizer and sharding").click();
  await page.getByLabel("State on the host").check();
  const answer = page.locator(".what-if").getByRole("status");
  await expect(answer).toContainText("2.55 GiB");
  await expect(answer).toBeInViewport({ ratio: 1 });
  await expect(page.getByLabel("State on the host")).toBeInViewport();
});
