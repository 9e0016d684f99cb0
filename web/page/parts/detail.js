// The dialog that shows one record: what went wrong first, then what it was, then every field.

import { chosen, linkTo } from "../core/address.js";
import { answerTo } from "../core/answers.js";
import { duration, money, wholeTime } from "../core/format.js";
import { closeDialog } from "../core/navigation.js";
import { h } from "../core/render.js";
import { fateOf, nameOf } from "./events.js";
import { empty, outcomeWord } from "./widgets.js";

/**
 * @import { Child } from "../core/render.js"
 * @import { Event } from "../core/types.js"
 */

const FILTERABLE = [
  "event_type",
  "agent_tool",
  "project",
  "git_branch",
  "model",
  "tool_name",
  "tool_type",
  "bash_cli",
  "mcp_server",
  "skill",
  "subagent_type",
  "outcome",
  "turn_id",
];
const TIMES = ["time", "event_time", "limit_resets_at"];
const SHOWN_ABOVE = ["error", "detail"];

/** @param {Child} title */
export function dialogHeading(title) {
  return h(
    "div",
    { class: "row" },
    h("h2", { id: "dialog-title", class: "grow" }, title),
    h("button", { onclick: closeDialog }, "Close"),
  );
}

/** @param {[name: string, value: Child][]} facts */
function factList(facts) {
  const known = facts.filter(([, value]) => value || value === 0);
  return h(
    "dl",
    { class: "facts" },
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/**
 * @param {string} title
 * @param {string | undefined} text
 */
const passage = (title, text) => text && [h("h3", {}, title), h("pre", { class: title === "Error" && "bad" }, text)];

/** @param {Event} event */
function allFields(event) {
  const shown = (/** @type {string} */ name, /** @type {string} */ value) => {
    if (FILTERABLE.includes(name)) return h("a", { href: linkTo("overview", { [name]: value }) }, value);
    return TIMES.includes(name) && !Number.isNaN(Date.parse(value)) ? wholeTime(value) : value;
  };
  const fields = Object.entries(event).filter(([name]) => !SHOWN_ABOVE.includes(name));
  const list = factList(fields.map(([name, value]) => [name, shown(name, String(value))]));
  return h("details", { key: event.event_id }, h("summary", {}, "All fields"), list);
}

/** @param {Event} event */
function about(event) {
  const ms = event.duration_ms ?? event.turn_wall_ms;
  const dollars = event.cost_usd ?? event.turn_cost_usd ?? event.fate_cost_usd;
  const session =
    event.session_id && h("a", { href: linkTo("session", { session: event.session_id }) }, event.session_id);
  return [
    passage("Error", event.error ?? event.error_type),
    passage(event.tool_type ? "Call" : "Text", event.message ?? event.summary ?? event.label),
    factList([
      ["When", wholeTime(event.time)],
      ["Outcome", event.outcome === "unknown" ? "unknown: it ended, and no source says how" : event.outcome],
      ["Fate", fateOf(event)],
      ["Exit code", event.exit_code],
      ["Took", ms !== undefined && duration(ms)],
      ["Waited", event.wait_ms !== undefined && duration(event.wait_ms)],
      ["Cost", dollars !== undefined && money(dollars)],
      ["Project", event.project],
      ["Agent", event.agent_tool],
      ["Session", session],
    ]),
    passage("Input and output", event.detail),
    allFields(event),
  ];
}

export function eventDialog() {
  const id = chosen("event");
  if (id === null) return undefined;
  const event = answerTo("event", new URLSearchParams({ event_id: id }));
  const title = event ? [nameOf(event), " ", outcomeWord(event.outcome)] : "Record";
  return [dialogHeading(title), event === null && empty("This record is no longer stored."), event && about(event)];
}
