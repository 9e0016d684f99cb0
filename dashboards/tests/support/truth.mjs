// What hooktel itself answers, on every machine and added up.

const FIELD_OF_VARIABLE = { user: "user", team: "team", project: "project", model: "model", agent: "agent_tool", session: "session_id", tool_type: "tool_type" };
const SUMS = [
  "calls",
  "total_ms",
  "timed_calls",
  "untimed_calls",
  "requests",
  "unpriced_requests",
  "input_tokens",
  "output_tokens",
  "cache_read_tokens",
  "cache_write_tokens",
];

export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

/** A figure that nothing went into is absent. */
function figuresOf(rows, field) {
  const sumsOf = (some) => Object.fromEntries(SUMS.map((name) => [name, sum(some, (row) => row[name])]));
  const sums = sumsOf(rows);
  const setsSubagentsApart = ["tool_type", "subagent_type"].includes(field);
  const times = setsSubagentsApart ? sums : sumsOf(rows.filter((row) => row.tool_type !== "agent"));
  const withoutChecks = rows.filter((row) => row.check === null);
  const failures = sum(withoutChecks, (row) => row.failures);
  const decided = sum(withoutChecks, (row) => (["ok", "error"].includes(row.outcome) ? row.calls : 0));
  const priced = rows.filter((row) => row.cost_usd !== null);
  const given = (condition, value) => (condition ? value : undefined);
  const tokens = sums.input_tokens + sums.output_tokens + sums.cache_read_tokens + sums.cache_write_tokens;
  const ofTokens = (type) => [type, given(tokens, sums[`${type}_tokens`])];
  return {
    calls: given(sums.calls, sums.calls),
    failures: given(sums.calls, failures),
    failureRate: given(decided, failures / decided),
    time: given(times.timed_calls, times.total_ms),
    untimed: given(times.timed_calls + times.untimed_calls, times.untimed_calls),
    cost: given(priced.length, sum(priced, (row) => row.cost_usd)),
    unpriced: given(sums.requests, sums.unpriced_requests),
    tokens: given(tokens, tokens),
    sessions: given(rows.length, new Set(rows.map((row) => row.session_id)).size),
    ...Object.fromEntries(["input", "output", "cache_read", "cache_write"].map(ofTokens)),
  };
}

export class Truth {
  static #answers = new Map();

  /** `conditions` maps fields to the values that they must have. */
  constructor(machines, from, to, conditions = {}) {
    Object.assign(this, { machines, from, to, conditions });
  }

  static of(machines, { from, to, chosen }) {
    const filters = Object.entries(chosen).filter(([name]) => name in FIELD_OF_VARIABLE);
    return new Truth(Object.values(machines), from, to, Object.fromEntries(filters.map(([name, value]) => [FIELD_OF_VARIABLE[name], value])));
  }

  where(conditions) {
    return new Truth(this.machines, this.from, this.to, { ...this.conditions, ...conditions });
  }

  keeping(isKept) {
    const conditions = Object.entries(this.conditions).filter(([field]) => isKept(field));
    return new Truth(this.machines, this.from, this.to, Object.fromEntries(conditions));
  }

  /** For what is no tool call, which the tool family does not filter. */
  get anyFamily() {
    return this.keeping((field) => field !== "tool_type");
  }

  get byOwnersOnly() {
    return this.keeping((field) => ["user", "team"].includes(field));
  }

  between(from, to) {
    return new Truth(this.machines, from, to, this.conditions);
  }

  /** The days or hours in which anything happened, each with its start. */
  periods(length) {
    const starts = new Set(this.events().map((event) => Math.floor(Date.parse(event.time) / length) * length));
    return [...starts].sort().map((start) => [start, this.between(Math.max(start, this.from), Math.min(start + length, this.to))]);
  }

  #ask(machine, ...command) {
    const period = ["--since", new Date(this.from).toISOString(), "--until", new Date(this.to).toISOString()];
    // The only list of values is that of both agents, which is any agent at all.
    const condition = ([field, value]) => (Array.isArray(value) ? `${field}!=` : `${field}=${value}`);
    const filters = Object.entries(this.conditions).flatMap((pair) => ["--where", condition(pair)]);
    const args = [...command, ...period, ...filters];
    const key = JSON.stringify([machine.id, args]);
    if (!Truth.#answers.has(key)) {
      Truth.#answers.set(key, machine.read(...args));
    }
    return Truth.#answers.get(key);
  }

  rows(...fields) {
    const by = [...new Set([...fields, "tool_type", "outcome", "check", "session_id"])].flatMap((field) => ["--by", field]);
    return this.machines.flatMap((machine) => JSON.parse(this.#ask(machine, "report", ...by)).rows);
  }

  /** The figures of `hooktel report`. */
  get total() {
    return figuresOf(this.rows());
  }

  /** Each value of a field with its figures. A missing value is null. */
  by(field) {
    const rows = this.rows(field);
    const values = new Set(rows.map((row) => row[field]));
    return [...values].map((value) => [value, figuresOf(rows.filter((row) => row[field] === value), field)]);
  }

  /** The records of `hooktel events`, for what a report does not count. Each also names its machine. */
  events(eventType) {
    const asked = eventType === "Canary" ? this.where({ event_type: eventType }) : this;
    const ofMachine = (machine) => {
      const lines = asked.#ask(machine, "events").split("\n").filter(Boolean);
      return lines.map((line) => ({ ...JSON.parse(line), machine: machine.id }));
    };
    return this.machines.flatMap(ofMachine).filter((event) => !eventType || event.event_type === eventType);
  }
}
