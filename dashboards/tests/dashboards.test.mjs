// Every panel, alert and documented query, on what three machines exported, against hooktel's own answers.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { ROOT } from "../../web/tests/support.js";
import { Loki } from "./loki/query.mjs";
import { EXPECTED } from "./support/expected.mjs";
import { data } from "./support/grafana-data.mjs";
import { documented } from "./support/manual.mjs";
import { annotations, readDashboard, render } from "./support/panels.mjs";
import { DASHBOARDS } from "./support/provisioned.mjs";
import { DAY, HOUR, MINUTE, Team } from "./support/team.mjs";
import { Truth } from "./support/truth.mjs";

const team = new Team();
before(() => team.start(), { timeout: 5 * MINUTE });
after(() => team.close());

const read = (path) => readFileSync(join(ROOT, path), "utf8");

/** What a viewer might choose. Each dashboard takes those that it has the variables for. */
const CHOICES = [
  {},
  { user: "dev" },
  { team: "core (infra)", by: "project" },
  { project: "api", by: "model" },
  { project: "c++", by: "team", quiet: "7d" },
  { agent: "codex-cli" },
  { agent: ["claude-code", "codex-cli"], by: "agent_tool" },
  { model: "unlisted-model" },
  { session: "fruitless" },
  { tool_type: "bash", name: "go" },
  { user: "nobody" },
];

function lastWeek(chosen = {}) {
  return { from: Math.floor(team.now / DAY) * DAY - 6 * DAY, to: team.now, step: HOUR, chosen };
}

const lastTruth = (length, at = team.now) => Truth.of(team.machines, { from: at - length, to: at, chosen: {} });

/** Equal but for what is absent, and for the rounding of a report's dollars. */
function assertSame(actual, expected, message) {
  const settled = (value, model) => {
    if (typeof value === "number") {
      return Math.abs(value - model) < 1e-5 ? model : value;
    }
    if (typeof value !== "object") {
      return value;
    }
    const members = Object.entries(value).filter(([, member]) => member !== undefined);
    const result = members.map(([key, member]) => [key, settled(member, model?.[key])]);
    return Array.isArray(value) ? result.map(([, member]) => member) : Object.fromEntries(result);
  };
  const wanted = settled(expected);
  try {
    assert.deepEqual(settled(actual, wanted), wanted);
  } catch (error) {
    assert.fail(`${message}: ${error.message}`);
  }
}

/** Grafana sorts rows and lines as it draws them. */
function inOrder(items) {
  const texts = (row) => Object.entries(row).filter(([, value]) => typeof value === "string");
  const keyOf = (item) => JSON.stringify(typeof item === "string" ? item : texts(item).sort());
  return items.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
}

const holdsAnything = (value) => (typeof value === "object" ? Object.values(value).some(holdsAnything) : Boolean(value));

/** The part of a panel that hooktel's answers can be compared with. */
async function shown(dashboard, panel, view) {
  if (panel.datasource.type === "prometheus") {
    const { values } = await render(team, dashboard, panel, { ...view, from: view.to - HOUR, step: MINUTE });
    return Object.fromEntries(Object.entries(values).map(([name, points]) => [name, points[view.to]]));
  }
  const { values, displays } = await render(team, dashboard, panel, view);
  if (panel.fieldConfig.defaults.mappings) {
    return Object.fromEntries(displays.map(({ title, text }) => [title, text]));
  }
  if (panel.datasource.type === "tempo") {
    return values.length;
  }
  if (values[0]?.trace_id) {
    assert.ok(values.every((row) => row.Time && /^[0-9a-f]{32}$/.test(row.trace_id)));
    return values.map((row) => ({ ...row, Time: undefined, trace_id: undefined }));
  }
  return values;
}

