// The alert rules, in the form of Grafana's provisioning files.

import { QueryBuilder, RuleBuilder } from "@grafana/grafana-foundation-sdk/alerting";
import { TypeThresholdBuilder } from "@grafana/grafana-foundation-sdk/expr";
import { DataqueryBuilder } from "@grafana/grafana-foundation-sdk/loki";
import * as logql from "./logql.mjs";

/**
 * @typedef {object} Alert
 * @property {string} uid
 * @property {string} title
 * @property {string} summary
 * @property {string} query
 * @property {number} above The rule fires for each of the query's values that is above this.
 * @property {number} minutes How far back the query reads.
 * @property {string} pending How long that must last.
 */

const NAME = "hooktel";
/** The data source of the Compose file. `grafana push` replaces it. */
const LOKI_UID = "loki";

const machines = { records: logql.STREAM, window: "[15m]", by: [logql.MACHINE] };

/** @param {Alert} alert */
function rule({ uid, title, summary, query, above, minutes, pending }) {
  const values = new QueryBuilder("A")
    .datasourceUid(LOKI_UID)
    .relativeTimeRange({ from: minutes * 60, to: 0 })
    .model(new DataqueryBuilder().refId("A").expr(query).queryType("instant"));
  const isAbove = new TypeThresholdBuilder()
    .refId("B")
    .expression("A")
    .conditions([{ evaluator: { type: "gt", params: [above] } }]);
  const threshold = new QueryBuilder("B").datasourceUid("__expr__").relativeTimeRange({ from: 0, to: 0 }).model(isAbove);
  return new RuleBuilder(title)
    .uid(`${NAME}-${uid}`)
    .orgID(1)
    .folderUID(NAME)
    .ruleGroup(NAME)
    .queries([values, threshold])
    .condition("B")
    .forDuration(pending)
    .noDataState("OK")
    .execErrState("Error")
    .labels({ source: NAME })
    .annotations({ summary });
}

function failureSpike() {
  const decided = logql.decidedCalls(machines);
  return rule({
    uid: "failure-spike",
    title: "Tool calls are failing",
    summary: "Over 30% of the tool calls on this machine failed in 15 minutes, and at least 10. Failed checks do not count.",
    query: `(${logql.count(logql.where(decided, logql.FAILED))} >= 10) / ${logql.count(decided)}`,
    above: 0.3,
    minutes: 15,
    pending: "5m",
  });
}

function spendWithoutProgress() {
  const raised = logql.where(logql.events(machines, "Finding"), 'finding="spend_without_progress"');
  return rule({
    uid: "spend-without-progress",
    title: "Spend without progress",
    summary: "A session made many model requests in a row without a tool call that succeeded.",
    query: logql.count({ ...raised, by: [logql.MACHINE, "session_id"] }),
    above: 0,
    minutes: 15,
    pending: "0s",
  });
}

function riskyAction() {
  // A refused call did nothing.
  const taken = logql.where(machines, 'risk!=""', 'outcome!="denied"');
  return rule({
    uid: "risky-action",
    title: "A risky action was taken",
    summary: "A call or a prompt in this project had this risk. The Overview dashboard's latest risky actions name its session.",
    query: logql.count({ ...taken, by: [logql.MACHINE, "project", "risk"] }),
    above: 0,
    minutes: 15,
    pending: "0s",
  });
}

function badVerdict() {
  const sent = logql.where(machines, 'source="hook" or source="notify" or source="http"', 'event_type!="Canary"');
  const wasActive = logql.count({ ...sent, window: "[15m] offset 15m" });
  const isHealthy = `${logql.lastVerdict({ ...machines, window: "[30m]" })} == ${logql.VERDICTS.indexOf("healthy")}`;
  return rule({
    uid: "verdict",
    title: "An active machine has a bad or missing verdict",
    summary: "Agents ran on this machine, and its last pipeline verdict in 30 minutes is not healthy. Run hooktel doctor there.",
    query: `${wasActive} unless (${isHealthy})`,
    above: 0,
    minutes: 30,
    pending: "5m",
  });
}

/**
 * No budget suits everyone, so the rule is paused until it is given one.
 * @param {"user" | "team"} owner
 * @param {number} dollars
 */
function dailyBudget(owner, dollars) {
  return rule({
    uid: `${owner}-budget`,
    title: `A ${owner} is over the daily budget`,
    summary: `This ${owner}'s model requests of the last 24 hours cost more than the budget. Unpriced requests are not in that cost.`,
    query: logql.cost({ records: logql.STREAM, window: "[24h]", by: [owner] }),
    above: dollars,
    minutes: 24 * 60,
    pending: "0s",
  }).isPaused(true);
}

export function alerts() {
  const rules = [failureSpike(), spendWithoutProgress(), riskyAction(), badVerdict(), dailyBudget("user", 40), dailyBudget("team", 400)];
  const group = { orgId: 1, name: NAME, folder: NAME, interval: "1m", rules: rules.map((builder) => builder.build()) };
  return { apiVersion: 1, groups: [group] };
}
