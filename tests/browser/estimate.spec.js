import { readFileSync } from "node:fs";

import { clickThrough, expect, expectAccessible, test } from "./helpers.js";

const MODELS = JSON.parse(readFileSync("fixtures/estimates/models.json", "utf8"));

const paste = (page, config) => page.getByLabel("config.json").fill(JSON.stringify(config, null, 2));
const headline = (page) => page.getByRole("heading", { level: 1 });

test("the estimator follows its form, and its address is the estimate", async ({ page }) => {
  await page.goto("/");
  await clickThrough(page.getByRole("link", { name: /Estimate/ }));
  await expect(headline(page)).toContainText("Roughly");
  await paste(page, { ...MODELS["Llama-3.2-1B"], id2label: { 0: "unused" } });
  await page.getByLabel("Sequence length").fill("2048");
  await page.getByLabel("Precision").selectOption("Mixed");
  await page.getByLabel("Batch").fill("eight");
  await expect(page.getByLabel("Batch")).toHaveAccessibleDescription(/whole number/);
  await page.getByLabel("Batch").fill("8");
  await expect(headline(page)).toHaveText("About 71.4 GiB at the start of backward.");

  expect(page.url()).not.toContain("unused");
  await page.reload();
  await expect(headline(page)).toContainText("71.4 GiB");
  await expectAccessible(page);
});

test("a paste shows what was read, in place of what was typed for the last model", async ({ page }) => {
  await page.goto("/estimate?parameters=1B&layers=2&hidden=64&vocabulary=100&block=gpt&tied=true&gpu=h100");
  await paste(page, MODELS["Flan-T5-XXL"]);
  await expect(page.getByLabel("Parameters")).toHaveAttribute("placeholder", "11.1B");
  await expect(page.getByLabel("Layers")).toHaveAttribute("placeholder", "24 + 24");
  await expect(page.locator("[name=tied] option:checked")).toHaveText("Separate (auto)");
  await expect(page.locator(".verdict.error")).toContainText("It does not fit");
});

test("a link keeps the lists and the nested parts that the estimate depends on", async ({ page }) => {
  await page.goto("/estimate?inference=true&length=8192");
  const layers = { num_hidden_layers: 2, layer_types: ["full_attention", "full_attention"] };
  await paste(page, { model_type: "gemma2", ...layers, quantization_config: { load_in_4bit: true } });
  await expect(page.getByRole("row", { name: /KV cache/ })).toContainText(/64(\.0)? MiB/);
  await expect(page.locator(".recipe")).toContainText("4 bits");
});

test("an unknown architecture is refused by name, and with its count is never green", async ({ page }) => {
  await page.goto("/estimate?gpu=h100");
  await paste(page, { model_type: "mamba", hidden_size: 768, num_hidden_layers: 32 });
  await expect(page.getByLabel("config.json")).toHaveAccessibleDescription(/"mamba"/);
  await page.getByLabel("Parameters", { exact: true }).fill("130M");
  await expect(page.locator(".verdict.warning")).toContainText("Not enough is known");
});

test("the page does not overflow a phone", async ({ page }) => {
  await page.setViewportSize({ width: 390, height: 844 });
  await page.goto("/estimate?gpu=h100&lora_rank=16&ranks=8&weights=int4");
  await paste(page, MODELS["Mixtral-8x7B"]);
  await expect(page.locator("#reading")).toHaveText("Read as mixtral with 8 experts");
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);
});

test("the line across the bars is labelled, at either end of a phone's chart", async ({ page }) => {
  await page.setViewportSize({ width: 390, height: 844 });
  for (const parameters of ["1.5B", "405B"]) {
    await page.goto(`/estimate?gpu=h100&parameters=${parameters}`);
    const label = page.locator(".phase-bars .limit text");
    await expect(label).toHaveText("Usable 78.3 GiB");
    const [text, line] = [
      await label.boundingBox(),
      await page.locator(".phase-bars line").first().boundingBox(),
    ];
    expect(Math.abs(text.x + text.width / 2 - line.x)).toBeLessThan(3);
    expect(text.x + text.width).toBeLessThan(390);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);
  }
});
