// The Team dashboard: cost, tokens, sessions, failures and landed code by person, team, project, agent or model.

import { StackingMode } from "@grafana/grafana-foundation-sdk/common";
import { changedFates, codeByFate, landedWork } from "./fates.mjs";
import { dashboard } from "./frame.mjs";
import * as logql from "./logql.mjs";
import { AGE, DOLLARS, RATIO, breakdown, costFigures, costPanel, dailyBars, number } from "./panels.mjs";
import { OWNERS, WORK, choice, filtered, variablesOf } from "./variables.mjs";

const GROUPS = ["user", "team", "project", "agent_tool", "model"];
/** The longest range that a default Loki reads. */
const MEMORY = "30d";

const work = { records: filtered(WORK), window: logql.RANGE };
const NAME_LABEL = 'label_format name=`{{ .${by} | default "(none)" }}`';
const byGroup = { ...work, making: [NAME_LABEL], by: ["name"] };

// The day is a label, and not a query's step. Loki stamps a step with its end, so each day would
// bear the next one's date, and today would fall outside the time range.
const DAY_LABEL = 'label_format day=`{{ __timestamp__ | date "2006-01-02" }}`';
const byDay = { ...work, making: [DAY_LABEL, NAME_LABEL], by: ["day", "name"] };

const ABOUT_SESSIONS = "A session counts for each day and each name under which it made a tool call or a model request.";

function totals() {
  const figures = [
    ...costFigures(byGroup),
    { name: "tokens", query: logql.tokens(byGroup) },
    { name: "sessions", query: logql.sessions(byGroup) },
    { name: "calls", query: logql.count(logql.calls(byGroup)) },
    { name: "failing", query: logql.failureRate(byGroup), unit: RATIO },
  ];
  return breakdown("Totals by ${by}", figures, "cost").span(24);
}

function stoppedReporting() {
  const machines = { records: filtered(OWNERS), by: ["user", "team", logql.MACHINE] };
  const known = logql.lastSeen({ ...machines, window: `[${MEMORY}]` });
  // A machine that now reports under another user or team has not stopped.
  const active = logql.count({ records: logql.STREAM, window: "[${quiet}]", by: [logql.MACHINE] });
  const lastHeard = { name: "last heard from", query: `${known} unless on (${logql.MACHINE}) ${active}`, unit: AGE };
  const description =
    `Machines that sent something in the ${MEMORY} before the end of the time range, and nothing in its last \${quiet}. ` +
    "Its owner may be away, or it may be unable to deliver. Only User and Team filter it.";
  return breakdown("Stopped reporting", [lastHeard], lastHeard.name).description(description).span(24);
}

export function team() {
  const variables = [choice("by", "Group by", GROUPS), ...variablesOf(WORK), choice("quiet", "Silent for", ["3d", "1d", "7d"])];
  const panels = [
    costPanel(work).span(6),
    number("Tokens", logql.tokens(work)).description("Input, output and cached tokens together.").span(6),
    number("Sessions", logql.sessions(work)).description("Those that made a tool call or a model request.").span(6),
    number("Failure rate", logql.failureRate(work), RATIO).description(logql.ABOUT_FAILURE_RATE).span(6),
    totals(),
    dailyBars("Cost per day by ${by}", logql.cost(byDay), DOLLARS)
      .description("Unpriced requests are missing from it. The table above counts them.")
      .stacking(StackingMode.Normal),
    dailyBars("Tokens per day by ${by}", logql.tokens(byDay)).stacking(StackingMode.Normal),
    dailyBars("Sessions per day by ${by}", logql.sessions(byDay)).description(ABOUT_SESSIONS),
    dailyBars("Failure rate per day by ${by}", logql.failureRate(byDay), RATIO),
    stoppedReporting(),
    codeByFate(work),
    changedFates(work),
    landedWork(byGroup),
  ];
  // Days are Loki's own, which are UTC unless its operator has chosen otherwise.
  return dashboard("Team", "now-6d/d", variables, panels).timezone("utc").refresh("15m");
}
