// Numbers as people read them. Sizes and shares match `model::Bytes` and `model::Percent` to the digit.

export const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
export const KIB = 1024;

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
  return `${FIXED[decimals].format(value)} ${BYTE_UNITS[power]}`;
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

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {{bytes: number, count: number}} amount */
export function formatAmount({ bytes, count }) {
  return `${formatBytes(bytes)} in ${plural(count, "block")}`;
}

/**
 * `12.0 MiB (3%)`
 * @param {number} bytes
 * @param {number} wholeBytes
 */
export function formatShare(bytes, wholeBytes) {
  return `${formatBytes(bytes)} (${formatPercent(bytes, wholeBytes)})`;
}

/** @param {number} microseconds */
export function formatDuration(microseconds) {
  if (microseconds < 1e3) return `${Math.round(microseconds)} µs`;
  if (microseconds < 1e6) return `${(microseconds / 1e3).toFixed(2)} ms`;
  return `${(microseconds / 1e6).toFixed(3)} s`;
}

/** @param {number} event */
export function eventName(event) {
  return event < 0 ? "the start" : `event ${formatCount(event)}`;
}

/** @param {...unknown} parts Those that are false or empty are left out. */
export function dotted(...parts) {
  return parts.filter(Boolean).join(" · ");
}