for (const name of DASHBOARDS) {
  const dashboard = readDashboard(name);
  const declared = dashboard.templating.list.map((variable) => variable.name);
  const applicable = CHOICES.map((choice) => Object.entries(choice).filter(([variable]) => declared.includes(variable)));
  const choices = [...new Set(applicable.map((pairs) => JSON.stringify(Object.fromEntries(pairs))))];
  for (const panel of dashboard.panels) {
    test(`${name}: ${panel.title}`, async () => {
      for (const choice of choices) {
        const view = lastWeek(JSON.parse(choice));
        const expected = EXPECTED[name][panel.title](Truth.of(team.machines, view), view.chosen);
        const actual = await shown(dashboard, panel, view);
        const isUnordered = Array.isArray(expected) && panel.type !== "barchart";
        assertSame(isUnordered ? inOrder(actual) : actual, isUnordered ? inOrder(expected) : expected, choice);
        assert.ok(choice !== "{}" || holdsAnything(expected), "the sessions give this panel nothing to show");
      }
    });
  }
}

async function displayed(name, title, view = lastWeek()) {
  const dashboard = readDashboard(name);
  const { displays } = await render(team, dashboard, dashboard.panels.find((panel) => panel.title === title), view);
  return Object.fromEntries(displays.map((display) => [display.title, display]));
}

test("only a machine with a fresh and healthy verdict is green", async () => {
  const colours = async (view) => {
    const displays = await displayed("pipeline", "Last verdict by machine", view);
    const named = (colour) => ["green", "orange", "red"].find((name) => data.createTheme().visualization.getColorByName(name) === colour);
    return ["laptop", "desktop", "retired"].map((machine) => named(displays[machine].color));
  };
  assert.deepEqual(await colours(lastWeek()), ["green", "red", "orange"]);
  assert.deepEqual(await colours({ ...lastWeek(), to: team.now + 2 * HOUR }), ["orange", "orange", "orange"]);
});

test("each figure is written in its unit", async () => {
  const written = async (...panel) => Object.values(await displayed(...panel)).map(data.formattedValueToString).join(", ");
  assert.match(await written("team", "Cost"), /^\$[\d.]+, [1-9]\d*$/);
  assert.match(await written("team", "Tokens"), /^\d{1,3}(\D\d{3})+$/);
  assert.match(await written("overview", "Failure rate, before and after"), /^[\d.]+%, [\d.]+%$/);
  assert.match(await written("overview", "Tool time"), /^[\d.]+ s, \d+$/);
  assert.match(await written("pipeline", "Its age"), / ago, .* ago$/);
});

test("the start of a session's id selects it, and its middle does not", async () => {
  const calls = async (session) => (await displayed("session", "Tool calls", lastWeek({ session })))["Tool calls"]?.numeric;
  assert.deepEqual([await calls("fruit"), await calls("less")], [12, undefined]);
});

test("a careless session shows its red tests, its unchecked turn, its lost cache and its risks", async () => {
  const overview = readDashboard("overview");
  const values = (title) => shown(overview, overview.panels.find((panel) => panel.title === title), lastWeek({ session: "careless" }));
  assert.deepEqual(inOrder(await values("Checks")), [
    { check: "test", passed: 1, failed: 11, unknown: 1, "hidden failures": 1 },
    { check: "test,lint", passed: 1, failed: 0, unknown: 0, "hidden failures": 0 },
  ]);
  assert.deepEqual(await values("Failure rate"), { "Failure rate": 0 });
  assert.deepEqual(await values("Unchecked turns"), [{ project: "api", "edited code": 4, unchecked: 1, "left failing": 1, "ended checked": 0.25 }]);
  assert.deepEqual(inOrder(await values("Cache misses")).map((row) => [row.cache_miss_cause, row.requests]), [["model_change", 1], ["other", 1]]);
  assert.deepEqual(await values("Risky actions"), { force_push: 2, skip_checks: 1 });
});

