// The period, the filters and the search, and what to say when they leave nothing.

import { ALL_TIME, chosen, conditions, link, linkWithout, period } from "../core/address.js";
import { answerTo } from "../core/answers.js";
import { redraw } from "../core/drawing.js";
import { moment } from "../core/format.js";
import { replace } from "../core/navigation.js";
import { h } from "../core/render.js";
import { empty } from "./widgets.js";

const SEARCH_DELAY_MS = 200;
const RANGES = new Map([
  ["15m", "in the last 15 minutes"],
  ["1h", "in the last hour"],
  ["6h", "in the last 6 hours"],
  ["24h", "in the last 24 hours"],
  ["7d", "in the last 7 days"],
  ["30d", "in the last 30 days"],
  [ALL_TIME, "in all that is stored"],
]);

let typing = 0;
/** @type {string | null} What has been typed and is not in the address yet. */
let typed = null;

/** @param {string} bound A time, or any other word that the daemon takes for one. */
function boundInWords(bound) {
  if (/^\d{4}-.*(Z|[+-]\d\d:\d\d)$/.test(bound) && !Number.isNaN(Date.parse(bound))) return moment(bound);
  return /^\d+\s*[a-z]+$/.test(bound) ? `${bound} ago` : bound;
}

export function periodInWords() {
  const { since, until } = period();
  if (!until) return RANGES.get(since) ?? `since ${boundInWords(since)}`;
  return since === ALL_TIME ? `before ${boundInWords(until)}` : `from ${boundInWords(since)} to ${boundInWords(until)}`;
}

/**
 * @param {string} words
 * @param {string} href The address without it.
 */
function chip(words, href) {
  return h("a", { key: words, class: "chip clip", href, "aria-label": `Remove the filter ${words}` }, `${words} ×`);
}

/**
 * A view's title, with the period and the filters that it shows.
 * @param {string} title
 */
export function filterBar(title) {
  const { since, until } = period();
  const range = (/** @type {string} */ age) =>
    h("a", { href: link({ since: age, until: null }), "aria-current": age === since && !until && "true" }, age);
  return h(
    "div",
    { class: "row" },
    h("h1", {}, title),
    h("div", { class: "chooser", role: "group", "aria-label": "Period" }, [...RANGES.keys()].map(range)),
    (until || !RANGES.has(since)) && chip(periodInWords(), link({ since: null, until: null })),
    conditions().map(([name, value]) =>
      chip(name === "where" ? value : `${name} = ${value}`, linkWithout(name, value)),
    ),
  );
}

/** @param {string} label */
export function searchBox(label) {
  const search = () => {
    const words = typed;
    typed = null;
    if (words !== null) replace(link({ q: words || null }));
  };
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    typed = target.value;
    redraw();
    clearTimeout(typing);
    typing = setTimeout(search, SEARCH_DELAY_MS);
  };
  const value = typed ?? chosen("q") ?? "";
  return h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
}

/** A link that lifts the period, if there is one. */
export function widening(words = "Look at all time") {
  const { since, until } = period();
  return (since !== ALL_TIME || until) && h("a", { href: link({ since: ALL_TIME, until: null }) }, words);
}

/** @param {string} what Such as "No session". */
export function nothingFound(what) {
  if (answerTo("now")?.is_empty) {
    return empty("Nothing is stored yet. `hooktel init` captures new sessions, and `hooktel demo` shows samples.");
  }
  if (conditions().length === 0) return empty(`${what} ${periodInWords()}.`, widening());
  const unfiltered = link(Object.fromEntries(conditions().map(([name]) => [name, null])));
  return empty(
    `${what} ${periodInWords()} with these filters.`,
    h("a", { href: unfiltered }, "Remove the filters"),
    " ",
    widening(),
  );
}
