import { clickThrough, dropFiles, expect, expectAccessible, fixture, leadsOn, test } from "./helpers.js";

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
