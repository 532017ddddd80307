// Links as they come out of a chat or a Markdown file.

import { expect, fixture, test } from "./helpers.js";

test("the punctuation after a link does not change its view", async ({ page, server }) => {
  const { id } = await server.upload(fixture("linear-loop.python-whole"));
  const cases = [
    [`/s/${id}`, ")."],
    [`/s/${id}/peak`, ">,"],
    [`/s/${id}?from=2&cursor=5`, ")."],
    [`/s/${id}?tab=steps`, "**。"],
    [`/s/${id}?q=linear`, ")."],
    [`/compare?s=${id}&s=${id}`, '"?'],
    ["/estimate?parameters=7B&gpu=h100", "`;"],
  ];
  for (const [route, stray] of cases) {
    const response = await page.goto(server.url + route + stray);
    expect([response.status(), page.url()]).toEqual([200, server.url + route]);
  }
});
