// A session told in order: what was asked, what was done and what was answered.

import { link } from "../core/address.js";
import { clock, duration, joined, money, withShortPath } from "../core/format.js";
import { h } from "../core/render.js";
import { card, empty, outcomeWord, pager, rowList } from "../parts/widgets.js";

/** @import { Listing, Step } from "../core/types.js" */

/**
 * @param {Step} step
 * @returns {[who: string | null, words?: string | null]}
 */
function telling({ kind, name, summary }) {
  switch (kind) {
    case "prompt":
      return [name === "user" ? "You" : name, summary];
    case "reply":
      return ["Agent", summary];
    case "resumed":
      return ["Session", "It was resumed."];
    case "skill":
      return ["Skill", `${name} was typed.`];
    case "question":
      return [name, `The server asked: ${summary ?? ""}`];
    case "subagent_started":
      return [name, "The subagent started."];
    case "subagent_ended":
      return [name, "The subagent ended."];
    case "failed_request":
      return [name ?? "Model", "A request failed."];
    case "compaction":
      return ["Context", "It was compacted."];
    case "turn_ended":
      return ["Turn", "It ended."];
    default:
      return [name, withShortPath(summary)];
  }
}

/** @param {Step} step */
function row(step) {
  const [who, words] = telling(step);
  const isCall = step.kind === "call";
  const isSpeech = step.kind === "prompt" || step.kind === "reply";
  const cause = step.error ?? step.error_type;
  const figures = joined(
    step.wait_ms !== null && `waited ${duration(step.wait_ms)}`,
    step.duration_ms !== null && duration(step.duration_ms),
    step.cost_usd !== null && money(step.cost_usd),
  );
  const cells = [
    h("time", { class: "quiet" }, clock(step.time)),
    h("span", { class: "name clip" }, step.in_subagent ? `↳ ${step.in_subagent}: ${who}` : who),
    h("span", { class: isCall ? "words clip mono" : isSpeech ? "words" : "words quiet" }, words),
    h("span", { class: "result quiet" }, outcomeWord(step.outcome ?? (isCall ? "open" : null)), figures),
    cause && h("span", { class: "cause clip mono" }, cause),
  ];
  return { key: `${step.kind} ${step.event_id}`, class: step.kind, href: link({ event: step.event_id }), cells };
}

/** @param {Listing<Step>} steps */
export function replay(steps) {
  const list =
    steps.total > 0 ? rowList({ class: "rows dated replay" }, steps.rows.map(row)) : empty("Nothing has happened yet.");
  return card("Replay", list, pager(steps));
}
