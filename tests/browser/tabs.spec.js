import { aliveAt, exportedRows, total } from "./csv.js";
import { cudaFixture, expect, expectAccessible, fixture, test } from "./helpers.js";
import {
  chartPoint,
  drag,
  expectLinkRestores,
  figures,
  keyOf,
  open,
  pixels,
  settled,
  stateFile,
} from "./snapshot.js";

const RESNET = fixture("resnet18.all-whole");
const CURSOR = 2390;
const rows = exportedRows(RESNET);
const alive = aliveAt(rows, CURSOR);

async function openTab(page, server, name) {
  await open(page, server, RESNET, `?cursor=${CURSOR}`);
  await page.getByRole("tab", { name }).click();
  await settled(page);
  return page.getByRole("tabpanel", { name });
}

function atLine(some, name) {
  return some.filter(({ location }) => (location || "No stack") === name);
}

test("Code: bytes by line, with library frames one click away", async ({ page, server, browser }) => {
  const panel = await openTab(page, server, "Code");
  const lines = await figures(panel);
  expect(lines.length).toBe(new Set(alive.map(({ location }) => location)).size);
  for (const { name, bytes } of lines) expect(bytes, name).toEqual([total(atLine(alive, name))]);
  await panel.locator("tbody tr").first().click();
  const detail = page.locator("#detail");
  await expect(detail.getByRole("heading", { level: 2 })).toHaveText(lines[0].name);
  await expect(detail.getByText(/^resnet\.py/).first()).toBeHidden();
  await detail
    .getByText(/library frames/)
    .first()
    .click();
  await expect(detail.getByText(/^resnet\.py/).first()).toBeVisible();
  await expectAccessible(page);
  await panel.getByRole("button", { name: "Libraries" }).click();
  await panel
    .getByRole("button", { name: /^resnet\.py/ })
    .first()
    .click();
  await expectLinkRestores(page, browser);
});

test("Code: the bars share one scale with a larger row that comes last", async ({ page, server }) => {
  await open(page, server, cudaFixture("trainer-llama.all-late"), "?tab=code");
  const length = (name) =>
    page
      .getByRole("row", { name })
      .locator(".bar > span")
      .evaluateAll((parts) => parts.reduce((sum, part) => sum + part.offsetWidth, 0));
  await expect(page.getByRole("row", { name: "No stack" })).toContainText("979 MiB");
  expect((await length("finetune.py:51")) / (await length("No stack"))).toBeCloseTo(699 / 979, 1);
});

test("Modules: by type and call site, and the first layers cost the most", async ({
  page,
  server,
  browser,
}) => {
  const panel = await openTab(page, server, "Modules");
  await panel.getByRole("button", { name: "By type" }).click();
  await settled(page);
  const convolutions = total(alive.filter(({ layer }) => layer === "conv2d"));
  expect((await figures(panel))[0]).toEqual({ name: "Conv2d", bytes: [convolutions] });
  await panel.getByRole("button", { name: "Conv2d" }).click();
  await expect(panel.getByRole("button", { name: /^resnet\.py/ }).first()).toBeVisible();
  await expectLinkRestores(page, browser);
  await panel.getByRole("button", { name: "In forward order" }).click();
  await expect(panel).toContainText("kept for backward");
  const calls = (await figures(panel)).map(({ bytes }) => bytes);
  const sum = (some, column) => some.reduce((sum, bytes) => sum + bytes[column], 0);
  expect(sum(calls, 0)).toBe(total(rows.filter(({ step, phase }) => step === "2" && phase === "forward")));
  expect(sum(calls.slice(0, calls.length / 4), 1)).toBeGreaterThan(sum(calls, 1) / 2);
  await expectLinkRestores(page, browser);
  await expectAccessible(page);
});

test("Flame graph: zoom and search", async ({ page, server, browser }) => {
  const panel = await openTab(page, server, "Flame graph");
  await expect(panel.getByRole("button", { name: /^Everything/ })).toHaveAttribute(
    "data-bytes",
    String(total(alive)),
  );
  const [line] = alive
    .filter(({ category }) => category === "activations")
    .map(({ location }) => location)
    .slice(-1);
  const node = panel.getByRole("button", { name: line }).first();
  await expect(node).toHaveAttribute("data-bytes", String(total(atLine(alive, line))));
  await expectAccessible(page);
  await node.click();
  await keyOf(page, "focus");
  await expect(node).toHaveAttribute("style", /width: 100%/);
  await page.getByRole("searchbox").fill("batch_norm");
  await expect(panel.locator(".match").first()).toHaveAttribute("title", /batch_norm/);
  await expectLinkRestores(page, browser);
});

test("Range: what two instants have between them", async ({ page, server, browser }) => {
  await open(page, server, RESNET);
  await page.keyboard.down("Shift");
  await drag(page, await chartPoint(page, 0.2, 0.3), await chartPoint(page, 0.55, 0.3));
  await page.keyboard.up("Shift");
  const [start, end] = [Number(await keyOf(page, "mark")), Number(await keyOf(page, "cursor"))];
  await settled(page);
  const lines = await figures(page.getByRole("tabpanel", { name: "Range" }));
  expect(lines.length).toBeGreaterThan(3);
  for (const { name, bytes } of lines) {
    const some = name === "All lines" ? rows : atLine(rows, name);
    const [born, freed] = ["born", "died"].map((key) =>
      some.filter((row) => start < row[key] && row[key] <= end),
    );
    expect(bytes, name).toEqual([
      total(born),
      total(freed),
      total(aliveAt(born, end)),
      total(born) - total(freed),
    ]);
  }
  await expectLinkRestores(page, browser);
  await expectAccessible(page);
});

