// Sends one file, and follows first its bytes and then its analysis.

import { ApiError, getJson } from "../lib/api.js";
import { path } from "../lib/site.js";

/** @import {Created} from "../types.js" */
/** @typedef {{sentBytes: number, analysedBytes: number, isWaiting: boolean}} Progress Updated in place. */
/** @typedef {{key?: string, name?: string, id?: string}} Run A new one has a key, and one to add to an id. */

const CREATED = 201;
const UNAVAILABLE = 503;
const BUSY_ATTEMPTS = 20;
const BUSY_PAUSE_MS = 3000;
const POLL_MS = 300;

/** `crypto.randomUUID` is withheld over plain http. */
export function randomKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {number} milliseconds */
function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Waits its turn while the server is busy.
 * @param {import("./pick.js").Picked} picked
 * @param {Run | undefined} run
 * @param {Progress} progress
 * @param {AbortSignal} signal
 * @returns {Promise<Created>}
 */
export async function sendFile(picked, run, progress, signal) {
  for (let attempt = 1; ; attempt += 1) {
    signal.throwIfAborted();
    try {
      return await post(picked, run, progress, signal);
    } catch (error) {
      const isBusy = error instanceof ApiError && error.status === UNAVAILABLE && error.code === "busy";
      if (!isBusy || attempt === BUSY_ATTEMPTS) throw error;
    }
    Object.assign(progress, { sentBytes: 0, isWaiting: true });
    await pause(BUSY_PAUSE_MS);
    progress.isWaiting = false;
  }
}

/**
 * Only XMLHttpRequest tells how much has been sent.
 * @type {typeof sendFile}
 */
function post({ name, file }, run, progress, signal) {
  const key = randomKey();
  const request = new XMLHttpRequest();
  const unlisted = document.querySelector("#upload-unlisted:checked") ? true : undefined;
  const query = { name, run: run?.id, run_name: run?.name, unlisted, progress: key };
  request.open("POST", path("/api/v1/snapshots", query));
  request.setRequestHeader("content-type", "application/octet-stream");
  if (run?.key) request.setRequestHeader("vramscope-run", run.key);
  request.responseType = "json";
  request.upload.onprogress = (event) => (progress.sentBytes = event.loaded);
  request.upload.onload = () => followAnalysis(request, key, progress);
  signal.addEventListener("abort", () => request.abort());
  return new Promise((resolve, reject) => {
    request.onloadend = () => {
      if (request.status === CREATED) resolve(request.response);
      else reject(new ApiError(request.status, request.response));
    };
    request.send(file);
  });
}

/**
 * @param {XMLHttpRequest} request
 * @param {string} key
 * @param {Progress} progress
 */
async function followAnalysis(request, key, progress) {
  await pause(POLL_MS);
  while (request.readyState === XMLHttpRequest.OPENED) {
    // The upload's own request reports any failure.
    const answer = await getJson(`/api/v1/progress/${key}`).catch(() => null);
    progress.analysedBytes = Math.max(progress.analysedBytes, answer?.analysed_bytes ?? 0);
    await pause(POLL_MS);
  }
}
