// The overview's work by program, tool, server and so on.

import { chosen, link } from "../core/address.js";
import { cost, counted, exact, joined, modelTime, percent, toolTime } from "../core/format.js";
import { h } from "../core/render.js";
import { meter } from "../parts/meters.js";
import { card, chooser, pick, rowList } from "../parts/widgets.js";

/** @import { Share } from "../core/types.js" */

const TITLES = Object.entries({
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
const SORTS = { time: "Time", count: "Calls", failures: "Failures" };
const LARGEST_ROWS = 7;
/** So many of the rows that fail most are shown too, however quick they are. */
const FAILING_ROWS = 3;

/**
 * @param {Share[]} shares
 * @returns {(share: Share) => number}
 */
function sizeAmong(shares) {
  const time = (/** @type {Share} */ share) => share.total_ms + share.model_ms;
  const failures = (/** @type {Share} */ share) => share.failures;
  const number = (/** @type {Share} */ share) => share.count;
  const wanted = new Map(Object.entries({ time, failures })).get(pick("sort", SORTS));
  // Skills take no time, and models have no failed calls.
  return wanted && shares.some((share) => wanted(share) > 0) ? wanted : number;
}

/** @param {Share} share */
function wordsOf(share) {
  if (share.requests > 0) return joined(counted(share.requests, "request"), modelTime(share), cost(share));
  if (share.calls === 0) return counted(share.count, "use");
  // A rate leaves out the calls that neither passed nor failed, so beside their number it could mislead.
  const ofAllCalls = percent(share.failures / share.calls);
  const rate = ofAllCalls === percent(share.failure_rate ?? 0) ? ` (${ofAllCalls})` : "";
  return [
    joined(share.timed_calls > 0 && toolTime(share), counted(share.calls, "call")),
    share.failures > 0 && h("span", { class: "bad" }, ` · ${exact(share.failures)} failed${rate}`),
    share.unknown_calls > 0 && h("span", { class: "doubtful" }, ` · ${exact(share.unknown_calls)} unknown`),
  ];
}

/**
 * @param {Share} share
 * @param {number} length
 */
function bar({ calls, failures, passed_calls, requests }, length) {
  if (calls === 0) return meter([[requests > 0 ? "model" : "tool", length]]);
  return meter([
    ["tool", (length * passed_calls) / calls],
    ["other", (length * (calls - passed_calls - failures)) / calls],
    ["failed", (length * failures) / calls],
  ]);
}

/**
 * @param {string} field
 * @param {Share[]} shares
 */
function breakdown(field, shares) {
  const sizeOf = sizeAmong(shares);
  const sorted = shares.toSorted((left, right) => sizeOf(right) - sizeOf(left));
  const failing = shares.filter((share) => share.failures > 0).sort((left, right) => right.failures - left.failures);
  const mostFailing = failing.slice(0, FAILING_ROWS);
  const isWhole = chosen("all") === field;
  const isShown = (/** @type {Share} */ share, /** @type {number} */ index) =>
    isWhole || index < LARGEST_ROWS || mostFailing.includes(share);
  const rest = sorted.filter((share, index) => !isShown(share, index));
  const restFailures = rest.reduce((sum, share) => sum + share.failures, 0);
  const row = (/** @type {Share} */ share) => {
    const name = h("span", { class: "clip", title: share.value }, share.value);
    const cells = [name, h("small", {}, wordsOf(share)), bar(share, sizeOf(share) / sizeOf(sorted[0]))];
    return { key: share.value, href: link({ [field]: share.value }), cells };
  };
  const more = `Show ${exact(rest.length)} more${restFailures > 0 ? `, with ${counted(restFailures, "failure")}` : ""}`;
  const toggle = h("a", { class: "more", href: link({ all: isWhole ? null : field }) }, isWhole ? "Show fewer" : more);
  return [rowList({ class: "shares" }, sorted.filter(isShown).map(row)), (isWhole || rest.length > 0) && toggle];
}

/** @param {Record<string, Share[]>} byField */
export function breakdowns(byField) {
  const present = TITLES.filter(([field]) => byField[field].length > 0);
  return [
    h(
      "div",
      { class: "row" },
      h("span", { class: "quiet" }, "Sort by"),
      chooser("Order of the breakdowns", "sort", SORTS),
    ),
    h(
      "div",
      { class: "cards" },
      present.map(([field, title]) => card(title, breakdown(field, byField[field]))),
    ),
  ];
}
