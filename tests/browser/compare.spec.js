import {
  clickThrough,
  cudaFixture,
  dropFiles,
  expect,
  expectAccessible,
  fixture,
  leadsOn,
  test,
} from "./helpers.js";

const RESNETS = ["", "-amp", "-checkpointed", "-amp-checkpointed"].map((variant) =>
  fixture(`resnet18${variant}.python-whole`),
);

async function uploadAll(server, files) {
  const ids = [];
  for (const file of files) ids.push((await server.upload(file)).id);
  return ids;
}

test("four runs show on one page, and any can be the baseline", async ({ page, server }) => {
  const ids = await uploadAll(server, RESNETS);
  await page.goto(`/compare?${ids.map((id) => `s=${id}`).join("&")}`);
  await expect(page.locator("h1")).toContainText("D is the lowest");
  await expect(page.locator(".runs .stacked-bar")).toHaveCount(4);
  const plot = page.getByRole("region", { name: "A steady step" });
  await expect(plot.locator(".curve")).toHaveCount(4);
  await plot.locator("[data-curves]").hover();
  await expect(plot.locator(".readout")).toHaveText(/^A\d+ MiBB\d+ MiBC\d+ MiBD\d+ MiB$/);
  await expect(
    page.getByRole("region", { name: "By category" }).last().getByRole("row").nth(1),
  ).toContainText("Activations");
  await expectAccessible(page);

  await page.getByLabel("Actions for D").click();
  await page.getByRole("link", { name: "Make it the baseline" }).click();
  await expect(page.locator("h1")).toContainText("No run is below A");
});

test("the steady steps keep a scale of their own beside a spike", async ({ page, server }) => {
  const ids = await uploadAll(server, [RESNETS[0], cudaFixture("oom-device-full.python-whole")]);
  await page.goto(`/compare?${ids.map((id) => `s=${id}`).join("&")}`);
  const highestTick = (name) => page.getByRole("region", { name }).locator(".tick").last();
  await expect(highestTick("Whole traces")).toHaveText("100 GiB");
  await expect(highestTick("A steady step")).toHaveText(/^1\.\d+ GiB$/);
});

test("Compare opens a picker that takes a search, a link or a dropped file", async ({
  page,
  startServer,
}) => {
  const server = await startServer();
  const [plain, amp, checkpointed] = await uploadAll(server, RESNETS.slice(0, 3));
  await page.goto(`${server.url}/s/${plain}`);
  await clickThrough(page.getByRole("link", { name: "Compare" }));
  const candidates = page.locator("#candidates").getByRole("link");
  await expect(candidates).toHaveCount(2);
  await expectAccessible(page);
  await page.getByRole("searchbox").fill("amp");
  await expect(candidates).toHaveCount(1);
  await clickThrough(candidates);
  await expect(page).toHaveURL(`${server.url}/compare?s=${plain}&s=${amp}`);

  await clickThrough(page.getByRole("link", { name: "Add a snapshot" }));
  await page.getByRole("searchbox").fill(`${server.url}/s/${checkpointed}?cursor=7`);
  await leadsOn(page, () => page.getByRole("searchbox").press("Enter"));
  await expect(page).toHaveURL(/q=http/);
  await clickThrough(candidates);
  await expect(page.locator(".runs tbody tr")).toHaveCount(3);

  await dropFiles(page, RESNETS[3]);
  await expect(page.locator(".runs tbody tr")).toHaveCount(4);
});

const linkTo = (ids) => `/compare?${ids.map((id) => `s=${id}`).join("&")}`;

async function openComparison(page, server, ...names) {
  await page.goto(linkTo(await uploadAll(server, names.map(cudaFixture))));
}

test("runs that differ only in what they reserve are not the same", async ({ page, server }) => {
  await openComparison(page, server, "gpt2-ragged.python-whole", "gpt2-ragged-expandable.python-whole");
  await expect(page.locator("h1")).toHaveText(/reserved memory is .* lower .* 3\.14 GiB against 4\.35 GiB/);
  await expect(page.locator(".runs tbody tr")).toHaveText([/4\.35 GiB/, /3\.14 GiB\s+−1\.2\d GiB/]);
  await expect(page.getByRole("region", { name: "Reserved" }).locator(".curve")).toHaveCount(2);
});

test("a run that failed is neither the lowest nor a saving", async ({ page, server }) => {
  await openComparison(
    page,
    server,
    "gpt2-batch-x4.python-whole",
    "oom-full.all-whole",
    "gpt2-ragged.python-whole",
  );
  await expect(page.locator("h1")).toHaveText(/^B ran out of memory\. C's overall peak is .* lower than A's/);
  const failed = page.locator(".runs tbody tr").nth(1);
  await expect(failed).toContainText("over 2.81 GiB");
  await expect(failed).not.toContainText("−");
  await expectAccessible(page);
});

test("a comparison outlives a deleted member, and a link with too many", async ({ page, server }) => {
  const { id, delete_token } = await server.upload(RESNETS[0]);
  const others = await uploadAll(server, RESNETS.slice(1, 3));
  await page.request.delete(`/api/v1/snapshots/${id}`, {
    headers: { "vramscope-delete-token": delete_token },
  });
  await page.goto(linkTo([id, ...others]));
  await expect(page.locator(".banner")).toHaveText(/Snapshot 1 .* the baseline is another.* deleted/);
  await expect(page.locator(".runs tbody tr")).toHaveCount(2);

  await page.goto(linkTo([others[0], id]));
  await expect(page.getByRole("heading", { name: "Choose a snapshot to add" })).toBeVisible();
  await page.goto(linkTo(Array(6).fill(others).flat()));
  await expect(page.locator(".banner")).toContainText("leaves out 4 snapshots");
  await expect(page.locator(".runs tbody tr")).toHaveCount(8);
});

test("files of one name can be told apart", async ({ page, server }) => {
  const shown = async (...labels) => {
    const ids = [];
    for (const each of labels)
      ids.push((await server.upload(RESNETS[0], { name: "profile.pkl", ...each })).id);
    await page.goto(linkTo(ids));
    return page.locator(".runs .words").allInnerTexts();
  };
  expect(new Set(await shown({}, {}, {})).size).toBe(3);
  expect(await shown({ tags: "before" }, { tags: "after" })).toEqual([
    "profile.pkl before",
    "profile.pkl after",
  ]);
});
