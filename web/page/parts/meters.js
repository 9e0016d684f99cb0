// Bars that show the parts of a whole, and the keys to their colours.

import { h } from "../core/render.js";

/** @param {[fill: string, share: number][]} parts */
export function meter(parts) {
  const segment = (/** @type {[string, number]} */ [fill, share]) =>
    share > 0 && h("span", { class: `fill ${fill}`, style: { width: `max(2px, ${share * 100}%)` } });
  return h("span", { class: "meter" }, parts.map(segment));
}

/**
 * @param {string} fill
 * @param {string} words
 */
export const colourKey = (fill, words) => h("span", { class: "key" }, h("span", { class: `fill ${fill}` }), words);

/** @param {[fill: string, words: string][]} keys */
export const legend = (keys) =>
  h(
    "div",
    { class: "legend" },
    keys.map(([fill, words]) => colourKey(fill, words)),
  );
