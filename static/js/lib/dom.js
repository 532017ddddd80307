// Building and finding elements. Strings always become text, never markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/**
 * `onclick` and its like are listeners, and `style` is an object of CSS properties.
 * An attribute that is false, null or undefined is left out, so give ARIA states as strings.
 * @typedef {Record<string, string | number | boolean | null | undefined
 *   | Record<string, string> | ((event: any) => unknown)>} Attributes
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isAbsent(value)) continue;
    if (typeof value === "function") {
      element.addEventListener(name.replace(/^on/, ""), value);
    } else if (typeof value === "object") {
      // The content policy forbids the style attribute, but not the style object.
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    } else {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  for (const child of children.flat()) {
    if (!isAbsent(child)) element.append(typeof child === "number" ? String(child) : child);
  }
  return element;
}

/**
 * @param {unknown} value
 * @returns {value is false | null | undefined}
 */
function isAbsent(value) {
  return value === false || value === null || value === undefined;
}

/**
 * For a `class` attribute.
 * @param {Record<string, unknown>} conditions Whether each name applies.
 */
export function classes(conditions) {
  const names = Object.keys(conditions).filter((name) => conditions[name]);
  return names.join(" ");
}

/**
 * Replaces an element's content. The keyboard's focus stays on the control of the same name.
 * @param {HTMLElement} element
 * @param {...Child} children
 */
export function refill(element, ...children) {
  const nameOf = (/** @type {Element} */ control) => control.ariaLabel ?? control.textContent;
  const focused = document.activeElement;
  const name = focused && focused !== element && element.contains(focused) ? nameOf(focused) : undefined;
  element.replaceChildren(...h("div", {}, children).childNodes);
  if (name === undefined) return;
  const twin = [...element.querySelectorAll("button:enabled, a, input, summary")].find(
    (other) => nameOf(other) === name,
  );
  (twin instanceof HTMLElement ? twin : element).focus({ preventScroll: true });
}

/**
 * An element that the template must have: `find("#search", HTMLInputElement)`.
 * @template {Element} Found
 * @param {string} selector
 * @param {new () => Found} type
 * @param {ParentNode} [root]
 */
export function find(selector, type, root = document) {
  const element = root.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`The page has no ${type.name} at ${selector}`);
  return element;
}

/**
 * Listens on every element that matches, also those added later.
 * @template {keyof DocumentEventMap} Type
 * @param {Type} type
 * @param {string} selector
 * @param {(element: HTMLElement, event: DocumentEventMap[Type]) => unknown} listener
 */
export function on(type, selector, listener) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element instanceof HTMLElement) listener(element, event);
  });
}
