// The home page's library, and what people write about an upload.

import { execSync } from "node:child_process";

import {
  clickThrough,
  dropAndOpen,
  expect,
  expectAccessible,
  fixture,
  readClipboard,
  test,
} from "./helpers.js";
import { chartPoint, settled } from "./snapshot.js";

const SMALL = fixture("linear-loop.python-whole");
const LARGE = fixture("qwen-adamw-b16.python-whole");

async function choose(page, item) {
  await page.getByLabel("More", { exact: true }).click();
  await page.getByRole("button", { name: item }).click();
}

test("the library is searched as you type, sorted, filtered and compared", async ({ page, startServer }) => {
  const server = await startServer();
  const first = await server.upload(LARGE, { title: "Baseline", tags: "h100" });
  const second = await server.upload(SMALL, { title: "Tiny" });
  const names = page.locator(".library tbody a.truncate");
  await page.goto(server.url);
  await expect(names).toHaveText(["Tiny", "Baseline"]);
  await expect(page.getByRole("row", { name: "Baseline" })).toContainText("860 MiB");
  await expectAccessible(page);

  await clickThrough(page.getByRole("link", { name: "Name", exact: true }));
  await expect(names).toHaveText(["Baseline", "Tiny"]);
  await page.getByRole("searchbox").pressSequentially("tin");
  await expect(names).toHaveText(["Tiny"]);
  await page.reload();
  await expect(names).toHaveText(["Tiny"]);
  await page.getByRole("searchbox").clear();
  await expect(names).toHaveCount(2);
  await clickThrough(page.getByRole("link", { name: "h100" }));
  await expect(names).toHaveText(["Baseline"]);
  await clickThrough(page.getByRole("link", { name: "Remove the tag filter" }));

  await expect(page.getByRole("button", { name: "Compare" })).toBeDisabled();
  await page.getByLabel("Compare Baseline").check();
  await page.getByRole("searchbox").fill("tin");
  await expect(names).toHaveText(["Tiny"]);
  await page.getByLabel("Compare Tiny").check();
  await page.getByRole("button", { name: "Compare 2" }).click();
  await expect(page).toHaveURL(`${server.url}/compare?s=${first.id}&s=${second.id}`);
});

test("a search that fails says why, and the next one recovers", async ({ page }) => {
  await page.route(/q=/, (route) => route.abort(), { times: 1 });
  await page.goto("/");
  await page.getByRole("searchbox").fill("nothing");
  await expect(page.getByRole("alert")).toContainText("The server cannot be reached");
  await page.getByRole("searchbox").fill("nothing at all");
  await expect(page.getByText("No upload matches.")).toBeVisible();
});

test("what is typed before a page's script has arrived is searched for", async ({ page }) => {
  const held = [];
  await page.route("**/home.js", (route) => held.push(route));
  await page.goto("/", { waitUntil: "commit" });
  await page.getByRole("searchbox").fill("nothing at all");
  await expect.poll(() => held.length).toBe(1);
  await held[0].continue();
  await expect(page.getByText("No upload matches.")).toBeVisible();
});

test("a link that only this machine can open says so", async ({ page, server, startServer }) => {
  const hosted = await startServer("--public-url", "http://lab.test");
  for (const each of [server, hosted]) {
    await page.goto(each.url);
    await expect(page.getByText("only on this machine")).toBeVisible({ visible: each === server });
    await page.goto(`${each.url}/estimate`);
    await page.getByRole("button", { name: "Copy link" }).click();
    await expect(page.locator("#toast")).toHaveText(each === server ? /only on this machine/ : "Link copied");
  }
});

