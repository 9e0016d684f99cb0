// A session's calls and model requests as the rows of a list.

import { link } from "../core/address.js";
import { clock, count, duration, elapsed, joined, money, withShortPath } from "../core/format.js";
import { h } from "../core/render.js";
import { outcomeWord, rowList } from "../parts/widgets.js";

/** @import { Work } from "../core/types.js" */

export const WORK_ORDERS = { start: "In order", slowest: "Slowest", failed: "Failed", dearest: "Most expensive" };

/** @param {Work} work */
export const isOpen = (work) => work.progress === "running" || work.progress === "waiting";

/** @param {Work} work */
export function lengthOf(work) {
  if (isOpen(work)) return elapsed(work.start_ms);
  return work.duration_ms === null ? null : duration(work.duration_ms);
}

/**
 * A request is known by its size, and by the result or prompt that it was the first to read.
 * @param {Work} work
 */
function wordsOf({ is_request, context_tokens, summary }) {
  if (!is_request) return withShortPath(summary);
  return joined(
    context_tokens !== null && `${count(context_tokens)} tokens`,
    summary && `after ${withShortPath(summary)}`,
  );
}

/**
 * The cells that say what a step was.
 * @param {Work} work
 */
export function nameAndWords(work) {
  const name = work.in_subagent ? `↳ ${work.in_subagent}: ${work.name}` : work.name;
  return [
    h("span", { class: work.is_request ? "name clip quiet" : "name clip", title: name }, name),
    h("span", { class: work.is_request ? "words clip quiet" : "words clip mono" }, wordsOf(work)),
  ];
}

/** @param {Work} work */
export const causeOf = (work) => work.error && h("span", { class: "cause clip mono" }, work.error);

/**
 * @param {Work[]} rows
 * @param {string} order
 * @param {"brief" | "dated"} style
 */
export function workList(rows, order, style) {
  const row = (/** @type {Work} */ work) => {
    const figure = order === "dearest" && work.cost_usd !== null ? money(work.cost_usd) : lengthOf(work);
    const cells = [
      style === "dated" && h("time", { class: "quiet" }, clock(work.start_ms)),
      nameAndWords(work),
      h("span", { class: "result" }, outcomeWord(work.progress), figure),
      causeOf(work),
    ];
    return { key: work.event_id, href: link({ event: work.event_id }), cells };
  };
  return rowList({ class: `rows ${style}` }, rows.map(row));
}
