// Every query that ships, under Grafana's own grammars and against what hooktel really exports.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parser as logql } from "@grafana/lezer-logql";
import { parser as traceql } from "@grafana/lezer-traceql";
import { parser as promql } from "@prometheus-io/lezer-promql";
import { ROOT } from "../../web/tests/support.js";
import { DASHBOARDS } from "./support/provisioned.mjs";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const matches = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);

const FIELDS = matches(read("src/model/record/field.rs"), /^ {4}\w+ "(\w+)" /gm);
const CONTENT = ["summary", "error", "detail"];
const LABELS = ["service_name", "service_instance_id"];
const FROM_LOKI = ["trace_id", "span_id", "__error__"];
const METRICS = matches(read("src/otlp/export/metrics.rs"), /"(hooktel\.[a-z.]+)"/g).map((name) => name.replaceAll(".", "_"));
const METRIC_LABELS = ["__name__", "job", "instance", "le", "type", "exporter", "reason", ...FIELDS];

const dashboards = DASHBOARDS.map((name) => JSON.parse(read(`dashboards/${name}.json`)));
const rules = JSON.parse(read("config/grafana/provisioning/alerting/hooktel.json")).groups[0].rules;
const LANGUAGES = { loki: "logql", tempo: "traceql", prometheus: "promql" };
const manuals = ["README.md", "docs/queries.md", "examples/grafana-mcp.md"].map(read).join("\n");
const queries = [
  ...dashboards.flatMap((it) => [...it.panels.flatMap((panel) => panel.targets), ...it.annotations.list]).map((it) => [LANGUAGES[it.datasource.type], it.expr ?? it.query]),
  ...rules.map((rule) => ["logql", rule.data[0].model.expr]),
  ...[...manuals.matchAll(/```(logql|traceql|promql)\n(.*?)```/gs)].flatMap(([, language, block]) => block.split(/^#.*$/m).filter((it) => it.trim()).map((query) => [language, query])),
];

/** Each node of a query's tree, with its text and the names of its ancestors. */
function parse(parser, raw) {
  const query = raw.replace(/\$__(auto|range)|\$\{quiet\}/g, "5m").replace(/\$\{[\w:]+\}/g, "x");
  const [nodes, above] = [[], []];
  parser.parse(query).iterate({
    enter(node) {
      assert.ok(!node.type.isError, `syntax error at ${node.from}`);
      nodes.push({ name: node.name, text: query.slice(node.from, node.to), above: [...above] });
      above.push({ name: node.name, text: query.slice(node.from, node.to) });
    },
    leave: () => above.pop(),
  });
  return nodes;
}

const CHECKS = {
  logql(query) {
    const nodes = parse(logql, query);
    const made = matches(query, /label_format (\w+)=/g);
    const known = [...LABELS, ...FROM_LOKI, ...made, ...FIELDS.filter((field) => query.includes("| json") || !CONTENT.includes(field))];
    for (const { text, above } of nodes.filter((node) => node.name === "Identifier")) {
      assert.ok((above.some((node) => node.name === "Selector") ? LABELS : known).includes(text), `${text} is no label or exported field`);
    }
    matches(query, /\{\{[^}]*?\.(\w+)/g).forEach((name) => assert.ok(known.includes(name), `${name} is not exported`));
    for (const pattern of matches(query, /\| \w+[=!]~["`]([^"`]*)/g)) {
      assert.ok(!pattern.includes(".*") || /^\^.*\$$/.test(pattern), `Loki reads ${pattern} as "contains"`);
    }
    for (const { text, above } of nodes.filter((node) => node.name === "RangeAggregationExpr")) {
      // Every metadata field is a series label, so anything but a direct sum or its own grouping makes a series for each event.
      const summed = /^(count|sum)_over_time/.test(text);
      const parent = above.findLast((node) => node.name !== "MetricExpr");
      assert.ok(summed ? parent.name === "VectorAggregationExpr" && parent.text.startsWith("sum") && text.endsWith(")") : /\) by \([^)]*\)$/.test(text), "too many series");
      assert.equal(/\| unwrap \w+ \| __error__=""/.test(text), !text.startsWith("count_over_time"), "unwrap is wrong");
      assert.ok(!summed || !/\) by \(/.test(text), "Loki refuses a grouping here");
    }
    const grouped = nodes.filter((node) => node.name === "Grouping").flatMap((node) => node.text.match(/\w+/g));
    assert.ok(!grouped.some((name) => ["event_id", "tool_use_id", "request_id", "turn_id", "trace_id"].includes(name)), "too many series");
    assert.ok(!grouped.includes("session_id") || query.includes('event_type="Finding"') || query.startsWith("count"), "a series for each session");
  },
  traceql(query) {
    parse(traceql, query);
    const conventions = matches(read("src/otlp/export/traces.rs"), /conventions::(\w+)/g);
    matches(query, /span\."?([\w.]+)/g).forEach((name) => assert.ok((FIELDS.includes(name) || conventions.includes(name.toUpperCase().replaceAll(".", "_"))) && !CONTENT.includes(name), `${name} is not on spans`));
  },
  promql(query) {
    parse(promql, query).filter((node) => node.name === "LabelName").forEach(({ text }) => assert.ok(METRIC_LABELS.includes(text), `${text} is no label`));
    const names = matches(query, /(hooktel_\w+)/g);
    assert.ok(names.length && names.every((name) => METRICS.includes(name.replace(/_(seconds_bucket|total)$/, ""))), `${names} is not exported`);
  },
};

test("every query is sound", () => {
  assert.deepEqual([...new Set(queries.map(([language]) => language))].sort(), Object.keys(CHECKS).sort());
  for (const [language, query] of queries) assert.doesNotThrow(() => CHECKS[language](query), query);
});

test("the checks refuse what Loki would", () => {
  const stream = '{service_name="claude-code-hooks"}';
  for (const query of [
    '{tool_type="mcp"}',
    `${stream} | colour="red"`,
    `${stream} | summary="x"`,
    `${stream} | |`,
    `${stream} | project=~"api.*"`,
    `count_over_time(${stream} [5m])`,
    `topk(5, count_over_time(${stream} [5m]))`,
    `sum(sum_over_time(${stream} [5m]))`,
    `sum by (event_id) (count_over_time(${stream} [5m]))`,
  ]) {
    assert.throws(() => CHECKS.logql(query), assert.AssertionError, query);
  }
});

test("the panel of risky actions has every risk", () => {
  const [variants] = matches(read("src/model/record/words.rs"), /^ {4}Risk \{(.*?)\}/gms);
  const risks = matches(variants, /(\w+),/g).map((name) => name.replace(/\B[A-Z]/g, "_$&").toLowerCase());
  const { targets } = dashboards.flatMap((it) => it.panels).find((panel) => panel.title === "Risky actions");
  assert.deepEqual(targets.flatMap((target) => matches(target.expr, /risk=~"[^a-z]*(\w+)/g)), risks);
});

test("the dashboards import as they are, and no data never looks green", () => {
  for (const dashboard of dashboards) {
    const text = JSON.stringify(dashboard);
    const declared = dashboard.templating.list.map((variable) => variable.name);
    matches(text, /\$\{?([a-z]\w*)/g).forEach((name) => assert.ok(declared.includes(name), `${name} is not declared`));
    assert.ok(dashboard.id === null && dashboard.uid.length <= 40 && !text.includes("__inputs"));
    assert.equal(new Set(dashboard.panels.map((panel) => panel.id)).size, dashboard.panels.length);
    for (const { title, type, gridPos, fieldConfig } of dashboard.panels) {
      const { noValue, color, thresholds } = fieldConfig.defaults;
      assert.ok(gridPos.x + gridPos.w <= 24 && noValue, title);
      assert.ok(type !== "stat" || (color.fixedColor ?? thresholds.steps[0].color) !== "green", title);
    }
  }
});
