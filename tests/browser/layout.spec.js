// Every page on a laptop and on a phone, and the chart under fingers.

import { cudaFixture, expect, expectAccessible, fixture, test } from "./helpers.js";
import { chartPoint, keyOf, open, settled, windowOf } from "./snapshot.js";

const SCREENS = {
  laptop: { viewport: { width: 1366, height: 768 } },
  phone: { viewport: { width: 375, height: 700 }, hasTouch: true, isMobile: true },
};
const TITLE = "a_title_without_a_space_that_is_far_too_long_for_a_line_of_any_phone".repeat(2);

/** A phone zooms out to fit a wide page, so the width to compare with is the screen's. */
async function expectFits(page, what) {
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  expect(width, `the width of ${what}`).toBe(page.viewportSize().width);
}

async function expectMenusFit(page) {
  for (const menu of await page.locator("details.menu:visible").all()) {
    await menu.locator("summary").click();
    const { x, width } = await menu.locator(".menu-items").boundingBox();
    const name = await menu.locator("summary").textContent();
    expect(x >= 0 && x + width <= page.viewportSize().width, `the menu ${name} is on the screen`).toBe(true);
    await page.keyboard.press("Escape");
  }
}

for (const [screen, options] of Object.entries(SCREENS)) {
  test.describe(`on a ${screen}`, () => {
    test.use(options);

    test("no tab or menu of a snapshot reaches past the screen", async ({ page, server }) => {
      const { url } = await server.upload(cudaFixture("gpt2.python-whole"), { title: TITLE, tags: "a,b" });
      await page.goto(`${url}?from=100&to=900&q=conv&min_size=1024&gpu=t4`);
      await settled(page);
      await expectMenusFit(page);
      for (const tab of await page.getByRole("tab").all()) {
        await tab.click();
        await settled(page);
        await expectFits(page, await tab.textContent());
      }
    });

    test("no other page reaches past the screen", async ({ page, startServer }) => {
      const server = await startServer();
      const upload = (name, headers) =>
        server.upload(cudaFixture(name), { name: `${TITLE}${name}` }, headers);
      const [first, second] = [await upload("gpt2.python-whole"), await upload("oom-full.all-whole")];
      const run = { "vramscope-run": "a-key-that-two-ranks-share" };
      const [{ url }] = [await upload("gpt2.python-whole", run), await upload("oom-full.all-whole", run)];
      const compare = `/compare?s=${first.id}`;
      for (const route of [
        "/",
        "/estimate?parameters=7B&gpu=t4",
        compare,
        `${compare}&s=${second.id}&q=`,
        url,
        "/nowhere",
      ]) {
        await page.goto(new URL(route, server.url).href);
        await expectFits(page, route);
        await expectMenusFit(page);
      }
    });
  });
}

test.describe("with fingers", () => {
  test.use(SCREENS.phone);

  /** Each finger moves from one share of the chart's width to another. */
  async function swipe(page, ...fingers) {
    const STEPS = 6;
    const devtools = await page.context().newCDPSession(page);
    for (let step = 0; step <= STEPS; step += 1) {
      const shares = fingers.map(([from, to]) => from + ((to - from) * step) / STEPS);
      const points = await Promise.all(shares.map((share) => chartPoint(page, share, 0.4)));
      const touchPoints = points.map(([x, y], id) => ({ x, y, id }));
      await devtools.send("Input.dispatchTouchEvent", {
        type: step === 0 ? "touchStart" : "touchMove",
        touchPoints,
      });
    }
    await devtools.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
  }

  test("a pinch zooms the chart and not the page, a swipe pans it, and a tap sets the cursor", async ({
    page,
    server,
  }) => {
    const id = await open(page, server, fixture("resnet18.python-whole"));
    const [{ events }] = (await (await page.request.get(`/api/v1/snapshots/${id}`)).json()).devices;
    const share = async () => {
      const [from, to] = await windowOf(page);
      return (to - from) / events;
    };
    await page.locator("#chart").scrollIntoViewIfNeeded();
    await swipe(page, [0.5, 0.3], [0.7, 0.9]);
    await expect.poll(share).toBeCloseTo(1 / 3, 2);
    expect(await page.evaluate(() => visualViewport.scale)).toBe(1);

    const [from] = await windowOf(page);
    await swipe(page, [0.8, 0.4]);
    await expect.poll(async () => (await windowOf(page))[0]).toBeGreaterThan(from);
    await page.touchscreen.tap(...(await chartPoint(page, 0.5, 0.4)));
    expect(Number(await keyOf(page, "cursor"))).toBeGreaterThan(from);
    await expect(page.locator("#tooltip")).toBeHidden();

    await swipe(page, [0.25, 0.55], [0.95, 0.6]);
    await expect(page).not.toHaveURL(/from=/);
    await expectAccessible(page);
  });
});
