// The main path in a stock Firefox. Playwright needs a patched one, so Puppeteer drives it over WebDriver BiDi.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";

import puppeteer from "puppeteer-core";

import { onPath } from "../../playwright.config.js";
import { test as base, expect, fixture } from "./helpers.js";

const executablePath = process.env.FIREFOX ?? onPath("firefox-esr", "firefox");

/** Beyond these, Puppeteer's profile turns off updates, safe browsing and the health report. */
const NO_BACKGROUND_NETWORKING = {
  "app.normandy.enabled": false,
  "browser.region.network.url": "",
  "dom.push.connection.enabled": false,
  "extensions.systemAddon.update.enabled": false,
  "network.captive-portal-service.enabled": false,
  "network.dns.disablePrefetch": true,
  "network.trr.mode": 5,
  "services.settings.server": "data:,#remote-settings-dummy/v1",
  "toolkit.telemetry.enabled": false,
};

/** Whatever else Firefox asks for goes to this port. Loopback, and so the test's server, needs no proxy. */
function proxyAt(port) {
  return {
    "network.proxy.type": 1,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.http_port": port,
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.ssl_port": port,
    "network.proxy.failover_direct": false,
    "network.proxy.allow_bypass": false,
  };
}

const test = base.extend({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads the pattern to find dependencies.
  async firefox({}, use) {
    const deadEnd = createServer((connection) => connection.destroy()).listen(0, "127.0.0.1");
    await once(deadEnd, "listening");
    const firefox = await puppeteer.launch({
      browser: "firefox",
      executablePath,
      extraPrefsFirefox: { ...NO_BACKGROUND_NETWORKING, ...proxyAt(deadEnd.address().port) },
      defaultViewport: { width: 1366, height: 768 },
      timeout: 0,
    });
    await use(firefox);
    await firefox.close();
    deadEnd.close();
  },
});

function dropFile(page, file) {
  return page.evaluate(
    (base64) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(
        new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], "profile.pkl"),
      );
      for (const type of ["dragenter", "dragover", "drop"]) {
        document.body.dispatchEvent(new DragEvent(type, { dataTransfer, bubbles: true, cancelable: true }));
      }
    },
    readFileSync(file, "base64"),
  );
}

/** The chart's pixels and the breakdown's words, once no request is out and the canvas has had a frame. */
async function shown(page) {
  await page.waitForFunction(
    () => document.querySelector("#chart.painted") && !document.querySelector("[aria-busy=true]"),
  );
  return page.evaluate(async () => {
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
    return document.querySelector("#plot").toDataURL() + document.querySelector("#breakdown").innerText;
  });
}

/** The home page's search field takes the paste. */
async function readClipboard(page, server) {
  await page.goto(server.url);
  await page.focus("[name=q]");
  await page.keyboard.down(process.platform === "darwin" ? "Meta" : "Control");
  await page.keyboard.press("v");
  return (await page.waitForFunction(() => document.querySelector("[name=q]").value)).jsonValue();
}

test.skip(!executablePath, "Firefox is not installed");

test("in Firefox, a dropped file is zoomed, and its copied link shows the same", async ({
  firefox,
  server,
}) => {
  test.slow();
  const [page] = await firefox.pages();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  await page.goto(server.url);
  await Promise.all([page.waitForNavigation(), dropFile(page, fixture("resnet18.python-whole"))]);
  const whole = await shown(page);

  await page.hover("#chart");
  await page.mouse.wheel({ deltaY: -400 });
  await page.waitForFunction(() => location.search.includes("from="));
  const zoomed = await shown(page);
  expect(zoomed === whole, "the zoom changes nothing").toBe(false);

  await page.click("::-p-text(Copy link)");
  await page.goto(await readClipboard(page, server));
  expect((await shown(page)) === zoomed, "the link shows the same").toBe(true);
  expect(errors).toEqual([]);
});
