// Totals and states that several views show in the same way.

import {
  UNKNOWN,
  cost,
  count,
  counted,
  duration,
  elapsed,
  exact,
  failureRate,
  modelTime,
  percent,
  tokens,
  toolTime,
} from "../core/format.js";
import { h } from "../core/render.js";
import { tiles } from "./widgets.js";

/** @import { Figures, Session, Wait } from "../core/types.js" */

const STATES = new Map([
  ["running", { words: "running", tone: "good" }],
  ["waiting", { words: "waiting for you", tone: "warn" }],
  ["idle", { words: "awaits a prompt", tone: "quiet" }],
  ["verified", { words: "✓ verified", tone: "good" }],
]);

/** @param {string} state A stopped session has no badge. */
export function stateBadge(state) {
  const badge = STATES.get(state);
  return badge && h("span", { class: `badge ${badge.tone}` }, badge.words);
}

/**
 * What a session asks, with a running clock.
 * @param {Wait} wait
 */
export function waitLine({ kind, since, summary, bash_cli, mcp_server, mcp_tool, tool_name }) {
  const tool =
    mcp_server && mcp_tool ? `${mcp_server}'s ${mcp_tool}` : (mcp_server ?? bash_cli ?? tool_name ?? "a tool");
  return h(
    "p",
    { class: "row asking" },
    h("span", {}, kind === "permission" ? `Asks to use ${tool}` : `Needs an answer to ${tool}`),
    h(summary ? "code" : "span", { class: "grow" }, summary),
    h("strong", { role: "timer", class: "warn" }, elapsed(since)),
  );
}

/** @param {Pick<Session, "fate" | "landed_share">} session */
export const shareIfLanded = ({ fate, landed_share }) =>
  fate === "landed" && landed_share !== null ? percent(landed_share) : null;

/** @param {Session} session */
export function fateCell(session) {
  const { fate } = session;
  if (fate === null || fate === "unknown") return UNKNOWN;
  const share = shareIfLanded(session);
  return h("span", { class: fate === "no_code" && "quiet" }, fate.replace("_", " "), share && ` ${share}`);
}

/** @param {Figures} figures */
export function failureCount({ failures, unknown_calls }) {
  return [
    h("span", { class: failures > 0 && "bad" }, exact(failures)),
    unknown_calls > 0 && h("small", { class: "doubtful" }, `${exact(unknown_calls)} unknown`),
  ];
}

/**
 * @param {Figures} total
 * @param {number} prompts
 * @param {string} failuresLink
 */
export function totals(total, prompts, failuresLink) {
  const failures = h("a", { href: failuresLink, class: "bad", "data-reveals": "#tab" }, exact(total.failures));
  const noFailures = total.calls > 0 && total.unknown_calls === total.calls ? UNKNOWN : 0;
  const hasRequests = total.requests > 0;
  return tiles([
    ["Tool calls", exact(total.calls), prompts > 0 && counted(prompts, "prompt")],
    ["Failed calls", total.failures > 0 ? failures : noFailures, failureRate(total)],
    [
      "Tool time",
      toolTime(total),
      total.untimed_calls > 0
        ? `${exact(total.untimed_calls)} untimed`
        : total.p95_ms !== null && `p95 ${duration(total.p95_ms)}`,
    ],
    ["Model time", modelTime(total), counted(total.requests, "request")],
    ["Tokens", hasRequests ? count(tokens(total)) : UNKNOWN, hasRequests && `${count(total.output_tokens)} output`],
    ["Cost", cost(total), total.unpriced_requests > 0 && `${counted(total.unpriced_requests, "request")} unpriced`],
  ]);
}
