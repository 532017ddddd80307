import { aliveAt, exportedRows, total } from "./csv.js";
import { cudaFixture, expect, expectAccessible, fixture, test } from "./helpers.js";
import { chartPoint, expectLinkRestores, figures, keyOf, open, settled } from "./snapshot.js";

const LLAMA = "fixtures/changes/llama-amp.pickle.gz";
const TRAINER = cudaFixture("trainer-llama.all-late");

/** The bytes of each row that shows, by its key. */
async function tree(page) {
  const rows = await page
    .locator(".module-tree tr[data-selects]")
    .evaluateAll((rows) =>
      rows.map((row) => [JSON.parse(row.dataset.selects).module, Number(row.cells[2].dataset.bytes)]),
    );
  return Object.fromEntries(rows);
}

function isWithin(module, key) {
  if (key === "none") return module === "";
  const [parts, names] = [key.replace(/\.$/, "").split("."), module.split(".")];
  const matches = (part, index) => {
    const [low, high = low] = part.split("-");
    return names[index] === part || (Number(low) <= names[index] && names[index] <= Number(high));
  };
  return parts.every(matches) && (!key.endsWith(".") || names.length === parts.length);
}

for (const [name, file, cursor] of [
  ["recorded", LLAMA, 2600],
  ["plain", TRAINER, 2300],
]) {
  test(`the tree of a ${name} file adds up to the breakdown and the CSV`, async ({ page, server }) => {
    await open(page, server, file, `?tab=modules&cursor=${cursor}`);
    const closed = page.locator(".twisty[aria-expanded=false]");
    while (await closed.count()) await closed.first().click();
    const [rows, alive] = [await tree(page), aliveAt(exportedRows(file), cursor)];
    expect(Object.keys(rows).length).toBeGreaterThan(15);
    for (const [key, bytes] of Object.entries(rows)) {
      expect(bytes, key).toBe(total(alive.filter(({ module }) => isWithin(module, key))));
    }
    const legend = await figures(page.locator("#breakdown"));
    const [all] = await figures(page.locator(".module-tree"));
    const of = (name) => legend.find((row) => row.name === name).bytes[0];
    expect(all.bytes.slice(0, 2)).toEqual([total(alive), of("Parameters")]);
    expect(all.bytes.slice(1).reduce((sum, bytes) => sum + bytes)).toBe(total(alive));
    await expectAccessible(page);
  });
}

test("Trainer opens on the tree, with its blocks numbered and folded", async ({ page, server }) => {
  const id = await open(page, server, TRAINER);
  await expect(page.getByRole("tab", { selected: true })).toHaveText("Modules");
  await expect(page.getByRole("row", { name: /blocks\.0–3 131 MiB each/ })).toBeVisible();
  await expect(page.getByRole("tabpanel")).toContainText("inferred from stacks");
  await page.keyboard.press("ArrowLeft");
  expect(await keyOf(page, "tab")).toBe("modules");

  const opened = async (query) => {
    await page.goto(`/s/${id}?${query}`);
    await settled(page);
    return page.locator("[role=tab][aria-selected=true], .tab-toolbar [aria-pressed=true]").allInnerTexts();
  };
  expect(await opened("device=0&cursor=9")).toEqual(["Code", "Your code"]);
  expect(await opened("tab=layers")).toEqual(["Modules", "By type"]);
  expect(await opened("tab=layers&by=forward")).toEqual(["Modules", "In forward order"]);
});

test("an odd block stands out", async ({ page, server }) => {
  await open(page, server, cudaFixture("resnet50.python-whole"), "?tab=modules");
  const odd = page.locator(".module-tree tr:has(.badge)");
  await expect(odd.first()).toContainText(/blocks\.0\s*\+36\.8 MiB/);
});

test("a module is selected, searched for and stacked at a depth", async ({ page, server, browser }) => {
  await open(page, server, LLAMA, "?tab=modules&mode=module");
  const key = "model.layers.0-3.mlp";
  const bytes = (await tree(page))[key];
  const legend = () => figures(page.locator("#breakdown"));
  expect(await legend()).toContainEqual({ name: "model.layers.0–3.mlp", bytes: [bytes] });
  await page.locator("#breakdown").getByRole("button", { name: "0–3.mlp" }).click();
  expect(await keyOf(page, "module")).toBe(key);
  await expect(page.locator(".module-tree [aria-current]")).toContainText("mlp");
  await expect(page.locator("#detail")).toContainText("4 × gate_proj weight, 2816×1024, float32");
  await expectLinkRestores(page, browser);

  await page.getByRole("button", { name: "Less deep" }).click();
  await settled(page);
  expect((await legend()).map(({ name }) => name)).toContain("model.layers.2");
  await page.getByRole("searchbox").fill("layers.2.mlp");
  await expect.poll(async () => (await tree(page))["model.layers.2.mlp"]).toBe(bytes / 4);
  expect((await tree(page)).model).toBe(bytes / 4);
});

test("a block reads as a tensor", async ({ page, server }) => {
  await open(page, server, LLAMA, "?tab=allocations&scope=all&q=8×384×32000");
  await expect(page.getByRole("tabpanel")).toContainText("lm_head output, 8×384×32000, bfloat16");
});

for (const [by, file, name] of [
  ["annotation", cudaFixture("gpt-annotated.all-whole"), /forward/],
  ["metadata", "fixtures/cases/annotated.pickle.gz", /^(?!No metadata)/],
]) {
  test(`memory is grouped by ${by}`, async ({ page, server, browser }) => {
    await open(page, server, file, `?tab=modules&by=${by}&mode=${by}`);
    const group = (await figures(page.getByRole("tabpanel"))).find((row) => name.test(row.name));
    expect(await figures(page.locator("#breakdown"))).toContainEqual(group);
    await page.getByRole("tabpanel").getByRole("button", { name: group.name, exact: true }).click();
    expect(await keyOf(page, by)).toBe(group.name);
    await expectLinkRestores(page, browser);
  });
}

test("a comparison names the module that grew", async ({ page, server }) => {
  const files = [LLAMA, "fixtures/changes/llama-eager.pickle.gz"];
  const ids = await Promise.all(files.map(async (file) => (await server.upload(file)).id));
  await page.goto(`/compare?s=${ids[0]}&s=${ids[1]}`);
  await expect(page.getByRole("region", { name: "By module" })).toContainText("model.layers.*.self_attn");
});

test.describe("on a phone", () => {
  test.use({ viewport: { width: 390, height: 800 }, hasTouch: true });

  test("a tapped block's detail is in sight, and Range keeps its line numbers", async ({ page, server }) => {
    const id = await open(page, server, fixture("qwen-adamw-b2.python-whole"), "?mode=allocation");
    await page.touchscreen.tap(...(await chartPoint(page, 0.6, 0.68)));
    await keyOf(page, "block");
    await expect(page.locator("#detail h2")).toBeInViewport();
    await page.goto(`/s/${id}?tab=range&depth=library`);
    await settled(page);
    const isEndShown = (name) =>
      name.getBoundingClientRect().right <= name.closest("th").getBoundingClientRect().right;
    const names = await page.locator("#panel-range bdi").all();
    expect(names.length).toBeGreaterThan(5);
    for (const name of names) expect(await name.evaluate(isEndShown)).toBe(true);
  });
});
