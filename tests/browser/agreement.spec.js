// Each part of the page, and each export, must describe the view that the user is looking at.

import { writeFileSync } from "node:fs";

import { aliveAt, exportedRows, total } from "./csv.js";
import { cudaFixture, expect, fixture, test } from "./helpers.js";
import { chartPoint, drag, figures, keyOf, open, settled, stateFile } from "./snapshot.js";

const RESNET = fixture("resnet18.python-whole");
const MIB = 1 << 20;

/** Writes a snapshot of one segment without a history. */
function segmentFile(blocks, segment = {}, more = {}) {
  let address = 0;
  const placed = blocks.map((block) => {
    address += block.size;
    return {
      address: address - block.size,
      requested_size: block.size,
      state: "active_allocated",
      frames: [],
      ...block,
    };
  });
  const segments = [
    {
      device: 0,
      address: 0,
      total_size: address,
      stream: 0,
      segment_type: "large",
      blocks: placed,
      ...segment,
    },
  ];
  const file = test.info().outputPath("segment.json");
  writeFileSync(file, JSON.stringify({ segments, device_traces: [], ...more }));
  return file;
}

async function exported(page, id, format, query) {
  return page.request.get(`/api/v1/snapshots/${id}/export/${format}?${query}`);
}

/** Where the events lie in the window, at a share of the chart's height. */
async function pointOfEvent(page, events, event, down) {
  const { x, y, width, height } = await page.locator("#chart").boundingBox();
  return [x + 62 + ((event + 1) / (events + 1)) * (width - 74), y + down * height];
}

test("the search for a line counts no other line", async ({ page, server }) => {
  const at = (file, line, size) => ({ size, frames: [{ filename: `/src/${file}`, line, name: "forward" }] });
  const file = segmentFile([
    at("model.py", 39, 2 * MIB),
    at("model.py", 399, 4 * MIB),
    at("base_model.py", 39, 8 * MIB),
  ]);
  await open(page, server, file, "?q=model.py:39");
  await expect(page.locator("#matches")).toHaveText("2.00 MiB (14%) in 1 block");
});

test("a line shows its source text where the file has it", async ({ page, server }) => {
  const frames = [{ filename: "/src/model.py", line: 39, name: "forward" }];
  const vramscope = { version: 1, sources: [["/src/model.py", 39, "x = self.mlp(x)"]] };
  await open(page, server, segmentFile([{ size: MIB, frames }], {}, { vramscope }), "?tab=code");
  await expect(page.getByRole("row", { name: "model.py:39" })).toContainText("x = self.mlp(x)");
});

test("a click on the highlighted matches selects one of them", async ({ page, server }) => {
  const id = await open(page, server, RESNET, "?category=activations&q=batchnorm.py&from=2380&to=2390");
  await page.mouse.click(...(await chartPoint(page, 0.5, 0.72)));
  const block = Number(await keyOf(page, "block"));
  const query = `cursor=${await keyOf(page, "cursor")}&q=batchnorm.py`;
  const { rows } = await (await page.request.get(`/api/v1/snapshots/${id}/allocations?${query}`)).json();
  expect(rows.map((row) => row.id)).toContain(block);
});

test("summaries and pictures describe the cursor and say what is highlighted", async ({ page, server }) => {
  const { id } = await server.upload(RESNET);
  const activations = aliveAt(exportedRows(RESNET), 1800).filter(
    ({ category }) => category === "activations",
  );
  const size = `${Math.round(total(activations) / MIB)} MiB`;
  for (const format of ["markdown", "html"]) {
    const text = await (await exported(page, id, format, "cursor=1800&from=1700&to=1900")).text();
    expect(text).toMatch(new RegExp(`At event 1800 \\(forward, step 2\\)[^]*Activations[^\\d]*${size}`));
  }
  const narrowed = "category=activations&q=conv&min_size=1048576";
  expect(await (await exported(page, id, "svg", narrowed)).text()).toMatch(
    /Only Activations\. Highlighted: “conv”, at least 1\.00 MiB, with [\d.]+ MiB at the peak\./,
  );
  expect(await (await exported(page, id, "markdown", narrowed)).text()).toContain("of: Activations, “conv”");
});

test("pictures and the Perfetto trace carry the record_function ranges", async ({ page, server }) => {
  const { id } = await server.upload(cudaFixture("gpt-annotated.all-whole"));
  const { annotations } = await (await page.request.get(`/api/v1/snapshots/${id}/chart`)).json();
  const widest = annotations[0].reduce((one, other) =>
    other.to - other.from > one.to - one.from ? other : one,
  );
  expect(await (await exported(page, id, "svg", "")).text()).toContain(widest.name);
  const { traceEvents } = await (await exported(page, id, "perfetto", "")).json();
  expect(traceEvents.filter(({ ph, tid }) => ph === "X" && tid > 3).map(({ name }) => name)).toContain(
    widest.name,
  );
});

test("a cut pickle reopens with the same phases", async ({ page, server }) => {
  const { id } = await server.upload(fixture("resnet18.none-whole"));
  const phases = async (id, query, shift) => {
    const chart = await (await page.request.get(`/api/v1/snapshots/${id}/chart?width=4000&${query}`)).json();
    return chart.phases.map(({ name, to }) => [name, Math.min(to, chart.to) - shift]);
  };
  for (const from of [900, 1400, 2500]) {
    const [query, cut] = [`from=${from}&to=${from + 700}`, test.info().outputPath(`${from}.pickle`)];
    writeFileSync(cut, await (await exported(page, id, "pickle", query)).body());
    expect(await phases((await server.upload(cut)).id, "", 0)).toEqual(await phases(id, query, from));
  }
});

