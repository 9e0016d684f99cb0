// The small pieces that the views are built from.

import { chosen, link } from "../core/address.js";
import { exact } from "../core/format.js";
import { h } from "../core/render.js";

/**
 * @import { Child, Children } from "../core/render.js"
 * @import { Listing } from "../core/types.js"
 */

/**
 * @param {string} title
 * @param {Child} aside What stands at the end of the title's line.
 * @param {Children} children
 */
export function cardWith(title, aside, ...children) {
  const heading = h("div", { class: "row" }, h("h2", { class: "grow" }, title), aside);
  return h("section", { key: title, class: "card" }, heading, children);
}

/**
 * @param {string} title
 * @param {Children} children
 */
export const card = (title, ...children) => cardWith(title, null, children);

/**
 * Text between backquotes is shown as a command.
 * @param {string} text
 */
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

/**
 * @param {string} advice
 * @param {Children} more
 */
export const empty = (advice, ...more) => h("p", { class: "empty" }, withCode(advice), " ", more);

/** @param {string} text */
export const note = (text) => h("p", { class: "note" }, withCode(text));

/** @param {[label: string, value: Child, note?: Child][]} figures */
export function tiles(figures) {
  const drawn = figures.map(([label, value, remark]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value, h("small", {}, remark))),
  );
  return h("dl", { class: "card tiles" }, drawn);
}

/**
 * The value of one of the address's choices, or else the first of its options.
 * @param {string} name
 * @param {Record<string, unknown>} options
 */
export function pick(name, options) {
  const values = Object.keys(options);
  return values.find((value) => value === chosen(name)) ?? values[0];
}

/**
 * Links that set one of the address's choices.
 * @param {string} label
 * @param {string} name
 * @param {Record<string, string>} options Each value with its words.
 * @param {Record<string, null>} cleared The choices that depend on this one.
 */
export function chooser(label, name, options, cleared = {}) {
  const option = (/** @type {[string, string]} */ [value, words]) =>
    h(
      "a",
      { href: link({ ...cleared, [name]: value }), "aria-current": value === pick(name, options) && "true" },
      words,
    );
  return h("div", { class: "chooser", role: "group", "aria-label": label }, Object.entries(options).map(option));
}

/**
 * Says which rows of how many are shown, and leads to the others.
 * @param {Listing<unknown>} listing
 * @param {string} name The choice that holds the page's number.
 * @param {Record<string, null>} cleared
 */
export function pager({ rows, offset, page_size, total }, name = "page", cleared = {}) {
  if (total <= page_size) return null;
  const current = offset / page_size + 1;
  const last = Math.ceil(total / page_size);
  const step = (/** @type {string} */ words, /** @type {number} */ number) =>
    number >= 1 && number <= last && number !== current
      ? h("a", { href: link({ ...cleared, [name]: number }), "data-reveals": "section" }, words)
      : h("span", { class: "quiet" }, words);
  const shown = h("span", { class: "grow" }, `${exact(offset + 1)}–${exact(offset + rows.length)} of ${exact(total)}`);
  return h(
    "p",
    { class: "pager" },
    shown,
    step("First", 1),
    step("Previous", current - 1),
    step("Next", current + 1),
    step("Last", last),
  );
}

/** @param {KeyboardEvent} press */
function moveAmongRows(press) {
  const list = /** @type {HTMLElement} */ (press.currentTarget);
  const links = [...list.querySelectorAll("a")];
  const index = links.findIndex((anchor) => anchor === document.activeElement);
  const targets = new Map(Object.entries({ ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: links.length - 1 }));
  const target = targets.get(press.key);
  if (target === undefined) return;
  press.preventDefault();
  links[target]?.focus();
}

/**
 * A list of links that is one stop for Tab, however long it is. The arrow keys move within it.
 * @param {import("../core/render.js").Props} props
 * @param {{key: string, href: string, class?: string, cells: Children}[]} rows
 */
export function rowList(props, rows) {
  const items = rows.map(({ key, cells, ...anchor }, index) =>
    h("li", { key }, h("a", { ...anchor, tabindex: index === 0 ? 0 : -1 }, cells)),
  );
  return h("ol", { ...props, onkeydown: moveAmongRows }, items);
}

/** @type {Map<string, string>} */
const TONES = new Map(
  Object.entries({ error: "bad", running: "good", unknown: "quiet doubtful", unfinished: "quiet doubtful" }),
);

/**
 * Anything but success is spelt out, so that no other outcome can pass for it.
 * @param {string | null | undefined} outcome
 */
export function outcomeWord(outcome) {
  if (!outcome || outcome === "ok") return null;
  return h("span", { class: TONES.get(outcome) ?? "warn" }, outcome === "error" ? "failed" : outcome, " ");
}
