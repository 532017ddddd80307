// Requests to the server. Every failure is an ApiError whose message can be shown as it is.

import { path } from "./site.js";

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {{error?: {code: string, message: string}} | null} [body]
   */
  constructor(status, body) {
    super(body?.error?.message ?? describe(status));
    this.status = status;
    this.code = body?.error?.code;
  }
}

const TOO_LARGE = 413;
const NO_CONTENT = 204;

/**
 * For an answer that did not come from vramscope itself.
 * @param {number} status
 */
function describe(status) {
  if (status === 0) return "The server cannot be reached. Check that it is running, then try again.";
  if (status === TOO_LARGE)
    return "A proxy refused the file as too large. In nginx, raise client_max_body_size.";
  return `The server, or a proxy before it, answered with status ${status}.`;
}

/**
 * @param {string} link
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function request(link, options) {
  const response = await fetch(link, options).catch(() => {
    options.signal?.throwIfAborted();
    throw new ApiError(0);
  });
  if (!response.ok) throw new ApiError(response.status, await response.json().catch(() => null));
  return response.status === NO_CONTENT ? null : response.json();
}

/**
 * An aborted request rejects with the signal's reason, not with an ApiError.
 * @param {string} route
 * @param {import("./site.js").Params} [params]
 * @param {AbortSignal} [signal]
 */
export function getJson(route, params, signal) {
  return request(path(route, params), { signal });
}

/**
 * @param {"POST" | "PATCH" | "DELETE"} method
 * @param {string} route
 * @param {unknown} [body]
 * @param {Record<string, string>} [headers]
 */
export function sendJson(method, route, body, headers = {}) {
  const options = { method, headers: { "content-type": "application/json", ...headers } };
  return request(path(route), { ...options, body: JSON.stringify(body) });
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
