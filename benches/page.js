// Measures the snapshot page at 100k and 10M events side by side, and prints Markdown.
//
// Usage: node benches/page.js [FOLDER]
// It needs a release build, `npm ci`, and the inputs that `benches/run.py` leaves in FOLDER (target/bench).

import { spawnSync } from "node:child_process";
import { createReadStream } from "node:fs";
import { join } from "node:path";

import { chromium } from "@playwright/test";

import config from "../playwright.config.js";

process.env.VRAMSCOPE_BINARY ??= "target/release/vramscope";
const { Server } = await import("../tests/browser/server.js");

const FOLDER = process.argv[2] ?? "target/bench";
const REQUESTS = 41;
const FRAMES = 60;
const DROPS = 3;
const BARE_LOAD =
  "import gc, os, pickle, sys; gc.disable(); kept = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)";

/** @typedef {{id: string, events: number}} Upload */

/**
 * Each gets the trace's length and a share that differs from one request to the next.
 * @type {Record<string, (events: number, share: number) => string>}
 */
const QUERIES = {
  "Chart by category": (events, share) => `chart?${half(events, share)}`,
  "Chart by line": (events, share) => `chart?mode=line&${half(events, share)}`,
  "Chart by allocation": (events, share) => `chart?mode=allocation&${half(events, share)}`,
  "Chart over time": (events, share) => `chart?x=time&${half(events, share)}`,
  "Chart with a search": (events, share) => `chart?q=attention&${half(events, share)}`,
  "Chart of 5,000 events": (events, share) =>
    `chart?from=${at(events, share)}&to=${at(events, share) + 5000}`,
  Breakdown: (events, share) => `state?cursor=${at(events, share)}`,
  "Code tab": (events, share) => `lines?cursor=${at(events, share)}`,
  "Flame graph": (events, share) => `flame?cursor=${at(events, share)}`,
  "A page of all allocations": (_, share) => `allocations?scope=all&page=${at(500, share)}`,
};

/** @type {(events: number, share: number) => number} */
const at = (events, share) => Math.floor(events * share);
/** @type {(events: number, share: number) => string} */
const half = (events, share) => `width=1200&from=${at(events, share / 2)}&to=${at(events, (1 + share) / 2)}`;
/** @type {(values: number[]) => number} */
const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
/** @type {(...cells: string[]) => void} */
const printRow = (...cells) => console.log(`| ${cells.join(" | ")} |`);

/** @param {() => unknown} work */
async function millisecondsOf(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/**
 * @param {string} name
 * @param {number[]} values At 100k and at 10M.
 * @param {string} unit
 */
function printPair(name, [small, large], unit) {
  printRow(name, `${small.toFixed(1)} ${unit}`, `${large.toFixed(1)} ${unit}`, (large / small).toFixed(1));
}

/**
 * @param {string} url
 * @param {string} name
 * @returns {Promise<Upload>}
 */
async function upload(url, name) {
  const options = { method: "POST", body: createReadStream(join(FOLDER, `${name}.pickle`)), duplex: "half" };
  const { id } = await (await fetch(`${url}/api/v1/snapshots`, options)).json();
  const { devices } = await (await fetch(`${url}/api/v1/snapshots/${id}`)).json();
  return { id, events: devices[0].events };
}

/**
 * The two files take turns. The first request builds an index, and the median leaves it out.
 * @param {string} url
 * @param {Upload[]} uploads
 */
async function measureQueries(url, uploads) {
  for (const [name, query] of Object.entries(QUERIES)) {
    const times = uploads.map(() => /** @type {number[]} */ ([]));
    for (let turn = 0; turn < REQUESTS; turn += 1) {
      for (const [index, { id, events }] of uploads.entries()) {
        const link = `${url}/api/v1/snapshots/${id}/${query(events, turn / REQUESTS)}`;
        const ask = async () => {
          const response = await fetch(link, { headers: { "accept-encoding": "identity" } });
          if (!response.ok) throw new Error(await response.text());
          await response.arrayBuffer();
        };
        times[index].push(await millisecondsOf(ask));
      }
    }
    printPair(name, times.map(median), "ms");
  }
}

/**
 * Runs in the page: from each turn of the wheel's frame until the canvas holds the new pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} frames
 */
async function zoomFrames(canvas, frames) {
  const [{ x, y }, times] = [canvas.getBoundingClientRect(), []];
  for (let frame = 0; frame < frames; frame += 1) {
    const began = new Promise((resolve) => requestAnimationFrame(() => resolve(performance.now())));
    const wheel = { deltaY: frame < frames / 2 ? -20 : 15, clientX: x + 400, clientY: y + 80, bubbles: true };
    canvas.dispatchEvent(new WheelEvent("wheel", wheel));
    await new Promise(requestAnimationFrame);
    canvas.getContext("2d").getImageData(0, 0, 1, 1);
    times.push(performance.now() - (await began));
  }
  return times;
}

/**
 * @param {import("@playwright/test").Browser} browser
 * @param {string} link
 */
async function measurePage(browser, link) {
  const page = await browser.newPage({ viewport: config.use.viewport });
  await page.goto(link, { waitUntil: "networkidle" });
  const frame = median(await page.locator(".painted #plot").evaluate(zoomFrames, FRAMES));
  await page.waitForURL(/from=/, { waitUntil: "networkidle" });
  const session = await page.context().newCDPSession(page);
  await session.send("HeapProfiler.collectGarbage");
  const { usedSize } = await session.send("Runtime.getHeapUsage");
  await page.close();
  return { frame, heap: usedSize / 2 ** 20 };
}

/**
 * On a new server, which has never seen the file.
 * @param {import("@playwright/test").Browser} browser
 * @param {string} file
 */
async function dropToChart(browser, file) {
  const [server, page] = await Promise.all([
    new Server().start(),
    browser.newPage({ viewport: config.use.viewport }),
  ]);
  await page.goto(server.url, { waitUntil: "networkidle" });
  const time = await millisecondsOf(async () => {
    await page.locator("input[type=file]").first().setInputFiles(file);
    await page.waitForFunction(() => document.querySelector("#chart.painted"));
  });
  await Promise.all([page.close(), server.dispose()]);
  return time;
}

const browser = await chromium.launch(config.use.launchOptions);
const server = await new Server(["--cache", "8GiB"]).start();
try {
  const uploads = [await upload(server.url, "100k-python"), await upload(server.url, "10M-python")];
  printRow("", "100k events", "10M events", "Ratio");
  printRow("---", "---:", "---:", "---:");
  await measureQueries(server.url, uploads);
  for (const mode of ["category", "allocation"]) {
    const pages = [];
    for (const { id } of uploads)
      pages.push(await measurePage(browser, `${server.url}/s/${id}?mode=${mode}`));
    const [frames, heaps] = ["frame", "heap"].map((key) => pages.map((page) => page[key]));
    printPair(`Zoom frame, by ${mode}`, frames, "ms");
    printPair(`Browser's heap, by ${mode}`, heaps, "MiB");
  }
  const [file, drops, loads] = [join(FOLDER, "1M-cpp.pickle"), [], []];
  for (let turn = 0; turn < DROPS; turn += 1) {
    drops.push(await dropToChart(browser, file));
    loads.push(await millisecondsOf(() => spawnSync("python3", ["-c", BARE_LOAD, file])));
  }
  const [drop, load] = [drops, loads].map((times) => (median(times) / 1000).toFixed(2));
  console.log(
    `\n1M events: ${drop} s from choosing the file to the painted chart; pickle.load takes ${load} s.`,
  );
} finally {
  await Promise.all([browser.close(), server.dispose()]);
}