test("a turn that was reverted later counts once, at the cost that a report gives it", async () => {
  const dashboard = readDashboard("team");
  const rows = (title) => shown(dashboard, dashboard.panels.find((panel) => panel.title === title), lastWeek({ user: "dev" }));
  const costOf = (session_id) => lastTruth(7 * DAY).where({ session_id }).total.cost;
  const decided = (await rows("Code by first fate")).filter(({ fate }) => ["discarded", "landed", "reverted"].includes(fate));
  const expected = [
    { fate: "discarded", cost: costOf("discarded"), "unpriced turns": 0, turns: 1, lines: 6 },
    { fate: "landed", cost: costOf("landed") + costOf("reverted_later"), "unpriced turns": 1, turns: 3, lines: 7 + 8 + 10 },
    { fate: "reverted", cost: costOf("reverted"), "unpriced turns": 0, turns: 1, lines: 9 },
  ];
  assertSame(inOrder(decided), expected, "first fates");
  const change = { earlier_fate: "landed", fate: "reverted", turns: 1, cost: costOf("reverted_later") };
  assertSame(await rows("Fates that changed later"), [change], "later fates");
});

test("a fate does not make its old session active", async () => {
  const today = { ...lastWeek({ session: "reverted_later" }), from: team.now - DAY };
  assert.deepEqual(Truth.of(team.machines, today).events().map((event) => event.event_type), ["CodeFate"]);
  const dashboard = readDashboard("session");
  for (const panel of dashboard.panels) {
    assert.ok(!holdsAnything(await shown(dashboard, panel, today)), panel.title);
  }
});

test("a machine that has changed hands has not stopped reporting", async () => {
  const entry = (machine, user, daysAgo) => ({
    labels: { service_name: "claude-code-hooks", service_instance_id: machine },
    metadata: { user },
    time: team.now - daysAgo * DAY,
  });
  const loki = Object.assign(new Loki(), { entries: [entry("kept", "old", 5), entry("kept", "new", 0), entry("gone", "old", 5)] });
  const dashboard = readDashboard("team");
  const panel = dashboard.panels.find(({ title }) => title === "Stopped reporting");
  for (const chosen of [{}, { user: "old" }]) {
    const { values } = await render({ loki }, dashboard, panel, lastWeek(chosen));
    assert.deepEqual(values.map((row) => row.service_instance_id), ["gone"]);
  }
});

test("a mark shows its label, and no JSON", () => {
  for (const name of Object.keys(EXPECTED)) {
    const marks = (chosen) => annotations(team, readDashboard(name), lastWeek(chosen));
    assert.deepEqual(marks({}), [{ title: "faster tests", text: "Marked on laptop", tags: ["dev", "core"] }]);
    assert.deepEqual(marks({ user: "dev-ops" }), []);
  }
});

test("the data source variables pass over Grafana Cloud's own", () => {
  const stack = {
    loki: ["grafanacloud-shop-alert-state-history", "grafanacloud-shop-usage-insights", "grafanacloud-shop-logs"],
    prometheus: ["grafanacloud-ml-metrics", "grafanacloud-usage", "grafanacloud-shop-prom"],
    tempo: ["grafanacloud-shop-traces"],
  };
  const variables = Object.keys(EXPECTED).flatMap((name) => readDashboard(name).templating.list);
  for (const { query: type, regex } of variables.filter((variable) => variable.type === "datasource")) {
    assert.deepEqual(stack[type].filter((name) => data.stringToJsRegex(regex).exec(name)), [stack[type].at(-1)]);
  }
});

const RULES = JSON.parse(read("config/grafana/provisioning/alerting/hooktel.json")).groups[0].rules;

/** The values of the rule's instances that fire, by their labels. */
function firing(uid, at, threshold) {
  const [query, condition] = RULES.find((rule) => rule.uid === `hooktel-${uid}`).data;
  const { type, params } = condition.model.conditions[0].evaluator;
  assert.equal(type, "gt");
  const above = team.loki.instant(query.model.expr, at).filter(({ value }) => value > (threshold ?? params[0]));
  return Object.fromEntries(above.map(({ labels, value }) => [Object.values(labels).sort().join(" "), value]));
}

