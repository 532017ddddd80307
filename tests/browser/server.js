// The real server, on a free port and with a data folder of its own.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";

export const BINARY = process.env.VRAMSCOPE_BINARY ?? "target/debug/vramscope";

export class Server {
  dataDir = mkdtempSync(join(tmpdir(), "vramscope-"));
  address = "127.0.0.1:0";

  constructor(options = []) {
    this.options = options;
  }

  get url() {
    return `http://${this.address}`;
  }

  async start() {
    const options = ["serve", "--listen", this.address, "--data-dir", this.dataDir, ...this.options];
    // The developer's own settings may name a real database.
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("VRAMSCOPE_"));
    const env = { ...Object.fromEntries(inherited), VRAMSCOPE_LOG: "warn" };
    this.process = spawn(BINARY, options, { env, stdio: ["ignore", "pipe", "inherit"] });
    for await (const line of createInterface(this.process.stdout)) {
      this.address = line.match(/http:\/\/([^\s/]+)/)[1];
      return this;
    }
    throw new Error("The server did not start");
  }

  async kill() {
    this.process.kill("SIGKILL");
    await once(this.process, "exit");
  }

  /** Comes back on the same port, with the same data. */
  async restart() {
    await this.kill();
    await this.start();
  }

  async dispose() {
    await this.kill();
    rmSync(this.dataDir, { recursive: true });
  }

  /** Resolves to the API's answer: `id`, `url`, `peak_url`, `delete_token`. */
  async upload(file, params = {}, headers = {}) {
    const query = new URLSearchParams({ name: basename(file), ...params });
    const options = { method: "POST", headers, body: readFileSync(file) };
    const response = await fetch(`${this.url}/api/v1/snapshots?${query}`, options);
    if (response.status !== 201) throw new Error(await response.text());
    return response.json();
  }
}