test("the uploader labels a snapshot and deletes it, and its link then says so", async ({ page }) => {
  await page.goto("/");
  await dropAndOpen(page, SMALL);
  await choose(page, "Edit title");
  await page.getByLabel("Title", { exact: true }).fill("x".repeat(300));
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("alert")).toContainText("at most 200 characters");
  await expectAccessible(page);

  await page.getByLabel("Title", { exact: true }).fill("<i>Run</i> 7");
  await page.getByLabel("Tags", { exact: true }).fill("a&b, c");
  await page.getByRole("textbox", { name: "Note" }).fill("Before the fix");
  await page.getByLabel("Unlisted").check();
  await clickThrough(page.getByRole("button", { name: "Save" }));
  await expect(page.getByRole("banner")).toContainText(/<i>Run<\/i> 7\s*Unlisted\s*a&b\s*c/);
  await expect(page.locator("#upload-note")).toHaveText("Before the fix");

  const link = page.url();
  await choose(page, "Delete…");
  await page.getByRole("button", { name: "Delete", exact: true }).click();
  await expect(page).toHaveURL("/");
  await page.goto(link);
  await expect(page.getByRole("heading")).toHaveText("Deleted");
});

test("another browser needs the delete token", async ({ page, server }) => {
  const { url, delete_token } = await server.upload(SMALL);
  await page.goto(url);
  await choose(page, "Delete…");
  await page.getByLabel("Delete token").fill("guess");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("Only its uploader");
  await page.getByLabel("Delete token").fill(delete_token);
  await page.keyboard.press("Enter");
  await expect(page).toHaveURL("/");
});

test("an admin's token deletes in that dialog too", async ({ page, startServer }) => {
  const server = await startServer("--admin-token", "the admin's token");
  await page.goto((await server.upload(SMALL)).url);
  await choose(page, "Delete…");
  await page.getByLabel("Delete token").fill("the admin's token");
  await page.keyboard.press("Enter");
  await expect(page.getByText("Nothing here yet")).toBeVisible();
});

test("the home page's curl line prints the link and its delete token", async ({ page }) => {
  await page.goto("/");
  const line = (await page.getByLabel("the curl command", { exact: true }).textContent()).replace(
    "profile.pkl",
    SMALL,
  );
  const printed = execSync(line, { encoding: "utf8", stdio: "pipe", env: { ...process.env, no_proxy: "*" } });
  const [, token] = printed.match(/^vramscope-delete-token: (\w+)/im);
  await page.goto(printed.trim().split("\n").at(-1));
  await choose(page, "Delete…");
  await page.getByLabel("Delete token").fill(token);
  await page.keyboard.press("Enter");
  await expect(page).toHaveURL("/");
});

test("saving from an older page erases nothing unseen, and Cancel keeps nothing", async ({ page }) => {
  await page.goto("/");
  await dropAndOpen(page, SMALL);
  const route = `/api/v1/snapshots/${new URL(page.url()).pathname.split("/")[2]}`;
  const labels = async () => (await page.request.get(`${route}/labels`)).json();
  const [save, title] = [
    page.getByRole("button", { name: "Save" }),
    page.getByLabel("Title", { exact: true }),
  ];
  await page.request.patch(route, { data: { note: "Theirs", unlisted: true } });

  await choose(page, "Edit title");
  await page.getByLabel("Tags", { exact: true }).fill("cancelled");
  await page.getByRole("button", { name: "Cancel" }).click();
  await choose(page, "Edit title");
  await title.fill("Mine");
  await clickThrough(save);
  expect(await labels()).toMatchObject({ title: "Mine", tags: [], note: "Theirs", unlisted: true });

  await page.request.patch(route, { data: { title: "<b>Newer</b>" } });
  await choose(page, "Edit title");
  await title.fill("Mine again");
  await save.click();
  await expect(page.getByRole("alert")).toContainText("Their title: <b>Newer</b>");
  expect((await labels()).title).toBe("<b>Newer</b>");
  await clickThrough(save);
  expect((await labels()).title).toBe("Mine again");
});

