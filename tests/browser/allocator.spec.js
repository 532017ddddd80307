import { cudaFixture, expect, expectAccessible, test } from "./helpers.js";

async function open(page, server, recording, query = "") {
  const { id, url } = await server.upload(cudaFixture(recording));
  await page.goto(`${url}?tab=allocator${query}`);
  await expect(page.getByRole("listbox")).toBeVisible();
  return `/api/v1/snapshots/${id}`;
}

async function figure(page, name) {
  const term = page.locator(".allocator-figures dt", { hasText: new RegExp(`^${name}$`) });
  return Number(await term.locator("+ dd").getAttribute("data-bytes"));
}

test("the map explains an OOM in a fragmented cache, and agrees with the CSV", async ({ page, server }) => {
  const api = await open(page, server, "oom-fragmented.all-whole");
  await expect(page.locator(".allocator .banner")).toContainText(/A request for .* failed here/);
  const current = page.getByRole("listbox").getByRole("option", { selected: true });
  await expect(current).toContainText("oom");

  const event = Number((await current.getAttribute("id")).replace("event-", ""));
  const table = await (await page.request.get(`${api}/export/csv?from=${event}&to=${event}`)).text();
  const sizes = table
    .trim()
    .split("\n")
    .slice(1)
    .map((row) => Number(row.split(",")[3]));
  expect(await figure(page, "In use")).toBe(sizes.reduce((sum, size) => sum + size));
  expect(await figure(page, "Largest free block")).toBeLessThan((await figure(page, "Free")) / 2);
  await expectAccessible(page);
});

test("a block on the map has a tooltip, and a click selects it", async ({ page, server }) => {
  await open(page, server, "gpt2.python-whole");
  const canvas = page.locator(".arena canvas").first();
  await canvas.hover({ position: { x: 2, y: 10 } });
  await expect(page.locator("#tooltip")).toContainText("Segment");
  const [category, size] = await page.locator("#tooltip .strong > span").allTextContents();
  await canvas.click({ position: { x: 2, y: 10 } });
  await expect(page).toHaveURL(/block=\d+/);
  await expect(page.locator("#detail")).toContainText(category);
  await expect(page.locator("#detail")).toContainText(size);
});

test("the keyboard steps through events and selects their blocks", async ({ page, server }) => {
  await open(page, server, "gpt2.python-whole", "&cursor=0");
  const current = page.getByRole("listbox").getByRole("option", { selected: true });
  await expect(current).toContainText("segment_alloc");
  expect(await figure(page, "In use")).toBe(0);

  await page.getByRole("listbox").press("ArrowDown");
  await expect(current).toHaveId("event-1");
  expect(await figure(page, "In use")).toBeGreaterThan(0);
  await page.keyboard.press("Enter");
  await expect(page).toHaveURL(/cursor=1&block=0/);
  await page.keyboard.press("PageDown");
  await expect(current).toHaveId("event-16");

  const reserved = await figure(page, "Reserved");
  await page.getByRole("button", { name: "Next segment event" }).press("Enter");
  await expect(current).toContainText("segment_alloc");
  await expect.poll(() => figure(page, "Reserved")).toBeGreaterThan(reserved);
});

test("a private pool shows as held, and each view is a link", async ({ page, server }) => {
  test.slow(true, "It runs axe six times");
  await open(page, server, "gpt-cuda-graph.all-whole", "&cursor=99999999");
  await expect(page.locator(".arena-head", { hasText: "private pool" }).first()).toContainText("held");
  expect(await figure(page, "Held")).toBeGreaterThan(0);

  const views = {
    Segments: page.getByRole("table", { name: "Segments at the cursor" }),
    Settings: page.getByRole("rowheader", { name: "max_split_size" }),
    "Over time": page.getByRole("img", { name: "Reserved memory by segment over time" }),
  };
  for (const [name, content] of Object.entries(views)) {
    await page.getByRole("button", { name, exact: true }).click();
    await expect(content).toBeVisible();
    await page.reload();
    await expect(content).toBeVisible();
    await expectAccessible(page);
  }
  await views["Over time"].click();
  await expect(page).not.toHaveURL(/cursor=99999999/);
});
