// The Overview dashboard: what agents did, what failed and what took the time.

import { dashboard } from "./frame.mjs";
import { cacheMisses, checks, checksByOutcome, latestRisks, risks, uncheckedTurns } from "./habits.mjs";
import * as logql from "./logql.mjs";
import { MILLISECONDS, RATIO, bars, breakdown, cellLink, costPanel, dashboardUrl, logLines, number, numbers } from "./panels.mjs";
import { NAME, OWNERS, SESSION, TOOL_TYPE, WORK, filtered, variablesOf } from "./variables.mjs";

const work = { records: filtered([...WORK, SESSION]), window: logql.RANGE };
const tools = logql.where(work, TOOL_TYPE.stage);
const toolsByStep = { ...tools, window: logql.STEP };

const KEPT_BY_LINKS = ["loki", "user", "team", "project", "agent", "model", "session", "tool_type"];
const EVENTS_OF_NAME = cellLink("Show its events", dashboardUrl("hooktel-overview", KEPT_BY_LINKS, "name"));

/**
 * @param {string} title
 * @param {string} field
 * @param {...string} filters
 */
function callsBy(title, field, ...filters) {
  const scope = { ...logql.where(tools, ...filters, `${field}!=""`), by: [field] };
  const figures = [
    { name: "calls", query: logql.count(logql.calls(scope)) },
    { name: "time", query: logql.toolTime(scope), unit: MILLISECONDS },
    { name: "failing", query: logql.failureRate(scope), unit: RATIO },
  ];
  return breakdown(title, figures, "time").overrideByName("time", [
    { id: "color", value: { mode: "fixed", fixedColor: "blue" } },
    { id: "custom.cellOptions", value: { type: "gauge", mode: "basic" } },
  ]);
}

/**
 * @param {string} title
 * @param {string} field
 * @param {...string} filters
 */
function linkedCallsBy(title, field, ...filters) {
  return callsBy(title, field, ...filters).overrideByName(field, EVENTS_OF_NAME);
}

/**
 * @param {string} title
 * @param {(scope: logql.Scope) => string} ratio
 */
function beforeAndAfter(title, ratio) {
  const earlier = { ...work, window: `${logql.RANGE} offset $__range` };
  const figures = [
    { name: "before", query: ratio(earlier), unit: RATIO },
    { name: "after", query: ratio(work), unit: RATIO },
  ];
  const description =
    "This time range against the one before it. Start the range at a mark to see its effect; " +
    "`hooktel compare` says whether the difference is more than chance.";
  return numbers(`${title}, before and after`, figures).description(description).height(8).span(6);
}

function callsByOutcome() {
  const query = logql.count({ ...logql.calls(toolsByStep), by: ["outcome"] });
  const panel = bars("Tool calls by outcome", [{ name: "{{outcome}}", query }]);
  for (const [outcome, fixedColor] of Object.entries({ error: "red", ok: "green" })) {
    panel.overrideByName(outcome, [{ id: "color", value: { mode: "fixed", fixedColor } }]);
  }
  return panel;
}

function activity() {
  const names = "{{.agent_tool}} {{.project}} {{.event_type}} {{.tool_name}} {{.bash_cli}} {{.skill}} {{.fate}}";
  const result = "{{.outcome}} {{if .duration_ms}}{{.duration_ms}}ms{{end}} {{.summary}} {{.error}}";
  const shown = logql.where(tools, 'event_type!="Canary"', NAME.stage);
  const query = logql.pipe(shown.records, "json summary, error", `line_format \`${names} ${result}\``);
  return logLines("Activity", query, "Commands and errors show where the exporter's content allows.").height(12);
}

function findings() {
  const line = `line_format \`{{.${logql.MACHINE}}} {{.finding}}: {{.message}}\``;
  const about = "Each is raised once, by the machine that saw it. Only User and Team filter them.";
  return logLines("Findings", logql.pipe(filtered(OWNERS), 'event_type="Finding"', line), about).height(8).span(12);
}

export function overview() {
  const prompts = logql.where(logql.events(work, "UserPromptSubmit"), 'trigger="user"');
  const toolTime = [
    { name: "time", query: logql.toolTime(tools), unit: MILLISECONDS },
    { name: "untimed calls", query: logql.countAmong(logql.timedCalls(tools), 'duration_ms=""') },
  ];
  const timeByFamily = { name: "{{tool_type}}", query: logql.toolTime({ ...toolsByStep, by: ["tool_type"] }) };
  const activations = { name: "activations", query: logql.count({ ...logql.events(work, "SkillActivated"), by: ["skill"] }) };
  return dashboard("Overview", "now-6h", variablesOf([...WORK, TOOL_TYPE, SESSION, NAME]), [
    number("Tool calls", logql.count(logql.calls(tools))),
    number("Failures", logql.countAmong(logql.calls(tools), logql.FAILED, logql.NO_CHECK)).description("Failed checks are counted apart."),
    number("Failure rate", logql.failureRate(tools), RATIO).description(logql.ABOUT_FAILURE_RATE),
    number("Prompts", logql.count(prompts)),
    numbers("Tool time", toolTime).description("Untimed calls ran for an unknown time, and are missing from the sum. A subagent counts by its own calls."),
    costPanel(work),
    callsByOutcome(),
    bars("Tool time by family", [timeByFamily], MILLISECONDS),
    linkedCallsBy("Shell commands", "bash_cli"),
    linkedCallsBy("Built-in tools", "tool_name", 'tool_type="builtin"'),
    linkedCallsBy("MCP servers", "mcp_server"),
    callsBy("Agents", "agent_tool"),
    linkedCallsBy("Subagents", "subagent_type"),
    breakdown("Skills", [activations], "activations"),
    activity(),
    findings(),
    beforeAndAfter("Failure rate", logql.failureRate),
    beforeAndAfter("The shell's share", (scope) => logql.share(logql.calls(scope), 'tool_type="bash"')),
    checks(tools),
    checksByOutcome(tools),
    uncheckedTurns(work),
    cacheMisses(work),
    risks(work),
    latestRisks(work),
  ]);
}
