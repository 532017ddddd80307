// Where the server stands. Every link and request goes through here, so all work under a path prefix.

/** @typedef {Record<string, string | number | boolean | null | undefined> | URLSearchParams} Params */

const { base = "", origin = location.origin } = document.documentElement.dataset;

/**
 * A route as a link within the site. Parameters without a value are left out.
 * @param {string} route
 * @param {Params} [params]
 */
export function path(route, params = {}) {
  const entries = params instanceof URLSearchParams ? [...params] : Object.entries(params);
  const query = new URLSearchParams();
  for (const [name, value] of entries) {
    if (value !== null && value !== undefined) query.append(name, String(value));
  }
  return query.size > 0 ? `${base}${route}?${query}` : `${base}${route}`;
}

/**
 * A link within the site as a link to pass on.
 * @param {string} link From `path`.
 */
export function shareUrl(link) {
  return origin + link;
}

/** Whether links that are passed on would lead nowhere for anyone else. */
export function isLocalOnly() {
  return /^(localhost|127\.[\d.]+|\[::1\])$/.test(new URL(origin).hostname);
}
