// Numbers as people read them. Sizes and shares match `model::Bytes` and `model::Percent` to the digit.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const KIB = 1024;

/** By the number of decimals. Rust rounds a tie to the even digit, which `toFixed` does not. */
const FIXED = [0, 1, 2].map(
  (decimals) =>
    new Intl.NumberFormat("en", {
      minimumFractionDigits: decimals,
      maximumFractionDigits: decimals,
      roundingMode: "halfEven",
      useGrouping: false,
    }),
);

/**
 * Three significant digits: `860 MiB`, `2.13 GiB`.
 * @param {number} bytes
 * @returns {string}
 */
export function formatBytes(bytes) {
  if (bytes < 0) return `−${formatBytes(-bytes)}`;
  let power = 0;
  while (bytes >= KIB ** (power + 1)) power += 1;
  const value = bytes / KIB ** power;
  const decimals = power === 0 ? 0 : [9.995, 99.95].filter((limit) => value < limit).length;
  return `${FIXED[decimals].format(value)} ${UNITS[power]}`;
}

/**
 * Only nothing is `0%`, and only everything `100%`.
 * @param {number} part
 * @param {number} whole
 */
export function formatPercent(part, whole) {
  const percent = Math.round((100 * part) / Math.max(whole, 1));
  if (percent === 0 && part > 0) return "<1%";
  if (percent === 100 && part < whole) return ">99%";
  return `${percent}%`;
}

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en");
}