test("Allocations: sorted, filtered and paged", async ({ page, server, browser }) => {
  const panel = await openTab(page, server, "Allocations");
  const sizes = async () => (await figures(panel)).map(({ bytes }) => bytes[0]);
  const sizesOf = (some) => some.map(({ size }) => size);
  expect(await sizes()).toEqual(
    sizesOf(alive)
      .sort((a, b) => b - a)
      .slice(0, 50),
  );
  await panel.getByRole("button", { name: "All", exact: true }).click();
  await panel.getByRole("button", { name: "Allocated at", exact: true }).click();
  await page.getByText("Filter", { exact: true }).click();
  await page.getByRole("combobox", { name: "Category" }).selectOption("activations");
  await page.getByLabel("At least, MiB").fill("1.5");
  await keyOf(page, "min_size");
  await page.keyboard.press("Escape");
  await settled(page);
  await panel.getByRole("button", { name: "Next page" }).click();
  const found = rows.filter(({ category, size }) => category === "activations" && size >= 1.5 * 2 ** 20);
  await expect.poll(sizes).toEqual(sizesOf(found).slice(50, 100));
  await panel.locator("tbody tr").first().click();
  await expect(page.locator("#detail")).toContainText(found[50].address);
  await expect(page.locator("#detail")).toContainText("Freed at");
  await expectLinkRestores(page, browser);
  await expectAccessible(page);
});

test("a search highlights its matches and adds them up", async ({ page, server }) => {
  await openTab(page, server, "Allocations");
  const before = await pixels(page);
  await page.keyboard.press("/");
  await page.keyboard.type("Pooling");
  const count = (some) => some.filter(({ layer }) => layer === "pooling").length;
  await expect(page.locator("#matches")).toContainText(
    `in ${count(alive)} blocks here, ${count(rows)} in all`,
  );
  await settled(page);
  expect((await pixels(page)) === before).toBe(false);
  await page.keyboard.type(" <b>nothing");
  await expect(page.locator("#matches")).toHaveText("No match");
  await expect(page.getByRole("tabpanel")).toContainText("No allocation matches");
});

test("Steps: allocated memory at the end of each phase", async ({ page, server, browser }) => {
  const panel = await openTab(page, server, "Steps");
  const backward = panel.locator("tr[aria-current]");
  await expect(backward).toContainText("backward");
  const end = Number((await backward.locator("td").first().textContent()).split("–")[1].replaceAll(",", ""));
  // A block stops counting as allocated at `free_requested`, one event before the CSV's `free_event`.
  const blocks = aliveAt(rows, end)
    .filter(({ died }) => died > end + 1)
    .map((row) => ({ size: Number(row.block_size) }));
  await expect(backward.locator("[data-bytes]").first()).toHaveAttribute("data-bytes", String(total(blocks)));
  await panel
    .getByRole("button", { name: /^forward/ })
    .first()
    .click();
  await expect(page.locator("#breakdown-when")).toContainText("forward, step 1");
  await expectLinkRestores(page, browser);
  await expectAccessible(page);
});

test("the tabs work from the keyboard", async ({ page, server }) => {
  await open(page, server, RESNET, "?tab=code");
  await page.getByRole("tab", { name: "Code" }).focus();
  await page.keyboard.press("ArrowRight");
  await expect(page.getByRole("tab", { name: "Modules" })).toBeFocused();
  await page.getByRole("button", { name: "By type" }).press("Enter");
  const row = page.getByRole("tabpanel").getByRole("button", { name: "Conv2d" });
  await row.press("Enter");
  expect(await keyOf(page, "layer")).toBe("conv2d");
  await settled(page);
  await expect(row).toBeFocused();
  await page.keyboard.press("Escape");
  await expect(page).not.toHaveURL(/layer=/);
});

test("a file says what it has no data for", async ({ page, server }) => {
  await open(page, server, fixture("resnet18.none-whole"));
  await expect(page.getByRole("tab", { selected: true })).toHaveText("Allocations");
  await page.getByText("inferred without a stack").click();
  await expect(page.locator("#inferred p")).toContainText("_record_memory_history");
  await page.getByRole("tab", { name: "Code" }).click();
  await expect(page.getByRole("tabpanel")).toContainText("This file has no stacks");

  await open(page, server, stateFile([400]), "?tab=steps");
  await expect(page.getByRole("region", { name: "One state, no history" })).toContainText("_dump_snapshot");
  await expect(page.getByRole("tabpanel")).toContainText("one state and no history");
  await expectAccessible(page);
});

test("a gradient shows the forward call behind it", async ({ page, server }) => {
  await open(
    page,
    server,
    cudaFixture("gpt-annotated.all-whole"),
    "?category=gradients&tab=allocations&scope=all",
  );
  await page.getByRole("tabpanel").locator("tbody tr").first().click();
  await expect(page.locator("#detail")).toContainText("Its forward call");
});

test("a link in the details opens the whole view in a new tab", async ({ page, server, context }) => {
  await openTab(page, server, "Code");
  await page.getByRole("tabpanel").locator("tbody tr").first().click();
  const line = await keyOf(page, "line");
  const opened = context.waitForEvent("page");
  await page
    .getByRole("link", { name: "Show the largest block" })
    .first()
    .click({ modifiers: ["ControlOrMeta"] });
  const other = await opened;
  await keyOf(other, "block");
  expect([await keyOf(other, "line"), await keyOf(other, "cursor")]).toEqual([line, String(CURSOR)]);
});
