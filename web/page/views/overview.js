// Totals, charts and breakdowns, beside the feed that they filter.

import { link, question } from "../core/address.js";
import { answerTo } from "../core/answers.js";
import { DAY_MS, MINUTE_MS, clock, count, day, moment } from "../core/format.js";
import { h } from "../core/render.js";
import { chart } from "../parts/chart.js";
import { totals } from "../parts/figures.js";
import { filterBar, nothingFound } from "../parts/filters.js";
import { markingLink, marks } from "../parts/marking.js";
import { card, cardWith } from "../parts/widgets.js";
import { breakdowns } from "./breakdowns.js";
import { feed } from "./feed.js";

/** @import { Overview } from "../core/types.js" */

/**
 * A click on a column narrows the period to it.
 * @param {string} title
 * @param {import("../parts/chart.js").Series[]} series
 * @param {Overview} overview
 */
function overTime(title, series, { start_ms, step_ms }) {
  const startOf = (/** @type {number} */ index) => start_ms + index * step_ms;
  const show = step_ms < MINUTE_MS ? clock : moment;
  const bound = (/** @type {number} */ index) => new Date(startOf(index)).toISOString();
  const drawn = chart({
    title,
    series,
    format: count,
    tickOf: (index) => (step_ms < DAY_MS / 8 ? show : day)(startOf(index)),
    nameOf: (index) => `${show(startOf(index))} to ${show(startOf(index + 1))}`,
    linkOf: (index) => link({ since: bound(index), until: bound(index + 1) }),
    marks: marks().map(({ time, label }) => ({ at: (Date.parse(time) - start_ms) / step_ms, label })),
    markName: "Mark",
  });
  return cardWith(title, markingLink(), drawn);
}

/** @param {Overview} answer */
function figures(answer) {
  const { total, prompts, buckets } = answer;
  if (total.calls + total.requests + prompts === 0) {
    return card("No work", nothingFound("There is no call, prompt or model request"));
  }
  const calls = [
    { name: "Failed", fill: "failed", values: buckets.map((bucket) => bucket.failures) },
    { name: "Passed", fill: "tool", values: buckets.map((bucket) => bucket.passed) },
    { name: "Unknown or cut short", fill: "other", values: buckets.map((it) => it.calls - it.passed - it.failures) },
  ];
  const tokens = [{ name: "Tokens", fill: "model", values: buckets.map((bucket) => bucket.tokens) }];
  return [
    totals(total, prompts, link({ outcome: "error" })),
    h(
      "div",
      { class: "cards" },
      total.calls > 0 && overTime("Tool calls", calls, answer),
      total.requests > 0 && overTime("Tokens", tokens, answer),
    ),
    breakdowns(answer.breakdowns),
  ];
}

export function overview() {
  const answer = answerTo("overview", question());
  return [
    filterBar("Overview"),
    h("a", { class: "to-feed", href: link({ after: null }), "data-reveals": ".feed" }, "Go to the feed and its search"),
    h("div", { class: "split" }, h("div", { class: "stack" }, answer && figures(answer)), feed()),
  ];
}
