// What each panel must show, worked out from hooktel's own answers.

import { DAY, HOUR } from "./team.mjs";
import { sum } from "./truth.mjs";

const PARTS_OF_A_TURN = { model: "turn_model_ms", tools: "turn_tool_ms", waiting: "turn_wait_ms", other: "turn_other_ms" };

const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
const countOf = (items) => items.length || undefined;
const inSeconds = (event) => Math.floor(Date.parse(event.time) / 1000) * 1000;
const hasValues = (row) => Object.values(row).some((value) => value !== undefined);

function totalOf(events, field) {
  const known = events.filter((event) => field in event);
  return known.length > 0 ? sum(known, (event) => event[field]) : undefined;
}

function groupBy(events, keyOf) {
  const groups = {};
  events.forEach((event) => (groups[keyOf(event)] ??= []).push(event));
  return groups;
}

/** A bar stands at the end of its step. */
function hourly(truth, valuesOf) {
  const series = {};
  for (const [start, hour] of truth.periods(HOUR)) {
    for (const [name, value] of Object.entries(valuesOf(hour)).filter(([, it]) => it !== undefined)) {
      (series[name] ??= {})[start + HOUR] = value;
    }
  }
  return series;
}

function figureBy(truth, field, figure) {
  return Object.fromEntries(truth.by(field).map(([name, figures]) => [name ?? "(none)", figures[figure]]));
}

function callsBy(truth, field) {
  const groups = truth.by(field).filter(([name, figures]) => name && figures.calls);
  return groups.map(([name, { calls, time, failureRate }]) => ({ [field]: name, calls, time, failing: failureRate }));
}

function beforeAndAfter(truth, ratioOf) {
  const before = truth.between(2 * truth.from - truth.to, truth.from);
  return { before: ratioOf(before.anyFamily), after: ratioOf(truth.anyFamily) };
}

function shellsShare(truth) {
  const { calls } = truth.total;
  return calls && (truth.where({ tool_type: "bash" }).total.calls ?? 0) / calls;
}

function activityLine(event) {
  const names = ["agent_tool", "project", "event_type", "tool_name", "bash_cli", "skill", "fate", "outcome"].map((field) => event[field]);
  return [...names, "duration_ms" in event ? `${event.duration_ms}ms` : "", event.summary, event.error].join(" ");
}

const cost = ({ anyFamily: { total } }) => ({ cost: total.cost, "unpriced requests": total.unpriced });
const turnsOf = (truth) => truth.anyFamily.events("TurnSummary");
const timeOfTurns = (truth) => mapValues(PARTS_OF_A_TURN, (field) => totalOf(turnsOf(truth), field));

const countWith = (events, field, value) => events.filter((event) => event[field] === value).length;
const having = (events, field) => events.filter((event) => field in event);
const rowsBy = (events, field, figuresOf) =>
  Object.entries(groupBy(events, (event) => event[field])).map(([name, own]) => ({ [field]: name, ...figuresOf(own) }));
const checksOf = (truth) => having(truth.events(), "check_outcome");
const risksOf = (truth) => having(truth.anyFamily.events(), "risk");

const habits = {
  Checks: (truth) =>
    rowsBy(checksOf(truth), "check", (runs) => ({
      passed: countWith(runs, "check_outcome", "passed"),
      failed: countWith(runs, "check_outcome", "failed"),
      unknown: countWith(runs, "check_outcome", "unknown"),
      "hidden failures": countWith(runs.filter((run) => run.outcome === "ok"), "check_outcome", "failed"),
    })),
  "Checks by outcome": (truth) => hourly(truth, (hour) => mapValues(groupBy(checksOf(hour), (run) => run.check_outcome), countOf)),
  "Unchecked turns": (truth) =>
    rowsBy(having(turnsOf(truth), "turn_check").filter((turn) => turn.trigger !== "continued"), "project", (turns) => ({
      "edited code": turns.length,
      unchecked: countWith(turns, "turn_check", "none"),
      "left failing": countWith(turns, "turn_check", "failed"),
      "ended checked": countWith(turns, "turn_check", "passed") / turns.length,
    })),
  "Cache misses": (truth) =>
    rowsBy(having(truth.anyFamily.events("ModelRequest"), "cache_miss_cause"), "cache_miss_cause", (misses) => ({
      requests: misses.length,
      tokens: totalOf(misses, "cache_miss_tokens"),
    })),
  "Risky actions": (truth) => mapValues(groupBy(risksOf(truth).flatMap((event) => event.risk.split(",")), String), countOf),
  "Latest risky actions": (truth) =>
    risksOf(truth).map((it) => [`${it.risk}:`, it.agent_tool, it.project, it.session_id, it.outcome, it.summary].join(" ")),
};

