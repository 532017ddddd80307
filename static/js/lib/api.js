// Requests to the server. Every failure is an ApiError whose message can be shown as it is.

import { path } from "./site.js";

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {{error?: {code: string, message: string, field?: string}} | null} [body]
   */
  constructor(status, body) {
    super(status === UNAUTHORIZED ? LOGIN_ENDED : (body?.error?.message ?? describe(status)));
    this.status = status;
    this.code = body?.error?.code;
    this.field = body?.error?.field;
  }
}

const UNAUTHORIZED = 401;
const TOO_LARGE = 413;
/** The server's own message is for scripts. A reload shows the login form, which leads back to the same view. */
const LOGIN_ENDED = "Your login has ended. Reload the page to log in again.";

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
 */
async function request(link, options) {
  const response = await fetch(link, options).catch(() => {
    options.signal?.throwIfAborted();
    throw new ApiError(0);
  });
  if (!response.ok) throw new ApiError(response.status, await response.json().catch(() => null));
  return response;
}

/** Each call of what it returns aborts the signal of the call before, so that no late answer is shown. */
export function latestOnly() {
  let latest = new AbortController();
  return () => {
    latest.abort();
    latest = new AbortController();
    return latest.signal;
  };
}

/**
 * An aborted request rejects with the signal's reason, not with an ApiError.
 * @param {string} route
 * @param {import("./site.js").Params} [params]
 * @param {AbortSignal} [signal]
 */
export async function getJson(route, params, signal) {
  return (await request(path(route, params), { signal })).json();
}

/**
 * @param {string} link
 * @param {AbortSignal} [signal]
 */
export async function getText(link, signal) {
  return (await request(link, { signal })).text();
}

/**
 * A page as the server renders it, to take parts from.
 * @param {string} link
 * @param {AbortSignal} signal
 */
export async function getPage(link, signal) {
  return new DOMParser().parseFromString(await getText(link, signal), "text/html");
}

/**
 * @param {"POST" | "PATCH" | "DELETE"} method
 * @param {string} route
 * @param {unknown} [body]
 * @param {Record<string, string>} [headers]
 */
export async function sendJson(method, route, body, headers = {}) {
  const options = { method, headers: { "content-type": "application/json", ...headers } };
  return request(path(route), { ...options, body: JSON.stringify(body) });
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
