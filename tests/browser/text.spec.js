// Users' text stays text in all that scripts draw. benches/trials/text.py reads what the server writes.

import { writeFileSync } from "node:fs";

import { dropFiles, expect, test } from "./helpers.js";
import { open, settled } from "./snapshot.js";

const TEXT = `<evil onevil=1>"onevil="1' onevil='1&amp;=1+1 显存 ذاكرة`;
const MIB = 1 << 20;

/** One block, which lives to the end, and whose frames and annotation are all `TEXT`. */
function hostileFile() {
  const frames = [{ filename: `/</script>/${TEXT}.py`, name: `</script>${TEXT}\x1b[2J`, line: 1 }];
  const [addr, size] = [64 * MIB, 20 * MIB];
  const entry = (action, time_us) => ({
    action,
    addr,
    size,
    stream: 0,
    time_us,
    frames,
    user_metadata: TEXT,
  });
  const blocks = [{ address: addr, size, requested_size: size, state: "active_allocated", frames }];
  const mark = (stage, time_us) => ({ name: TEXT, stage, device: 0, time_us });
  const snapshot = {
    segments: [{ device: 0, address: addr, total_size: size, stream: 0, segment_type: "large", blocks }],
    device_traces: [
      [entry("segment_alloc", 10), entry("alloc", 20), { ...entry("oom", 30), device_free: 0 }],
    ],
    external_annotations: [mark("START", 5), mark("END", 25)],
    allocator_settings: { PYTORCH_CUDA_ALLOC_CONF: TEXT },
  };
  const file = test.info().outputPath("hostile.json");
  writeFileSync(file, JSON.stringify(snapshot));
  return file;
}

async function expectOnlyText(page, where) {
  await expect(page.locator("evil, [onevil]"), where).toHaveCount(0);
}

test("frames, annotations and pins stay text in every tab", async ({ page, server }) => {
  const id = await open(page, server, hostileFile(), "?mode=line&block=0");
  await page.request.post(`/api/v1/snapshots/${id}/pins`, { data: { device: 0, event: 2, text: TEXT } });
  await page.reload();
  await settled(page);
  await expect(page.locator("#breakdown")).toContainText(TEXT);
  await expect(page.locator("#detail")).toContainText(`</script>${TEXT}`);
  await page.locator("#chart").hover();
  for (const tab of await page.getByRole("tab").all()) {
    await tab.click();
    await settled(page);
    await expectOnlyText(page, await tab.innerText());
  }
});

test("a file's name stays text in the upload dialog and the library", async ({ page, startServer }) => {
  const server = await startServer();
  await server.upload(hostileFile(), { title: TEXT, note: TEXT, tags: "<evil>" });
  await page.goto(server.url);
  await page.getByRole("searchbox").fill("onevil");
  await expect(page).toHaveURL(/q=onevil/);
  await expect(page.getByRole("link", { name: TEXT })).toBeVisible();
  await dropFiles(page, { name: TEXT, bytes: "not a snapshot" });
  await expect(page.getByRole("dialog")).toContainText(TEXT);
  await expectOnlyText(page, "the home page");
});
