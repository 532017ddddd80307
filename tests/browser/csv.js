// The figures that the page must agree with, from the command line.

import { execFileSync } from "node:child_process";

import { BINARY } from "./server.js";

/** The CSV export's rows, with -1 and Infinity for events outside the trace. */
export function exportedRows(file) {
  const text = execFileSync(BINARY, ["export", file, "--format", "csv"], {
    encoding: "utf8",
    maxBuffer: 1e8,
  });
  const cells = (line) => line.split(/,(?=(?:[^"]*"[^"]*")*[^"]*$)/);
  const [header, ...lines] = text.trim().split("\n").map(cells);
  return lines
    .map((line) => Object.fromEntries(header.map((name, index) => [name, line[index]])))
    .map((row) => ({
      ...row,
      size: Number(row.size),
      born: Number(row.alloc_event || -1),
      died: Number(row.free_event || Infinity),
    }));
}

export function aliveAt(rows, event) {
  return rows.filter(({ born, died }) => born <= event && event < died);
}

export function total(rows) {
  return rows.reduce((sum, { size }) => sum + size, 0);
}
