// Records as the rows of a list.

import { link } from "../core/address.js";
import { clock, counted, duration, joined, withShortPath } from "../core/format.js";
import { h } from "../core/render.js";
import { outcomeWord } from "./widgets.js";

/** @import { Event } from "../core/types.js" */

export const ORDERS = { newest: "Newest", oldest: "Oldest", slowest: "Slowest" };

const NAMES = new Map(
  Object.entries({
    UserPromptSubmit: "Prompt",
    ModelRequest: "Model",
    TurnSummary: "Turn",
    PermissionRequest: "Permission",
    CodeFate: "Code",
  }),
);

/** @param {Event} event */
const subjectOf = (event) =>
  event.bash_cli ?? event.mcp_server ?? event.skill ?? event.subagent_type ?? event.tool_name;

/** @param {Event} event */
const closesCall = (event) => event.tool_type !== undefined && event.outcome !== undefined;

/** @param {Event} event */
export function nameOf(event) {
  if (closesCall(event)) return subjectOf(event) ?? "call";
  return event.event_type === "PreToolUse"
    ? `▸ ${subjectOf(event) ?? "call"}`
    : (NAMES.get(event.event_type) ?? event.event_type);
}

/** @param {Event} event Only a `CodeFate` record has one. */
export function fateOf({ fate, earlier_fate, fate_lines }) {
  const words = joined(fate, earlier_fate && `was ${earlier_fate}`, !!fate_lines && counted(fate_lines, "line"));
  return fate && words.replaceAll("_", " ");
}

/** @param {Event} event */
export function eventRow(event) {
  const subject = event.event_type === "ModelRequest" ? event.model : subjectOf(event);
  const words = event.label ?? event.message ?? withShortPath(event.summary) ?? fateOf(event) ?? subject;
  const ms = event.duration_ms ?? event.turn_wall_ms;
  const cells = [
    h("time", { class: "quiet", datetime: event.time }, clock(event.time)),
    h("span", { class: closesCall(event) ? "name clip" : "name clip quiet" }, nameOf(event)),
    h("span", { class: event.tool_type ? "words clip mono" : "words clip" }, words),
    h("span", { class: "result quiet" }, outcomeWord(event.outcome), ms !== undefined && duration(ms)),
    event.error && h("span", { class: "cause clip mono" }, event.error),
  ];
  return { key: event.event_id, href: link({ event: event.event_id }), cells };
}