test("a pinned note takes a teammate to its instant", async ({ page, server }) => {
  const { url, peak_url } = await server.upload(LARGE);
  await page.goto(peak_url);
  await settled(page);
  await page.mouse.click(...(await chartPoint(page, 0.3, 0.1)));
  await expect(page).not.toHaveURL(peak_url);
  const view = () => Object.fromEntries(new URL(page.url()).searchParams);
  const instant = view();
  await page.getByRole("button", { name: "Pin note" }).click();
  await page.getByLabel("After event").fill("The <b>spike</b>");
  await page.keyboard.press("Enter");
  const pins = page.getByRole("list", { name: "Pinned notes" });
  await expect(pins).toContainText("The <b>spike</b>");

  await page.goto(url);
  await pins.getByRole("button", { name: "spike" }).click();
  await expect.poll(view).toEqual(instant);
  await pins.getByRole("button", { name: "Remove note 1" }).click();
  await expect(pins).toBeHidden();
  await expectAccessible(page);

  await page.reload();
  await page.getByText("Removed notes (1)").click();
  await page.getByRole("button", { name: "Restore" }).click();
  await expect(pins).toContainText("The <b>spike</b>");
  await expect(page.getByText("Removed notes")).toBeHidden();
});

test("the recorder's commands are copied with this server's address in them", async ({ page, server }) => {
  await page.goto("/");
  await page.getByRole("button", { name: "Copy the recorder's commands" }).click();
  expect(await readClipboard(page)).toContain(`--server ${server.url} `);
});

test("the chosen theme outlasts the page", async ({ page }) => {
  await page.goto("/");
  await page.getByRole("button", { name: "Switch between light and dark" }).click();
  await page.reload();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
});

test("scripts write sizes as the server does", async ({ page }) => {
  await page.goto("/");
  const shown = await page.evaluate(async () => {
    const { formatBytes } = await import(new URL("lib/format.js", document.scripts[0].src));
    return [0, 1023, 1024, 1152, 10 * 2 ** 20 - 1, 860 * 2 ** 20, 2_290_095_104].map(formatBytes);
  });
  expect(shown).toEqual(["0 B", "1023 B", "1.00 KiB", "1.12 KiB", "10.0 MiB", "860 MiB", "2.13 GiB"]);
});

test("ticks outlast a page of the library, and stop at what can be compared", async ({
  page,
  startServer,
}) => {
  const server = await startServer();
  for (let number = 0; number < 30; number += 1) await server.upload(SMALL, { name: `step${number}` });
  await page.goto(`${server.url}/?sort=name`);
  const boxes = page.locator(".library").getByRole("checkbox");
  for (let row = 0; row < 5; row += 1) await boxes.nth(row).check();
  await clickThrough(page.getByRole("link", { name: "Next" }));
  for (let row = 0; row < 3; row += 1) await boxes.nth(row).check();
  await expect(boxes.nth(3)).toBeDisabled();
  await expect(page.getByText("At most 8")).toBeVisible();
  await clickThrough(page.getByRole("button", { name: "Compare 8" }));
  await expect(page.locator(".runs .words a")).toHaveText(
    [0, 1, 2, 3, 4, 25, 26, 27].map((number) => `step${number}`),
  );

  await page.goBack();
  await expect(boxes.first()).toBeChecked();
  await page.getByRole("button", { name: "Untick all" }).click();
  await expect(boxes.first()).not.toBeChecked();
  await expect(boxes.nth(3)).toBeEnabled();
});

test("a long title leaves room for tags, and the bars have a legend", async ({ page, startServer }) => {
  const server = await startServer();
  const { url } = await server.upload(LARGE, {
    title: "A very long title ".repeat(11),
    tags: "h100,baseline",
  });
  const expectTags = async () => {
    for (const name of ["h100", "baseline"])
      await expect(page.getByRole("link", { name })).toBeInViewport({ ratio: 0.99 });
  };
  await page.goto(url);
  await expectTags();
  await page.goto(server.url);
  await expectTags();
  const parts = await page.locator(".library .stacked-bar title").allTextContents();
  await expect(page.locator("#comparison .legend li")).toHaveText(parts.map((part) => part.split(":")[0]));
  await page.setViewportSize({ width: 390, height: 844 });
  await expectTags();
});
