// axe checks the text on a page, but not that on a canvas or in a state that no test visits. This checks the tokens.

import { expect, test } from "./helpers.js";

/** What WCAG's level AA asks of small text. */
const LEAST_RATIO = 4.5;
const GROUNDS = ["page", "surface", "sunken", "hover", "selected"];
const PAIRS = [
  ...["text", "muted", "accent", "danger", "warning", "good"].flatMap((ink) =>
    GROUNDS.map((ground) => [ink, ground]),
  ),
  ...["danger", "warning", "good"].map((tone) => [tone, `${tone}-soft`]),
  ["on-accent", "accent-fill"],
];

function luminance(colour) {
  const linear = (level) => (level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = colour.match(/\d+/g).map((byte) => linear(byte / 255));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

for (const colorScheme of ["light", "dark"]) {
  test(`every colour of text can be read on every ground of the ${colorScheme} theme`, async ({ page }) => {
    await page.emulateMedia({ colorScheme });
    await page.goto("/");
    const colours = await page.evaluate(async (pairs) => {
      const { themeColor } = await import(new URL("lib/theme.js", document.scripts[0].src));
      return pairs.map((pair) => pair.map((token) => themeColor(`--${token}`)));
    }, PAIRS);
    colours.forEach((pair, index) => {
      const [darker, lighter] = pair.map(luminance).sort((one, other) => one - other);
      const ratio = (lighter + 0.05) / (darker + 0.05);
      expect(ratio, PAIRS[index].join(" on ")).toBeGreaterThanOrEqual(LEAST_RATIO);
    });
  });
}