const overview = {
  ...habits,
  "Tool calls": (truth) => ({ "Tool calls": truth.total.calls }),
  Failures: (truth) => ({ Failures: truth.total.failures }),
  "Failure rate": (truth) => ({ "Failure rate": truth.total.failureRate }),
  Prompts: (truth) => ({ Prompts: countOf(truth.anyFamily.events("UserPromptSubmit").filter((it) => it.trigger === "user")) }),
  "Tool time": (truth) => ({ time: truth.total.time, "untimed calls": truth.total.untimed }),
  Cost: cost,
  "Tool calls by outcome": (truth) => hourly(truth, (hour) => figureBy(hour, "outcome", "calls")),
  "Tool time by family": (truth) => hourly(truth, (hour) => figureBy(hour, "tool_type", "time")),
  "Shell commands": (truth) => callsBy(truth, "bash_cli"),
  "Built-in tools": (truth) => (truth.conditions.tool_type ? [] : callsBy(truth.where({ tool_type: "builtin" }), "tool_name")),
  "MCP servers": (truth) => callsBy(truth, "mcp_server"),
  Agents: (truth) => callsBy(truth, "agent_tool"),
  Subagents: (truth) => callsBy(truth, "subagent_type"),
  Skills(truth) {
    const bySkill = groupBy(truth.anyFamily.events("SkillActivated"), (event) => event.skill);
    return Object.entries(bySkill).map(([skill, events]) => ({ skill, activations: events.length }));
  },
  Activity(truth, { name }) {
    const isNamed = (event) => [event.bash_cli, event.tool_name, event.mcp_server, event.subagent_type, event.skill].includes(name);
    return truth.events().filter((event) => !name || isNamed(event)).map(activityLine);
  },
  Findings: (truth) => truth.byOwnersOnly.events("Finding").map((it) => `${it.machine} ${it.finding}: ${it.message}`),
  "Failure rate, before and after": (truth) => beforeAndAfter(truth, (period) => period.total.failureRate),
  "The shell's share, before and after": (truth) => beforeAndAfter(truth, shellsShare),
};

const session = {
  Turns: (truth) => ({ Turns: countOf(turnsOf(truth).filter((turn) => turn.trigger !== "continued")) }),
  "Tool calls": overview["Tool calls"],
  "Model retries": (truth) => ({ "Model retries": totalOf(turnsOf(truth), "turn_retries") }),
  "Time in retried requests"(truth) {
    const retried = truth.anyFamily.events("ModelRequest").filter((request) => request.attempts > 1);
    return { "Time in retried requests": totalOf(retried, "duration_ms") };
  },
  "Output tokens": (truth) => ({ "Output tokens": truth.anyFamily.total.output }),
  Cost: cost,
  "Where the time went": timeOfTurns,
  "Timeline of turns": (truth) => hourly(truth.anyFamily, timeOfTurns),
  Tokens: (truth) => hourly(truth.anyFamily, ({ total: { input, output, cache_read, cache_write } }) => ({ input, output, cache_read, cache_write })),
  "Turns' traces": (truth) => new Set(turnsOf(truth).map((turn) => `${turn.session_id} ${turn.turn_id}`)).size,
  "Log lines, each with its trace"(truth) {
    const fields = ["event_type", "tool_name", "bash_cli", "model", "outcome", "duration_ms", "in_subagent_type", "session_id"];
    const inTurns = truth.events().filter((event) => (event.root_turn_id ?? event.turn_id) && !["SessionEnd", "CodeFate"].includes(event.event_type));
    return inTurns.map((event) => Object.fromEntries(fields.map((field) => [field, event[field]?.toString()])));
  },
};

const everything = (truth) => [...truth.events(), ...truth.events("Canary")];
const byMachine = (events) => groupBy(events, (event) => event.machine);
const verdictsOf = (truth) => truth.events("Verdict").filter((event) => event.scope === "pipeline");
const eventsPerHour = (truth, isCounted) => hourly(truth, (hour) => mapValues(byMachine(hour.events().filter(isCounted)), countOf));

function lastHeard(truth) {
  return Object.entries(byMachine(everything(truth))).map(([machine, events]) => {
    const { user, team } = events[0];
    return { service_instance_id: machine, user, team, "last heard from": Math.max(...events.map(inSeconds)) };
  });
}

/** The accounts in `hooktel status` of the machines that have sent metrics in the last hour. */
function accounts(truth) {
  const active = byMachine(truth.between(truth.to - HOUR, truth.to).events());
  return truth.machines
    .filter((machine) => machine.id in active)
    .flatMap((machine) => {
      const { exporters, payloads } = JSON.parse(machine.read("status"));
      return Object.entries(exporters).map(([name, { streams }]) => ({ machine: machine.id, name, payloads, ...streams.logs }));
    });
}

