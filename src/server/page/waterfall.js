// Each turn on its own time scale, with a lane for the model, one for tools, and one for each subagent.

import { showDetail } from "./detail.js";
import { el } from "./dom.js";
import { clock, count, counted, duration, money } from "./format.js";

/**
 * @typedef {import("./api.js").Event} Event
 * @typedef {{event: Event, kind: string, label: string, start: number, end: number}} Bar
 */

const ROW_PX = 20;
/** A bar is drawn at least this share of the turn wide, so one that follows it closely would be hidden. */
const MIN_SHARE = 0.004;

/**
 * @param {Event} event
 * @returns {Bar[]}
 */
function bars(event) {
  const isRequest = event.event_type === "ModelRequest";
  if (!isRequest && !(event.tool_type && event.outcome)) return [];
  const [end, start] = [event.timestamp, event.timestamp - (event.duration_ms ?? 0)];
  const refused = ["denied", "interrupted", "abandoned"].includes(event.outcome ?? "");
  const kind = event.outcome === "error" ? "failed" : refused ? "wait" : isRequest ? "model" : "tool";
  const retried = (event.attempts ?? 1) > 1 ? `${event.attempts} attempts` : "";
  const label = isRequest ? retried : (event.bash_cli ?? event.mcp_server ?? event.skill ?? event.subagent_type ?? event.tool_name ?? "");
  const wait = { event, kind: "wait", label: "waiting for you", start: start - (event.wait_ms ?? 0), end: start };
  return [...(event.wait_ms ? [wait] : []), { event, kind, label, start, end }];
}

/**
 * Work that overlaps goes on rows of its own.
 * @param {string} name @param {Bar[]} work @param {number} start @param {number} length
 */
function lane(name, work, start, length) {
  /** @type {number[]} */
  const rowEnds = [];
  const buttons = work.sort((a, b) => a.start - b.start).map((bar) => {
    const free = rowEnds.findIndex((end) => end <= bar.start);
    const row = free < 0 ? rowEnds.length : free;
    rowEnds[row] = Math.max(bar.end - 5, bar.start + length * MIN_SHARE);
    const isTimed = bar.end > bar.start || bar.event.duration_ms !== undefined;
    const words = [bar.label || "model", isTimed && duration(bar.end - bar.start), bar.event.outcome, bar.event.summary].filter(Boolean).join(" · ");
    const wide = (bar.end - bar.start) / length > 0.03;
    const button = el("button", { class: bar.kind, title: words, "aria-label": words, "data-id": `${bar.event.id} ${bar.kind}` }, wide && bar.label);
    Object.assign(button.style, { top: `${row * ROW_PX}px`, left: `min(${((bar.start - start) / length) * 100}%, 100% - 3px)`, width: `${((bar.end - bar.start) / length) * 100}%` });
    button.onclick = () => showDetail(bar.event);
    return button;
  });
  const track = el("div", { class: "track" }, buttons);
  track.style.height = `${rowEnds.length * ROW_PX - 2}px`;
  return el("div", { class: "lane" }, el("span", { class: "quiet clip", title: name }, name), track);
}

/** @param {Event} summary */
function totals(summary) {
  const tokens = [summary.turn_input_tokens, summary.turn_output_tokens, summary.turn_cache_read_tokens, summary.turn_cache_write_tokens];
  const used = tokens.reduce((/** @type {number} */ sum, part) => sum + (part ?? 0), 0);
  const parts = [counted(summary.turn_calls ?? 0, "call"), used && `${count(used)} tokens`, summary.turn_cost_usd !== undefined && money(summary.turn_cost_usd)];
  const trouble = [summary.turn_failures && `${summary.turn_failures} failed`, summary.outcome !== "ok" && summary.outcome].filter(Boolean);
  return [parts.filter(Boolean).join(" · "), trouble.length > 0 && el("span", { class: "bad" }, ` · ${trouble.join(" · ")}`)];
}

/** @param {Event[]} events */
function turn(events) {
  const summary = events.find((event) => event.event_type === "TurnSummary");
  const prompt = events.find((event) => event.event_type === "UserPromptSubmit" && !event.agent_id);
  const work = events.flatMap(bars);
  const start = Math.min(events[0].timestamp, ...work.map((bar) => bar.start));
  const length = Math.max(1, ...events.map((event) => event.timestamp - start));
  const laneOf = (/** @type {Bar} */ { event }) => event.agent_id ?? (event.tool_type ? "Tools" : "Model");
  const lanes = [...Map.groupBy(work, laneOf)].map(([key, own]) => lane(own[0].event.agent_id ? `↳ ${own[0].event.in_subagent_type ?? "subagent"}` : key, own, start, length));
  const heading = el(
    "div",
    { class: "row" },
    el("time", { class: "quiet" }, clock(start)),
    el("h3", { class: "clip" }, prompt?.summary ?? "Turn"),
    el("span", { class: "quiet end" }, summary ? totals(summary) : "still going"),
  );
  const axis = work.length > 0 && el("div", { class: "axis" }, el("span", {}, "0s"), el("span", {}, duration(length / 2)), el("span", {}, duration(length)));
  return el("section", { class: "card turn" }, heading, lanes, axis);
}

/** @param {Event[]} events */
export function waterfalls(events) {
  return [...Map.groupBy(events, (event) => event.root_turn_id ?? event.turn_id).values()].reverse().map(turn);
}
