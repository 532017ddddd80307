import { aliveAt, exportedRows, total } from "./csv.js";
import {
  clickThrough,
  cudaFixture,
  dropAndOpen,
  expect,
  expectAccessible,
  fixture,
  test,
} from "./helpers.js";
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
  windowOf,
} from "./snapshot.js";

const RESNET = fixture("resnet18.python-whole");

test("drop, zoom and copy: a teammate sees the same over plain http, after a restart", async ({
  page,
  browser,
  startServer,
}) => {
  const server = await startServer();
  const labUrl = server.url.replace("127.0.0.1", "lab.test");
  server.options = ["--public-url", labUrl];
  await server.restart();
  await page.goto(labUrl);
  await dropAndOpen(page, RESNET);
  await expect(page.locator("#chart.painted")).toBeVisible();
  await page.mouse.move(...(await chartPoint(page, 0.5, 0.5)));
  await page.mouse.wheel(0, -400);
  const [from, to] = await windowOf(page);
  await settled(page);
  await page.mouse.click(...(await chartPoint(page, 0.3, 0.6)));
  const cursor = Number(await keyOf(page, "cursor"));
  expect(from < cursor && cursor < to).toBe(true);
  await keyOf(page, "block");
  const link = await expectLinkRestores(page, browser, () => server.restart());
  expect(link).toContain("http://lab.test:");
});

test("the headline, chart and breakdown show without scripts", async ({ browser, server }) => {
  const context = await browser.newContext({ javaScriptEnabled: false });
  const page = await context.newPage();
  await page.goto((await server.upload(RESNET)).peak_url);
  await expect(page.getByRole("heading", { level: 1 })).toContainText("Peak 290 MiB");
  await expect(page.locator(".first-paint svg")).toBeVisible();
  await expect(page.locator("#breakdown tbody tr").first()).toContainText("Activations");
  await context.close();
});

test("a drag zooms, then pans; the strip moves the window; Back undoes each", async ({ page, server }) => {
  await open(page, server, RESNET);
  await drag(page, await chartPoint(page, 0.4, 0.3), await chartPoint(page, 0.6, 0.3));
  const [from, to] = await windowOf(page);
  await page.keyboard.press("ArrowRight");
  await settled(page);
  await drag(page, await chartPoint(page, 0.7, 0.3), await chartPoint(page, 0.4, 0.3));
  await expect.poll(async () => (await windowOf(page))[0]).toBeGreaterThan(from);
  await page.goBack();
  await expect.poll(() => windowOf(page)).toEqual([from, to]);
  await settled(page);
  await page.locator("#strip").click({ position: { x: 2, y: 10 } });
  await expect.poll(() => windowOf(page)).toEqual([-1, to - from - 1]);
  await page.getByRole("button", { name: "Reset zoom" }).click();
  await expect(page).not.toHaveURL(/from=/);
});

test("a zoom repaints in the next frame without the server, and a late answer is dropped", async ({
  page,
  server,
}) => {
  const held = [];
  await page.route(/\/chart\?.*from=/, (route) => held.push(route), { times: 1 });
  await open(page, server, RESNET);
  const hasRepainted = await page.locator("#plot").evaluate(async (canvas) => {
    const [before, { x, y }] = [canvas.toDataURL(), canvas.getBoundingClientRect()];
    canvas.dispatchEvent(
      new WheelEvent("wheel", { deltaY: -300, clientX: x + 400, clientY: y + 80, bubbles: true }),
    );
    await new Promise(requestAnimationFrame);
    return canvas.toDataURL() !== before;
  });
  expect(hasRepainted).toBe(true);
  await expect.poll(() => held.length).toBe(1);
  const dropped = page.waitForEvent("requestfailed");
  await page.keyboard.press("w");
  expect((await dropped).url()).toBe(held[0].request().url());
  await settled(page);
  await expect(page.locator("#problem")).toBeHidden();
});

for (const [mode, key, column] of [
  ["Category"],
  ["Line", "line", "location"],
  ["Layer", "layer", "layer"],
  ["Allocation", "block"],
]) {
  test(`by ${mode}: hover names a band, a click selects, and the figures are the CSV's`, async ({
    page,
    server,
    browser,
  }) => {
    await open(page, server, RESNET);
    await page.getByRole("group", { name: "Bands by" }).getByRole("button", { name: mode }).click();
    await settled(page);
    const point = await chartPoint(page, 0.5, 0.4);
    await page.mouse.move(...point);
    const hovered = await page.locator("#tooltip .tooltip-row:has(.swatch) .truncate").textContent();
    await page.mouse.click(...point);
    const selected = await keyOf(page, key ?? "block");
    await settled(page);
    const rows = exportedRows(RESNET);
    const alive = aliveAt(rows, Number(await keyOf(page, "cursor")));
    const members = column
      ? alive.filter((row) => row[column] === selected)
      : alive.filter((row) => row.category === rows[selected].category);
    const legend = await figures(page.locator("#breakdown"));
    expect(legend.find(({ name }) => name === hovered).bytes).toEqual([total(members)]);
    expect(legend.reduce((sum, { bytes }) => sum + bytes[0], 0)).toBe(total(alive));
    if (!column) await expect(page.locator("#detail")).toContainText(rows[selected].address);
    await expectLinkRestores(page, browser);
  });
}

