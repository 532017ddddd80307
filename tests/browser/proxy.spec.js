// Behind real nginx with the example configuration: under a path prefix, with a token, over plain http.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";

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

const TOKEN = "open-sesame";
const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };

test.skip(spawnSync("nginx", ["-v"], { env }).status !== 0, "nginx is not installed");

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

async function startNginx(port, server) {
  const example = readFileSync("deploy/nginx.conf", "utf8").replace("127.0.0.1:7878", server.address);
  const scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (use) => `${use}_temp_path ${use};`,
  );
  const site = `server { listen 127.0.0.1:${port};\n${example} }`;
  const main = "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}";
  writeFileSync(
    `${server.dataDir}/nginx.conf`,
    `${main} http { access_log off; ${scratch.join(" ")} ${site} }`,
  );
  const nginx = spawn("nginx", ["-p", server.dataDir, "-c", "nginx.conf"], { env, stdio: "inherit" });
  await expect(() => fetch(`http://127.0.0.1:${port}/vramscope/healthz`)).toPass({ timeout: 15_000 });
  return nginx;
}

function cursorOf(link) {
  return new URL(link).searchParams.get("cursor");
}

async function logIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await clickThrough(page.getByRole("button", { name: "Log in" }));
}

test("a snapshot is dropped and shared behind nginx", async ({ page, browser, startServer }) => {
  const port = await freePort();
  const base = `http://lab.test:${port}/vramscope`;
  const nginx = await startNginx(port, await startServer("--token", TOKEN, "--public-url", base));
  try {
    await page.goto(base);
    expect(await page.evaluate(() => isSecureContext)).toBe(false);
    await logIn(page, "wrong");
    await expect(page.getByRole("alert")).toContainText("not this server's token");
    await expectAccessible(page);

    const strays = [];
    page.on("response", (answer) => {
      if (answer.status() >= 400 || !answer.url().startsWith(base)) strays.push(answer.url());
    });
    await logIn(page, TOKEN);
    await expect(page.getByRole("button", { name: "Log out" })).toBeVisible();
    await dropAndOpen(page, fixture("resnet18.python-whole"));
    await expect(page).toHaveURL(/\/vramscope\/s\//);
    await settled(page);
    await page.mouse.click(...(await chartPoint(page, 0.3, 0.1)));
    await page.waitForURL(/\?/);
    await page.getByRole("button", { name: "Copy link" }).click();
    const link = await readClipboard(page);
    expect(link).toMatch(new RegExp(`^${base}/s/\\w+\\?.*cursor=\\d+`));
    expect(link).not.toContain(TOKEN);

    const teammate = await (await browser.newContext()).newPage();
    await teammate.goto(link);
    await expect(teammate).toHaveTitle(/^Log in/);
    await logIn(teammate, TOKEN);
    await expect(teammate).toHaveTitle(/resnet18/);
    expect(cursorOf(teammate.url())).toBe(cursorOf(page.url()));
    await teammate.context().close();

    await clickThrough(page.getByRole("link", { name: "vramscope" }));
    await expect(page.getByRole("link", { name: "resnet18" })).toBeVisible();
    expect(strays).toEqual([]);
    await page.getByRole("button", { name: "Log out" }).click();
    await expect(page).toHaveTitle(/^Log in/);
  } finally {
    nginx.kill();
  }
});
