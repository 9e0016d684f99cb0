// The dashboards' variables, and the filters that apply them.

import {
  CustomVariableBuilder,
  DatasourceVariableBuilder,
  TextBoxVariableBuilder,
} from "@grafana/grafana-foundation-sdk/dashboard";
import { STREAM, exactlyOrAny, oneOf, pipe, startingWith } from "./logql.mjs";

/**
 * A variable, and the stage of a query that applies it.
 * @typedef {object} Filter
 * @property {TextBoxVariableBuilder | CustomVariableBuilder} variable
 * @property {string} stage
 */

/** Grafana Cloud's own data sources sort before the user's. `grafana push` passes over the same. */
const BOOKKEEPING = ["alert-state-history", "usage-insights", "grafanacloud-usage", "grafanacloud-ml-metrics"];

/**
 * @param {"loki" | "tempo" | "prometheus"} type
 * @param {string} label
 */
export function dataSource(type, label) {
  const usersOwn = `/^(?!.*(?:${BOOKKEEPING.join("|")}))/`;
  return new DatasourceVariableBuilder(type).label(label).type(type).regex(usersOwn);
}

/**
 * Grafana can list only a label's values, and these fields are metadata, so their values are typed.
 * @param {string} name
 * @param {string} label
 * @param {string} description
 */
function textBox(name, label, description) {
  const empty = { text: "", value: "" };
  return new TextBoxVariableBuilder(name).label(label).description(description).defaultValue("").current(empty);
}

/**
 * @param {string} field
 * @param {string} label
 * @returns {Filter}
 */
function byName(field, label) {
  return { variable: textBox(field, label, "The whole name. Empty means all."), stage: `${field}=~${exactlyOrAny(field)}` };
}

/**
 * @param {string} name
 * @param {string} label
 * @param {string[]} values The first is the default.
 */
export function choice(name, label, values) {
  const current = { text: values[0], value: values[0] };
  return new CustomVariableBuilder(name).label(label).values(values.join(",")).current(current);
}

/**
 * @param {string} name
 * @param {string} label
 * @param {string} field
 * @param {string[]} values
 * @returns {Filter}
 */
function byChoice(name, label, field, values) {
  const all = { text: "All", value: "$__all" };
  const variable = choice(name, label, values).multi(true).includeAll(true).allValue(".*").current(all);
  return { variable, stage: `${field}=~${oneOf(name)}` };
}

export const USER = byName("user", "User");
export const TEAM = byName("team", "Team");
export const PROJECT = byName("project", "Project");
export const MODEL = byName("model", "Model");
const AGENT_TOOLS = ["claude-code", "codex-cli", "gemini-cli", "copilot-cli", "opencode", "cursor"];
export const AGENT = byChoice("agent", "Agent", "agent_tool", AGENT_TOOLS);
export const TOOL_TYPE = byChoice("tool_type", "Tool family", "tool_type", ["bash", "builtin", "mcp", "skill", "agent"]);

/** @type {Filter} */
export const SESSION = {
  variable: textBox("session", "Session", "A session's id, or its start. Empty means all."),
  stage: `session_id=~${startingWith("session")}`,
};

const NAMED_FIELDS = ["bash_cli", "tool_name", "mcp_server", "subagent_type", "skill"];

/** @type {Filter} */
export const NAME = {
  variable: textBox("name", "Program, tool or server", "The whole name. It filters the Activity panel."),
  stage: NAMED_FIELDS.map((field) => `${field}=~${exactlyOrAny("name")}`).join(" or "),
};

/** The filters that apply to every record, even one that belongs to no session. */
export const OWNERS = [USER, TEAM];
/** The filters that apply to an agent's work. */
export const WORK = [...OWNERS, PROJECT, AGENT, MODEL];

/** @param {Filter[]} filters */
export function filtered(filters) {
  return pipe(STREAM, ...filters.map((filter) => filter.stage));
}

/** @param {Filter[]} filters */
export function variablesOf(filters) {
  return filters.map((filter) => filter.variable);
}
