// The Session dashboard: where a run's time and tokens went, and its traces.

import * as tempo from "@grafana/grafana-foundation-sdk/tempo";
import { dashboard } from "./frame.mjs";
import * as logql from "./logql.mjs";
import { MAX_LINES, MILLISECONDS, NO_DATA, bars, cellLink, costPanel, dashboardUrl, lokiQuery, number, numbers, tablePanel } from "./panels.mjs";
import { SESSION, TOOL_TYPE, WORK, dataSource, filtered, variablesOf } from "./variables.mjs";

const TEMPO = { type: "tempo", uid: "${tempo}" };
const MAX_TRACES = 50;
const PARTS_OF_A_TURN = { model: "turn_model_ms", tools: "turn_tool_ms", waiting: "turn_wait_ms", other: "turn_other_ms" };
const TOKEN_TYPES = ["input", "output", "cache_read", "cache_write"];

const work = { records: filtered([...WORK, SESSION]), window: logql.RANGE };
const tools = logql.where(work, TOOL_TYPE.stage);
const turns = logql.events(work, "TurnSummary");
const requests = logql.events(work, "ModelRequest");

/** @param {string} window */
function timeOfTurns(window) {
  return Object.entries(PARTS_OF_A_TURN).map(([name, field]) => ({
    name,
    query: logql.total({ ...turns, window }, field),
    unit: MILLISECONDS,
  }));
}

function tokensOverTime() {
  const byStep = { ...requests, window: logql.STEP };
  const figures = TOKEN_TYPES.map((name) => ({ name, query: logql.total(byStep, `${name}_tokens`) }));
  return bars("Tokens", figures);
}

/**
 * In TraceQL a missing attribute matches no pattern, so an empty variable is tested for by itself.
 * @param {string} field
 */
function spanFilter(field) {
  const value = `\${${field}:regex}`;
  return `(\`${value}\` = "" || span.${field} =~ \`^${value}$\`)`;
}

function traces() {
  const conditions = [
    'resource.service.name = "claude-code-hooks"',
    'span."event_type" = "TurnSummary"',
    `span.session_id =~ ${logql.startingWith("session")}`,
    'span.agent_tool =~ "^${agent:regex}$"',
    ...["user", "team", "project", "model"].map(spanFilter),
  ];
  const query = new tempo.DataqueryBuilder()
    .refId("A")
    .datasource(TEMPO)
    .queryType("traceql")
    .query(`{ ${conditions.join(" && ")} }`)
    .limit(MAX_TRACES)
    .tableType(tempo.SearchTableType.Traces);
  return tablePanel("Turns' traces")
    .description(`Up to ${MAX_TRACES} turns. Tempo does not say which it picks if there are more.`)
    .datasource(TEMPO)
    .withTarget(query)
    .noValue(NO_DATA)
    .height(7)
    .span(24);
}

function traceUrl() {
  const query = { refId: "A", queryType: "traceql", query: "${__value.raw}" };
  const panes = JSON.stringify({ t: { datasource: TEMPO.uid, queries: [query] } });
  // Grafana fills in only the variables that are not encoded.
  const encoded = encodeURIComponent(panes).replace(/%24%7B([\w.]+)%7D/g, "$${$1}");
  return `/explore?schemaVersion=1&panes=${encoded}`;
}

function linesWithTraces() {
  const fields = ["event_type", "tool_name", "bash_cli", "model", "outcome", "duration_ms", "in_subagent_type"];
  // The time's column has either name, by Grafana's settings.
  const columns = ["Time", "timestamp", ...fields, "session_id", "trace_id"];
  const indexByName = Object.fromEntries(columns.map((name, index) => [name, index]));
  const query = lokiQuery(logql.where(tools, 'trace_id!=""', logql.NO_FATE).records, "range").maxLines(MAX_LINES);
  return tablePanel("Log lines, each with its trace")
    .description(`It shows the latest ${MAX_LINES} lines.`)
    .withTarget(query)
    .withTransformation({ id: "extractFields", options: { source: "labels" } })
    .withTransformation({ id: "filterFieldsByName", options: { include: { names: columns } } })
    .withTransformation({ id: "organize", options: { indexByName } })
    .overrideByName("trace_id", cellLink("Open the trace", traceUrl()))
    .overrideByName("session_id", cellLink("Only this session", dashboardUrl("hooktel-session", ["loki", "tempo"], "session")))
    .height(14)
    .span(24);
}

export function session() {
  const variables = [dataSource("tempo", "Tempo"), ...variablesOf([...WORK, TOOL_TYPE, SESSION])];
  const retried = logql.where(requests, "attempts > 1");
  return dashboard("Session", "now-3h", variables, [
    number("Turns", logql.count(logql.where(turns, 'trigger!="continued"'))),
    number("Tool calls", logql.count(logql.calls(tools))),
    number("Model retries", logql.total(turns, "turn_retries")),
    number("Time in retried requests", logql.total(retried, "duration_ms"), MILLISECONDS),
    number("Output tokens", logql.total(requests, "output_tokens")),
    costPanel(work),
    numbers("Where the time went", timeOfTurns(logql.RANGE)).description("Parallel work counts once.").span(24),
    bars("Timeline of turns", timeOfTurns(logql.STEP), MILLISECONDS).description("Each turn stands at the time that it ended."),
    tokensOverTime(),
    traces(),
    linesWithTraces(),
  ]);
}
