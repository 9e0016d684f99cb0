// Builds the page from elements. Strings only ever become text nodes, so an agent's text is never markup.

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | false | undefined>} attributes
 * @param {...(Child | Child[])} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "string") element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0).map((child) => (child instanceof Node ? child : String(child))));
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Replaces an element's children, and keeps the keyboard's place among them.
 * @param {HTMLElement} parent
 * @param {...(Node | false)} children
 */
export function redraw(parent, ...children) {
  const focusable = () => [...parent.querySelectorAll(/** @type {"a"} */ ("a, button, select"))];
  const name = (/** @type {Element | null} */ element) => element?.getAttribute("data-id") ?? element?.getAttribute("href");
  const focused = parent.contains(document.activeElement) && name(document.activeElement);
  parent.replaceChildren(...children.filter((child) => child !== false));
  if (focused) focusable().find((element) => name(element) === focused)?.focus({ preventScroll: true });
}

/**
 * @param {string} title
 * @param {...(Child | Child[])} children
 */
export function card(title, ...children) {
  return el("section", { class: "card" }, el("h2", {}, title), ...children);
}

/**
 * An empty state. Text between backquotes is shown as a command.
 * @param {string} advice
 */
export function empty(advice) {
  return el("p", { class: "empty" }, withCode(advice));
}

/** @param {string} text */
export function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));
}

/**
 * @param {string[]} headings
 * @param {(Child | Child[])[][]} rows
 */
export function table(headings, rows) {
  const head = el("thead", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading))));
  const body = el("tbody", {}, rows.map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell)))));
  return el("div", { class: "scroll" }, el("table", {}, head, body));
}

/** @param {[label: string, value: Child, note?: Child][]} figures */
export function tiles(figures) {
  const tile = (/** @type {typeof figures[number]} */ [label, value, note]) => el("div", {}, el("dt", {}, label), el("dd", {}, value, el("small", {}, note)));
  return el("dl", { class: "card tiles" }, figures.map(tile));
}