const ALERT_TESTS = {
  "failure-spike"(uid) {
    assert.ok(lastTruth(15 * MINUTE).where({ user: "dev", outcome: "error" }).total.calls >= 10, "the laptop's checks are red");
    assertSame(firing(uid, team.now), { desktop: lastTruth(15 * MINUTE).where({ user: "dev-ops" }).total.failureRate }, uid);
    assert.deepEqual(firing(uid, team.now + 15 * MINUTE), {});
  },
  "spend-without-progress"(uid) {
    assert.deepEqual(firing(uid, team.now), { "desktop fruitless": 1 });
    assert.deepEqual(firing(uid, team.now + 15 * MINUTE), {});
  },
  "risky-action"(uid) {
    assert.deepEqual(firing(uid, team.now), { "api force_push laptop": 1, "api force_push,skip_checks laptop": 1 });
    assert.deepEqual(firing(uid, team.now + 15 * MINUTE), {});
  },
  verdict(uid) {
    assert.deepEqual(firing(uid, team.now), {}, "a machine has a while to give its first verdict");
    assert.deepEqual(Object.keys(firing(uid, team.now + 20 * MINUTE)), ["desktop"]);
    const [lastWork] = lastTruth(7 * DAY).where({ user: "" }).events().slice(-1);
    assert.deepEqual(Object.keys(firing(uid, Date.parse(lastWork.time) + 20 * MINUTE)), ["retired"]);
  },
  "user-budget": (uid) => checkBudget(uid, "user"),
  "team-budget": (uid) => checkBudget(uid, "team"),
};

function checkBudget(uid, field) {
  const costs = lastTruth(DAY).by(field).map(([name, { cost }]) => [name, cost]);
  const [[, lower], higher] = costs.toSorted(([, a], [, b]) => a - b);
  assertSame(firing(uid, team.now, 0), Object.fromEntries(costs), uid);
  assertSame(firing(uid, team.now, lower + 0.001), Object.fromEntries([higher]), uid);
  assert.deepEqual(firing(uid, team.now + DAY, 0), {});
}

for (const { uid, title } of RULES) {
  const name = uid.replace("hooktel-", "");
  test(`alert: ${title}`, () => ALERT_TESTS[name](name));
}

const valuesBy = (label, vector) => Object.fromEntries(vector.map(({ labels, value }) => [labels[label], value]));
const withoutZeros = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value));
const figureBy = (truth, field, figure) => Object.fromEntries(truth.by(field).filter(([name]) => name).map(([name, all]) => [name, all[figure]]));

test("the manual's LogQL gives the report's numbers", () => {
  const queries = documented("logql");
  const overAWeek = (comment) => team.loki.instant(queries[comment].replace(/\[\d+[hd]\]/g, "[7d]"), team.now);
  const week = lastTruth(7 * DAY);
  const rates = valuesBy("bash_cli", overAWeek("The failure rate of each shell program that has failed, without checks"));
  assertSame(rates, withoutZeros(figureBy(week, "bash_cli", "failureRate")), "rates");
  assertSame(valuesBy("project", overAWeek("Cost by project")), figureBy(week, "project", "cost"), "cost");
  const lost = valuesBy("project", overAWeek("The cost of turns whose first fate was discarded or reverted, by project"));
  const costOf = (session_id) => week.where({ session_id }).total.cost;
  assertSame(lost, { api: costOf("discarded") + costOf("reverted") }, "lost work");
  for (const [comment, query] of Object.entries(queries)) {
    const found = team.loki.isLogQuery(query) ? team.loki.logs(query, week.from, week.to, 10) : overAWeek(comment);
    assert.ok(found.length > 0, query);
  }
});
