// The panels about how agents work: whether they check their edits, keep their cache and take risks.

import * as logql from "./logql.mjs";
import { RATIO, bars, breakdown, logLines, numbers } from "./panels.mjs";

const COLOURS_OF_CHECKS = { passed: "green", failed: "red", unknown: "text" };
const RISKS = ["force_push", "discard_work", "recursive_delete", "pipe_to_shell", "skip_checks", "secret_file", "secret_in_text"];

/** @param {logql.Scope} scope */
function checkRuns(scope) {
  return logql.where(logql.calls(scope), 'check_outcome!=""');
}

/** @param {logql.Scope} scope */
export function checks(scope) {
  const runs = { ...checkRuns(scope), by: ["check"] };
  const figures = [
    ...Object.keys(COLOURS_OF_CHECKS).map((name) => ({ name, query: logql.countAmong(runs, `check_outcome="${name}"`) })),
    { name: "hidden failures", query: logql.countAmong(runs, 'check_outcome="failed"', 'outcome="ok"') },
  ];
  const description =
    "A hidden failure is a failed check whose call succeeded, as behind a pipe. " +
    "A call that ran several kinds of check has one result, and counts once under all their names together.";
  return breakdown("Checks", figures, "failed").description(description).span(12);
}

/** @param {logql.Scope} scope */
export function checksByOutcome(scope) {
  const query = logql.count({ ...checkRuns(scope), window: logql.STEP, by: ["check_outcome"] });
  const panel = bars("Checks by outcome", [{ name: "{{check_outcome}}", query }]).height(8);
  for (const [outcome, fixedColor] of Object.entries(COLOURS_OF_CHECKS)) {
    panel.overrideByName(outcome, [{ id: "color", value: { mode: "fixed", fixedColor } }]);
  }
  return panel;
}

/** @param {logql.Scope} scope */
export function uncheckedTurns(scope) {
  const edited = logql.where(logql.events(scope, "TurnSummary"), 'trigger!="continued"', 'turn_check!=""');
  const turns = { ...edited, by: ["project"] };
  const figures = [
    { name: "edited code", query: logql.count(turns) },
    { name: "unchecked", query: logql.countAmong(turns, 'turn_check="none"') },
    { name: "left failing", query: logql.countAmong(turns, 'turn_check="failed"') },
    { name: "ended checked", query: logql.share(turns, 'turn_check="passed"'), unit: RATIO },
  ];
  const description = "The turns that edited code, by the checks after their last edit. In the rest of them, the result is unknown.";
  return breakdown("Unchecked turns", figures, "unchecked").description(description).span(12);
}

/** @param {logql.Scope} scope */
export function cacheMisses(scope) {
  const misses = { ...logql.where(logql.events(scope, "ModelRequest"), 'cache_miss_cause!=""'), by: ["cache_miss_cause"] };
  const figures = [
    { name: "requests", query: logql.count(misses) },
    { name: "tokens", query: logql.total(misses, "cache_miss_tokens") },
  ];
  const description = "Context that was paid for again. `hooktel findings` says what that cost, and what would save it.";
  return breakdown("Cache misses", figures, "tokens").description(description).span(12);
}

/** @param {logql.Scope} scope */
export function risks(scope) {
  const figures = RISKS.map((name) => ({ name, query: logql.count(logql.where(scope, logql.listing("risk", name))) }));
  return numbers("Risky actions", figures).description("Calls and prompts, refused ones too. One with several risks counts under each.").span(24);
}

/** @param {logql.Scope} scope */
export function latestRisks(scope) {
  const line = "{{.risk}}: {{.agent_tool}} {{.project}} {{.session_id}} {{.outcome}} {{.summary}}";
  const query = logql.pipe(scope.records, 'risk!=""', "json summary", `line_format \`${line}\``);
  return logLines("Latest risky actions", query, "Commands show where the exporter's content allows.").height(8);
}