test("Range starts on a whole step, snaps to one, and ranks by net gain", async ({ page, server }) => {
  const id = await open(page, server, fixture("resnet18-leak.python-whole"), "?tab=range");
  await expect(page.locator(".range-name")).toHaveText(/^step \d+: $/);
  const { steps, to } = await (await page.request.get(`/api/v1/snapshots/${id}/chart`)).json();
  const step = steps[2];
  for (const [down, slip] of [
    [0.3, -5],
    [0.3, 6],
    [0.91, 25],
    [0.97, -4],
  ]) {
    await page.goto(`/s/${id}`);
    await settled(page);
    const ends = await Promise.all(
      [step.from, step.to].map((event) => pointOfEvent(page, to + 1, event, down)),
    );
    await page.keyboard.down("Shift");
    await drag(page, [ends[0][0] + slip, ends[0][1]], [ends[1][0] - slip, ends[1][1]]);
    await page.keyboard.up("Shift");
    expect([await keyOf(page, "mark"), await keyOf(page, "cursor")].map(Number)).toEqual([
      step.from - 1,
      step.to,
    ]);
  }
  await expect(page.locator(".range-name")).toHaveText("step 3: ");
  const gains = (await figures(page.getByRole("tabpanel"))).slice(1).map(({ bytes }) => bytes.at(-1));
  expect(gains[0]).toBeGreaterThan(0);
  expect(gains).toEqual(gains.toSorted((one, other) => other - one));
  await page.getByRole("button", { name: "Previous step" }).click();
  await expect(page.locator(".range-name")).toHaveText("step 2: ");
});

test("the legend lists the bands that are drawn", async ({ page, server }) => {
  const query = "mode=layer&category=activations";
  const id = await open(page, server, RESNET, `?${query}`);
  const { bands } = await (
    await page.request.get(`/api/v1/snapshots/${id}/chart?${query}&width=4000`)
  ).json();
  const legend = await figures(page.locator("#breakdown"));
  expect(legend.map(({ name }) => name).sort()).toEqual(bands.map(({ name }) => name).sort());
  const activations = aliveAt(exportedRows(RESNET), 2390).filter(
    ({ category }) => category === "activations",
  );
  expect(legend.reduce((sum, { bytes }) => sum + bytes[0], 0)).toBe(total(activations));
  await expect(page.locator("#breakdown-title")).toContainText("Activations only");
});

test("a line stays selected when its layer no longer is", async ({ page, server }) => {
  await open(page, server, RESNET, "?tab=layers&layer=batch_norm");
  await page
    .getByRole("tabpanel")
    .getByRole("button", { name: /^resnet\.py/ })
    .first()
    .click();
  await keyOf(page, "line");
  await settled(page);
  const held = await page.locator("#matches").innerText();
  await page.getByRole("button", { name: "Remove Layer" }).click();
  await settled(page);
  await expect(page.locator("#matches")).toHaveText(held);
});

test("a double click resets the zoom and nothing else", async ({ page, server }) => {
  await open(page, server, RESNET, "?from=1000&to=2000&cursor=1500&block=7");
  await page.mouse.dblclick(...(await chartPoint(page, 0.3, 0.7)), { delay: 60 });
  await expect(page).not.toHaveURL(/from=/);
  await settled(page);
  expect(Object.fromEntries(new URL(page.url()).searchParams)).toEqual({ cursor: "1500", block: "7" });
});

test("held and in use each have one value", async ({ page, server }) => {
  const blocks = [
    { size: 4 * MIB, requested_size: 3 * MIB },
    { size: 2 * MIB, state: "active_pending_free" },
    { size: 8 * MIB, state: "inactive" },
  ];
  await open(page, server, segmentFile(blocks, { segment_pool_id: [0, 1] }), "?tab=allocator");
  const figure = (name) => page.locator(".allocator-figures > div", { hasText: name }).locator("dd");
  await expect(page.locator("h1")).toContainText("5.00 MiB in use");
  await expect(figure("In use")).toHaveText("5.00 MiB");
  await expect(figure("Held")).toHaveText("8.00 MiB");
  await expect(page.locator("#breakdown tr", { hasText: "Held" })).toContainText("8.00 MiB");
});

test("the match count leaves the tabs in one row", async ({ page, server }) => {
  await page.setViewportSize({ width: 940, height: 800 });
  await open(page, server, RESNET, "?q=conv&category=activations");
  const [tabs, search, matches] = await Promise.all(
    ["#tabs", "#search", "#matches"].map((part) => page.locator(part).boundingBox()),
  );
  expect(Math.abs(search.y - tabs.y)).toBeLessThan(5);
  expect(matches.height).toBeLessThan(25);
});

test("another GPU opens with the same mode, tab and search", async ({ page, server }) => {
  await open(page, server, stateFile([100, 200]), "?mode=allocation&tab=allocations&q=conv&block=0");
  await page.locator("#devices summary").click();
  await page.getByRole("link", { name: "GPU 0" }).click();
  await expect(page).toHaveURL(/\?device=0&mode=allocation&tab=allocations&q=conv$/);
});

test("in Allocator the arrow moves the cursor, and Enter acts on the event that it is at", async ({
  page,
  server,
}) => {
  const { born } = exportedRows(RESNET)[600];
  await open(page, server, RESNET, `?cursor=${born}`);
  await page.getByRole("tab", { name: "Allocator" }).click();
  await page.keyboard.press("ArrowLeft");
  await expect(page).toHaveURL(new RegExp(`cursor=${born - 1}&tab=allocator`));
  await settled(page);
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route("**/allocator?*", (route) => released.then(() => route.continue()));
  await page.getByRole("listbox").press("ArrowDown");
  await page.keyboard.press("Enter");
  release();
  expect(await keyOf(page, "block")).toBe("600");
});