const pipeline = {
  "Last verdict by machine"(truth) {
    const fresh = byMachine(verdictsOf(truth.between(truth.to - HOUR, truth.to)));
    return mapValues(byMachine(everything(truth)), ([{ machine }]) => fresh[machine]?.at(-1).verdict ?? "no fresh verdict");
  },
  "Its age": (truth) => mapValues(byMachine(verdictsOf(truth)), (verdicts) => inSeconds(verdicts.at(-1))),
  Backlog: (truth) => Object.fromEntries(accounts(truth).map(({ machine, name, pending }) => [`${machine} ${name}`, pending])),
  "Rejected, expired or turned away, in all"(truth) {
    const counts = accounts(truth).flatMap((account) => [
      ...["rejected", "unconfirmed", "expired"].map((reason) => [`${account.machine} ${account.name} ${reason}`, account[reason]]),
      [`${account.machine} turned away`, account.payloads.turned_away],
    ]);
    return Object.fromEntries(counts);
  },
  "Events by machine": (truth) => eventsPerHour(truth, (event) => !["Verdict", "CodeFate"].includes(event.event_type)),
  "Unparsed payloads": (truth) => eventsPerHour(truth, (event) => event.event_type === "Unparsed"),
  Verdicts: (truth) => truth.events("Verdict").map((it) => `${it.machine} ${it.verdict} (${it.scope}): ${it.message}`),
  "Whose machines they are": lastHeard,
};

function daily(figure) {
  return (truth, { by = "user" }) => {
    const days = truth.periods(DAY).map(([start, day]) => [new Date(start).toISOString().slice(0, 10), figureBy(day, by, figure)]);
    return days.filter(([, bars]) => hasValues(bars));
  };
}

const firstFatesOf = (truth) => truth.events("CodeFate").filter((turn) => !turn.earlier_fate);
const costOfTurns = (turns) => totalOf(turns, "fate_cost_usd");
const unpricedTurns = (turns) => countWith(turns, "fate_cost_usd", undefined);

const fates = {
  "Code by first fate": (truth) =>
    rowsBy(firstFatesOf(truth), "fate", (turns) => ({
      cost: costOfTurns(turns),
      "unpriced turns": unpricedTurns(turns),
      turns: turns.length,
      lines: totalOf(turns, "fate_lines"),
    })),
  "Fates that changed later"(truth) {
    const changes = groupBy(having(truth.events("CodeFate"), "earlier_fate"), (turn) => [turn.earlier_fate, turn.fate]);
    return Object.values(changes).map((turns) => {
      const { earlier_fate, fate } = turns[0];
      return { earlier_fate, fate, turns: turns.length, cost: costOfTurns(turns) };
    });
  },
  "First fates by ${by}": (truth, { by = "user" }) =>
    Object.entries(groupBy(firstFatesOf(truth), (turn) => turn[by] ?? "(none)")).map(([name, turns]) => ({
      name,
      "landed cost": costOfTurns(turns.filter((turn) => turn.fate === "landed")),
      "discarded or reverted cost": costOfTurns(turns.filter((turn) => ["discarded", "reverted"].includes(turn.fate))),
      "unpriced turns": unpricedTurns(turns),
      "lines landed": totalOf(turns, "fate_lines") && totalOf(turns, "landed_lines") / totalOf(turns, "fate_lines"),
    })),
};

const team = {
  ...fates,
  Cost: cost,
  Tokens: (truth) => ({ Tokens: truth.total.tokens }),
  Sessions: (truth) => ({ Sessions: truth.total.sessions }),
  "Failure rate": overview["Failure rate"],
  "Totals by ${by}": (truth, { by = "user" }) =>
    truth.by(by).map(([name, { cost, unpriced, tokens, sessions, calls, failureRate }]) => ({
      name: name ?? "(none)",
      cost,
      "unpriced requests": unpriced,
      tokens,
      sessions,
      calls,
      failing: failureRate,
    })),
  "Cost per day by ${by}": daily("cost"),
  "Tokens per day by ${by}": daily("tokens"),
  "Sessions per day by ${by}": daily("sessions"),
  "Failure rate per day by ${by}": daily("failureRate"),
  "Stopped reporting"(truth, { quiet = "3d" }) {
    const known = lastHeard(truth.byOwnersOnly.between(truth.to - 30 * DAY, truth.to));
    return known.filter((row) => row["last heard from"] <= truth.to - parseInt(quiet) * DAY);
  },
};

export const EXPECTED = { overview, session, pipeline, team };