test("the time axis, levels, a size zoom and an isolated category are all in the link", async ({
  page,
  server,
  browser,
}) => {
  await open(page, server, RESNET, "?from=1700&to=3200");
  await page.getByRole("button", { name: "Time", exact: true }).click();
  await settled(page);
  await page.keyboard.press("w");
  await keyOf(page, "from_us");
  await settled(page);
  const before = await pixels(page);
  await page.getByText("Levels").click();
  await page.getByRole("checkbox", { name: /^Allocated/ }).check();
  expect(await keyOf(page, "levels")).toContain("allocated");
  await expectLinkRestores(page, browser);
  expect((await pixels(page)) === before).toBe(false);
  await page.locator("#breakdown").getByRole("button", { name: "Gradients" }).click();
  expect(await keyOf(page, "category")).toBe("gradients");
  await settled(page);
  await page.mouse.move(...(await chartPoint(page, 0.02, 0.4)));
  await page.mouse.wheel(0, -400);
  await keyOf(page, "top");
  await expectLinkRestores(page, browser);
});

test("the keys move the cursor, find peaks and are listed", async ({ page, server }) => {
  await open(page, server, RESNET, "?cursor=10&from=0&to=1500");
  const when = page.locator("#breakdown-when");
  await page.keyboard.press("ArrowRight");
  await expect(when).toContainText("event 11");
  await page.keyboard.press("v");
  await expect(when).toContainText("backward, step 1");
  await page.keyboard.press("p");
  await expect(page.locator("#breakdown-title")).toHaveText("At the peak");
  await expect
    .poll(async () => (await windowOf(page))[1])
    .toBeGreaterThan(Number(await keyOf(page, "cursor")));
  await page.keyboard.press("?");
  await expect(page.getByRole("dialog", { name: "Keys and gestures" })).toContainText("Go to the next OOM");
  await expectAccessible(page);
});

test("a run that ran out of memory opens on the OOM, and /peak on its peak", async ({ page, server }) => {
  const id = await open(page, server, cudaFixture("oom-fragmented.all-whole"));
  const title = page.locator("#breakdown-title");
  await expect(title).toHaveText("At the OOM");
  await page.goto(`/s/${id}/peak`);
  await settled(page);
  await expect(title).toHaveText("At the peak");
  await page.getByRole("button", { name: /^(Go to|Next) OOM/ }).click();
  await expect(title).toHaveText("At the OOM");
  await page.goBack();
  await expect(title).toHaveText("At the peak");
});

test("a link that names a cursor keeps it under /peak, and its address stops promising the peak", async ({
  page,
  server,
}) => {
  const id = await open(page, server, RESNET, "/peak?cursor=10");
  await expect(page.locator("#breakdown-when")).toContainText("event 10");
  await expect(page).toHaveURL(`/s/${id}?cursor=10`);
});

test("no label of the chart covers another, wherever the peak is", async ({ page, server }) => {
  await page.addInitScript(() => {
    const { roundRect, scale } = CanvasRenderingContext2D.prototype;
    Object.assign(CanvasRenderingContext2D.prototype, {
      // A repaint begins with `scale`, and each label lies on a rounded patch.
      scale(...factors) {
        this.canvas.patches = [];
        scale.apply(this, factors);
      },
      roundRect(...box) {
        this.canvas.patches.push(box);
        roundRect.apply(this, box);
      },
    });
  });
  const id = await open(page, server, cudaFixture("oom-full.all-whole"));
  const [{ peak_event: peak }] = (await (await page.request.get(`/api/v1/snapshots/${id}`)).json()).devices;
  for (const [from, to] of [
    [peak - 1, peak + 100],
    [peak - 100, peak + 1],
  ]) {
    await page.goto(`/s/${id}?levels=allocated,reserved&from=${from}&to=${to}`);
    await settled(page);
    const patches = await page.locator("#marks").evaluate((canvas) => canvas.patches);
    expect(patches, "the peak, the capacity and two levels").toHaveLength(4);
    const covers = ([x, y, width, height], [left, top, ...size]) =>
      x < left + size[0] && left < x + width && y < top + size[1] && top < y + height;
    for (const patch of patches) expect(patches.filter((other) => covers(patch, other))).toEqual([patch]);
  }
});

test("the device picker changes the device", async ({ page, server }) => {
  await open(page, server, stateFile([100, 400]));
  await expect(page.getByRole("heading", { level: 1 })).toContainText("400 B");
  await page.locator("#devices summary").click();
  await clickThrough(page.getByRole("link", { name: /GPU 0/ }));
  await expect(page.getByRole("heading", { level: 1 })).toContainText("100 B");
  await expect.poll(() => figures(page.getByRole("tabpanel"))).toEqual([{ name: "No stack", bytes: [100] }]);
});

test("a CUDA graph's pool shows as held", async ({ page, server }) => {
  await open(page, server, cudaFixture("gpt-cuda-graph.all-whole"), "?cursor=999999");
  await expect(page.locator("#breakdown")).toContainText("Held by private pools");
});

test("a lost server gets a message, and the page recovers", async ({ page, server }) => {
  // A route that is added to an open page can miss its next request.
  let isLost = false;
  await page.route("**/api/**", (route) => (isLost ? route.abort() : route.continue()));
  await open(page, server, RESNET, "?cursor=10");
  isLost = true;
  await page.keyboard.press("ArrowRight");
  await expect(page.locator("#problem")).toContainText("The server cannot be reached");
  await settled(page);
  isLost = false;
  await page.getByRole("button", { name: "Try again" }).click();
  await expect(page.locator("#breakdown-when")).toContainText("event 11");
  await expect(page.locator("#problem")).toBeHidden();
});

test("a tab that could not be loaded says so", async ({ page, server }) => {
  await page.route("**/steps?*", (route) => route.abort());
  await open(page, server, RESNET);
  await page.getByRole("tab", { name: "Steps" }).click();
  await expect(page.locator("#problem")).toBeInViewport();
  const placeholder = await page
    .getByRole("tabpanel")
    .evaluate((panel) => getComputedStyle(panel, "::after").content);
  expect(placeholder).toContain("could not be loaded");
});
