// Totals, charts and breakdowns, beside the feed that they filter.

import { ask } from "./api.js";
import { columns, meter } from "./charts.js";
import { card, el, empty, redraw, tiles } from "./dom.js";
import { feed } from "./feed.js";
import { cost, count, counted, duration, modelTime, percent, tokens, toolTime } from "./format.js";
import { conditions, link, question } from "./place.js";

/**
 * @typedef {import("./api.js").Figures & {value: string, count: number}} Share
 * @typedef {import("./charts.js").Series & {total: import("./api.js").Figures, prompts: number, breakdowns: Record<string, Share[]>}} Overview
 */

const BREAKDOWNS = Object.entries({
  bash_cli: "Shell commands",
  tool_name: "Built-in tools",
  mcp_server: "MCP servers",
  tool_type: "Tool families",
  subagent_type: "Subagents",
  skill: "Skills",
  agent_tool: "Agents",
  project: "Projects",
  model: "Models",
});

/**
 * A bar's length is time, or for skills, which take none, their uses. Its striped part is the failure rate.
 * @param {string} field
 * @param {Share[]} shares
 */
function breakdown(field, shares) {
  const size = (/** @type {Share} */ share) => (field === "skill" ? share.count : share.total_ms + share.model_ms);
  const largest = Math.max(1, ...shares.map(size));
  return shares.map((share) => {
    const [length, rate] = [size(share) / largest, share.failure_rate ?? 0];
    const words = share.calls ? `${toolTime(share)} · ${counted(share.calls, "call")}` : share.requests ? `${modelTime(share)} · ${cost(share)}` : counted(share.count, "use");
    return el(
      "a",
      { class: "share", href: link({ [field]: share.value }) },
      el("span", { class: "clip", title: share.value }, share.value),
      el("small", {}, words, share.failures > 0 && el("span", { class: "bad" }, ` · ${percent(rate)} failed`)),
      meter([[share.requests ? "model" : "tool", length * (1 - rate)], ["failed", length * rate]]),
    );
  });
}

/** @param {Overview} answer */
function figures(answer) {
  const { total } = answer;
  if (!total.calls && !total.requests && !answer.prompts) {
    const advice = conditions().length
      ? "No call or model request matches. Remove a filter, or widen the time range."
      : "Widen the time range, or start an agent. If none is wired yet, run `hooktel init`; `hooktel import` adds past sessions.";
    return [card("Nothing in this period", empty(advice))];
  }
  const ifRequests = (/** @type {string} */ value) => (total.requests ? value : "–");
  const failures = el("a", { href: link({ outcome: "error" }), class: total.failures > 0 && "bad" }, count(total.failures));
  const present = BREAKDOWNS.filter(([field]) => answer.breakdowns[field].length);
  return [
    tiles([
      ["Tool calls", count(total.calls), counted(answer.prompts, "prompt")],
      ["Failures", total.failures ? failures : 0, total.failure_rate !== null && `${percent(total.failure_rate)} of calls`],
      ["Tool time", toolTime(total), total.p95_ms !== null && `p95 ${duration(total.p95_ms)}`],
      ["Model time", modelTime(total), counted(total.requests, "request")],
      ["Tokens", ifRequests(count(tokens(total))), total.requests > 0 && `${count(total.output_tokens)} output`],
      ["Cost", cost(total), total.unpriced_requests > 0 && `${total.unpriced_requests} unpriced`],
    ]),
    el("div", { class: "cards" }, total.calls > 0 && columns(answer, "calls"), total.requests > 0 && columns(answer, "tokens")),
    el("div", { class: "cards" }, present.map(([field, title]) => card(title, breakdown(field, answer.breakdowns[field])))),
  ];
}

/** @returns {import("./api.js").View} */
export function overview() {
  const [left, events] = [el("div", { class: "stack" }), feed()];
  const refresh = async () => {
    const [answer] = await Promise.all([ask("overview", question()), events.ensureLoaded()]);
    redraw(left, ...figures(answer));
  };
  return { element: el("div", { class: "split" }, left, events.element), refresh, pace: 2000, take: events.take };
}
