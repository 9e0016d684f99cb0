// One session: its totals, where its time went, and a waterfall for each turn.

import { ask } from "./api.js";
import { legend, timeSplit } from "./charts.js";
import { card, el, empty, redraw, tiles } from "./dom.js";
import { cost, count, counted, duration, moment, tokens } from "./format.js";
import { link, question } from "./place.js";
import { stateBadge } from "./sessions.js";
import { waterfalls } from "./waterfall.js";

/**
 * @typedef {object} Run
 * @property {string} session_id
 * @property {string} agent_tool
 * @property {string | null} project
 * @property {string} state
 * @property {string} started
 * @property {number} turns
 * @property {number} retries
 * @property {Parameters<typeof timeSplit>[0]} time
 * @property {import("./api.js").Figures} total
 * @property {{mostly: string | null}} trouble
 */

/** @param {{run: Run, truncated: boolean, records: import("./api.js").Event[]}} answer */
function parts({ run, truncated, records }) {
  const { total, time } = run;
  const events = el("a", { class: "end", href: link({ view: "overview", session_id: run.session_id, since: run.started, until: null }) }, "Its events");
  const about = [run.agent_tool, run.project, moment(run.started)].filter(Boolean).join(" · ");
  return [
    el("div", { class: "row" }, el("h1", {}, run.session_id), stateBadge(run.state), el("span", { class: "quiet" }, about), events),
    tiles([
      ["Turns", run.turns, time.wall_ms > 0 && duration(time.wall_ms)],
      ["Tool calls", count(total.calls), `${total.failures} failed`],
      ["Model requests", count(total.requests), `${run.retries} ${run.retries === 1 ? "retry" : "retries"}`],
      ["Tokens", total.requests ? count(tokens(total)) : "–", total.requests > 0 && `${count(total.output_tokens)} output`],
      ["Cost", cost(total), total.unpriced_requests > 0 && `${counted(total.unpriced_requests, "request")} unpriced`],
      ["Trouble", run.trouble.mostly ?? "none", run.trouble.mostly && "lost the most time"],
    ]),
    time.wall_ms > 0 && card("Where the time went", timeSplit(time)),
    el("div", { class: "row" }, el("h2", {}, "Turns, latest first"), legend([["model", "model"], ["tool", "tool"], ["wait", "waiting or refused"], ["failed", "failed"]])),
    ...waterfalls(records),
    truncated && empty("Earlier turns are not drawn. `hooktel report --session` covers them all."),
  ];
}

/** @returns {import("./api.js").View} */
export function session() {
  const element = el("div", { class: "stack" });
  const refresh = async () => {
    const answer = await ask("session", question());
    const missing = card("No such session", el("p", { class: "empty" }, "It may have expired. ", el("a", { href: link({ view: "sessions", session_id: null }) }, "See the others.")));
    redraw(element, ...(answer ? parts(answer) : [missing]));
  };
  return { element, refresh, pace: 1500 };
}
