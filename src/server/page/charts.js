// Bars, made of plain elements so that each can be a link.

import { el } from "./dom.js";
import { count, counted, duration, moment, percent } from "./format.js";
import { link } from "./place.js";

/**
 * @param {"width" | "height"} side
 * @param {[kind: string, share: number][]} parts
 */
function segments(side, parts) {
  return parts.filter(([, share]) => share > 0).map(([kind, share]) => {
    const segment = el("span", { class: kind });
    segment.style[side] = `max(2px, ${share * 100}%)`;
    return segment;
  });
}

/** @param {[kind: string, share: number][]} parts */
export const meter = (parts) => el("span", { class: "meter" }, segments("width", parts));

/** @param {[kind: string, label: string][]} keys */
export const legend = (keys) => keys.map(([kind, label]) => el("span", { class: "quiet" }, el("span", { class: `key ${kind}` }), label));

/** @param {{wall_ms: number, model_ms: number, tool_ms: number, wait_ms: number, other_ms: number}} time */
export function timeSplit(time) {
  /** @type {[string, string, number][]} */
  const parts = [["model", "Model", time.model_ms], ["tool", "Tools", time.tool_ms], ["wait", "Waiting for you", time.wait_ms], ["other", "Other", time.other_ms]];
  const bar = meter(parts.map(([kind, , ms]) => [kind, ms / time.wall_ms]));
  bar.classList.add("thick");
  return [bar, el("div", { class: "row" }, legend(parts.map(([kind, label, ms]) => [kind, ms > 0 ? `${label} ${duration(ms)} (${percent(ms / time.wall_ms)})` : `${label} –`])))];
}

/** @typedef {{start_ms: number, step_ms: number, buckets: {calls: number, failures: number, tokens: number}[]}} Series */

/**
 * Columns over time. A click on one narrows the range to it.
 * @param {Series} series
 * @param {"calls" | "tokens"} measure
 */
export function columns({ start_ms, step_ms, buckets }, measure) {
  const highest = Math.max(1, ...buckets.map((bucket) => bucket[measure]));
  const at = (/** @type {number} */ index) => start_ms + index * step_ms;
  const bars = buckets.map(({ calls, failures, tokens }, index) => {
    if (!(measure === "calls" ? calls : tokens)) return el("span");
    const words = `${moment(at(index))}: ${measure === "calls" ? `${counted(calls, "call")}, ${failures} failed` : counted(tokens, "token")}`;
    const href = link({ since: new Date(at(index)).toISOString(), until: new Date(at(index + 1)).toISOString() });
    const parts = measure === "calls" ? segments("height", [["failed", failures / highest], ["tool", (calls - failures) / highest]]) : segments("height", [["model", tokens / highest]]);
    return el("a", { href, title: words, "aria-label": words }, parts);
  });
  const scale = `peak ${count(highest)} per ${duration(step_ms).replace(/ 00\w|\.0/, "")}`;
  const heading = el("div", { class: "row" }, el("h2", {}, measure === "calls" ? "Tool calls" : "Tokens"), measure === "calls" && legend([["failed", "failed"]]), el("span", { class: "quiet end" }, scale));
  const axis = el("div", { class: "axis" }, [0, buckets.length].map((index) => el("span", {}, moment(at(index)))));
  return el("section", { class: "card" }, heading, el("div", { class: "columns" }, bars), axis);
}
