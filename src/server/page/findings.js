// What is worth fixing, and whether the last fix worked.

import { ask } from "./api.js";
import { card, el, empty, redraw, table, withCode } from "./dom.js";
import { duration, money, percent } from "./format.js";
import { link, linkTo, question } from "./place.js";

/**
 * @typedef {{value: number, low: number, high: number} | null} Estimate
 * @typedef {{calls: number, turns: number, failure_rate: Estimate, ms_per_turn: Estimate, usd_per_turn: Estimate,
 *   tool_mix: Record<string, {share: number, failure_rate: Estimate} | undefined>}} Period
 * @typedef {{mark: {label: string}, verdict: string, message: string, changes: string[], before: Period, after: Period}} Comparison
 * @typedef {{finding: string, message: string, suggestion: string, stake_ms: number, stake_usd: number | null,
 *   session_id: string | null, evidence: {event_ids: string[]}}} Finding
 */

/** @param {Finding} it */
function finding(it) {
  const stakes = [it.stake_ms > 0 && duration(it.stake_ms), it.stake_usd !== null && money(it.stake_usd)].filter(Boolean);
  const cited = it.evidence.event_ids.map((id) => el("a", { class: "mono", href: linkTo("overview", { event_id: id }) }, id.slice(-6)));
  const session = it.session_id && el("a", { href: linkTo("session", { session_id: it.session_id }) }, "the session");
  return el(
    "article",
    { class: "card" },
    el("div", { class: "row" }, el("h3", {}, it.message), stakes.length > 0 && el("span", { class: "badge warn end" }, `${stakes.join(" and ")} at stake`)),
    el("p", {}, withCode(it.suggestion)),
    el("p", { class: "row quiet" }, "Evidence", cited, session),
  );
}

/** @param {Estimate | undefined} estimate @param {(value: number) => string} show */
const interval = (estimate, show) => (estimate ? [show(estimate.value), el("span", { class: "quiet" }, ` (${show(estimate.low)} to ${show(estimate.high)})`)] : "not enough data");

/** @param {Comparison} it @param {string[]} marks */
function comparison(it, marks) {
  const chosen = it.mark.label;
  const row = (/** @type {string} */ name, /** @type {(period: Period) => import("./dom.js").Child | import("./dom.js").Child[]} */ cell) => [name, cell(it.before), cell(it.after)];
  const families = Object.keys({ ...it.before.tool_mix, ...it.after.tool_mix }).flatMap((name) => [
    row(`${name}: share of calls`, (period) => percent(period.tool_mix[name]?.share ?? 0)),
    row(`${name}: failing`, (period) => interval(period.tool_mix[name]?.failure_rate, percent)),
  ]);
  const tone = it.verdict === "fewer_failures" ? "good" : ["more_failures", "moved_to_shell"].includes(it.verdict) ? "bad" : "quiet";
  return card(
    "Before and after",
    el("p", { class: "row" }, [...new Set(marks)].slice(0, 8).map((label) => (label === chosen ? el("strong", { class: "badge" }, label) : el("a", { href: link({ label }) }, label)))),
    el("p", { class: `empty ${tone}` }, el("strong", { class: tone }, it.message), it.changes.length > 0 && ` In detail, ${it.changes.join("; ")}.`),
    table(["With 95% intervals", "Before", "After"], [
      row("Calls", (period) => `${period.calls} in ${period.turns} turns`),
      row("Failure rate", (period) => interval(period.failure_rate, percent)),
      row("Time per turn", (period) => interval(period.ms_per_turn, duration)),
      row("Cost per turn", (period) => interval(period.usd_per_turn, money)),
      ...families,
    ]),
  );
}

/** @returns {import("./api.js").View} */
export function findings() {
  const element = el("div", { class: "split" });
  const refresh = async () => {
    /** @type {{findings: Finding[], marks: string[], comparison: Comparison | null}} */
    const answer = await ask("findings", question());
    const none = card("No findings", empty("Nothing in this period stands out from chance. A longer range gives more to go on."));
    const unmarked = card("Before and after", empty("When you change a prompt, skill or tool list, run `hooktel mark LABEL`. Whether it helped then shows here."));
    redraw(element, el("div", { class: "stack" }, answer.findings.length ? answer.findings.map(finding) : none), answer.comparison ? comparison(answer.comparison, answer.marks) : unmarked);
  };
  return { element, refresh, pace: 10000 };
}
