// The Pipeline dashboard: whether each machine's records arrive.

import { BigValueColorMode } from "@grafana/grafana-foundation-sdk/common";
import {
  FieldColorBuilder,
  FieldColorModeId,
  MappingType,
  ThresholdsConfigBuilder,
  ThresholdsMode,
} from "@grafana/grafana-foundation-sdk/dashboard";
import * as prometheus from "@grafana/grafana-foundation-sdk/prometheus";
import { dashboard } from "./frame.mjs";
import * as logql from "./logql.mjs";
import { AGE, bars, breakdown, logLines, numberPerRow, refId, timePanel } from "./panels.mjs";
import { OWNERS, dataSource, filtered, variablesOf } from "./variables.mjs";

const PROMETHEUS = { type: "prometheus", uid: "${prometheus}" };
const OWN_SERIES = `job=~"(.*/)?claude-code-hooks", user=~${logql.exactlyOrAny("user")}, team=~${logql.exactlyOrAny("team")}`;

const machines = { records: filtered(OWNERS), window: logql.RANGE, by: [logql.MACHINE] };

/** @param {string} verdict */
function colourOf(verdict) {
  if (verdict === "healthy") {
    return "green";
  }
  return verdict === logql.VERDICTS[0] ? "orange" : "red";
}

function lastVerdicts() {
  const query = `${logql.lastVerdict({ ...machines, window: "[1h]" })} or 0 * ${logql.count(machines)}`;
  const options = Object.fromEntries(logql.VERDICTS.map((text, code) => [code, { text, color: colourOf(text) }]));
  const grey = new ThresholdsConfigBuilder().mode(ThresholdsMode.Absolute).steps([{ color: "gray", value: null }]);
  const description =
    "A verdict counts for an hour. A machine that cannot deliver cannot say so: " +
    "it shows as having no fresh verdict, or not at all.";
  return numberPerRow("Last verdict by machine", query)
    .description(description)
    .mappings([{ type: MappingType.ValueToText, options }])
    .thresholds(grey)
    .colorScheme(new FieldColorBuilder().mode(FieldColorModeId.Thresholds))
    .colorMode(BigValueColorMode.Background);
}

/**
 * @param {string} title
 * @param {import("./panels.mjs").Figure[]} figures
 */
function metricLines(title, figures) {
  const queries = figures.map(({ name, query }, index) =>
    new prometheus.DataqueryBuilder().refId(refId(index)).datasource(PROMETHEUS).expr(query).legendFormat(name).range(),
  );
  return timePanel(title).datasource(PROMETHEUS).targets(queries);
}

/**
 * A backend may or may not add `_total` to a counter's name. A machine whose user or team changes has
 * two series for a few minutes, which must not be added up.
 * @param {string} metric
 * @param {string} by
 */
function ownFigure(metric, by) {
  return `max by (${by}) ({__name__=~"${metric}(_total)?", ${OWN_SERIES}})`;
}

/**
 * @param {string} title
 * @param {...string} filters
 */
function eventsByMachine(title, ...filters) {
  const query = logql.count({ ...logql.where(machines, ...filters), window: logql.STEP });
  return bars(title, [{ name: `{{${logql.MACHINE}}}`, query }]);
}

export function pipeline() {
  const backlog = { name: "{{instance}} {{exporter}}", query: ownFigure("hooktel_export_backlog", "instance, exporter") };
  const drops = [
    { name: "{{instance}} {{exporter}} {{reason}}", query: ownFigure("hooktel_export_dropped", "instance, exporter, reason") },
    { name: "{{instance}} turned away", query: ownFigure("hooktel_spool_dropped", "instance") },
  ];
  const verdictLine = `line_format \`{{.${logql.MACHINE}}} {{.verdict}} ({{.scope}}): {{.message}}\``;
  const verdictLines = logql.where(logql.events(machines, "Verdict"), verdictLine).records;
  const lastHeard = { name: "last heard from", query: logql.lastSeen({ ...machines, by: [logql.MACHINE, "user", "team"] }), unit: AGE };
  return dashboard("Pipeline", "now-24h", [dataSource("prometheus", "Prometheus"), ...variablesOf(OWNERS)], [
    lastVerdicts().height(7).span(12),
    numberPerRow("Its age", logql.lastSeen(logql.pipelineVerdicts(machines))).unit(AGE).height(7).span(12),
    metricLines("Backlog", [backlog]).description(
      "Log records that wait for an exporter. It is sent when it changes, so an idle machine has no line.",
    ),
    metricLines("Rejected, expired or turned away, in all", drops),
    eventsByMachine("Events by machine", 'event_type!="Canary"', 'event_type!="Verdict"', logql.NO_FATE),
    eventsByMachine("Unparsed payloads", 'event_type="Unparsed"'),
    logLines("Verdicts", verdictLines, "The results of `doctor`, of `audit` and of the daemon's own checks."),
    breakdown("Whose machines they are", [lastHeard], lastHeard.name).span(24),
  ]);
}
