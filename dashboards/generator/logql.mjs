// The pieces of LogQL that panels and alerts are made of. Each figure is defined as in `hooktel report`.

export const STREAM = '{service_name="claude-code-hooks"}';
export const MACHINE = "service_instance_id";
export const RANGE = "[$__range]";
export const STEP = "[$__auto]";

/**
 * Some records, and how a figure over them is grouped.
 * @typedef {object} Scope
 * @property {string} records A stream selector with its filters.
 * @property {string} window The time that one value covers, such as `[15m]`.
 * @property {string[]} [by]
 * @property {string[]} [making] Stages that make labels to group by. They are costly, so they follow every filter.
 */

/** @param {...string} stages */
export function pipe(...stages) {
  return stages.join(" | ");
}

/**
 * @param {Scope} scope
 * @param {...string} stages
 * @returns {Scope}
 */
export function where(scope, ...stages) {
  return { ...scope, records: pipe(scope.records, ...stages) };
}

/**
 * A regular expression for a text variable: its exact value, or anything if it is empty. The second
 * `^` can match only after an empty value. Without the anchors, Loki would test for "contains".
 * @param {string} variable
 */
export function exactlyOrAny(variable) {
  return `\`^\${${variable}:regex}(?:^.*)?$\``;
}

/** @param {string} variable */
export function startingWith(variable) {
  return `\`^\${${variable}:regex}.*$\``;
}

/**
 * A regular expression for a variable with several values, which Grafana joins with `|`.
 * @param {string} variable
 */
export function oneOf(variable) {
  return `"^(?:\${${variable}})$"`;
}

/**
 * A filter for one value of a field that joins several by commas.
 * @param {string} field
 * @param {string} value
 */
export function listing(field, value) {
  return `${field}=~"^(?:.*,)?${value}(?:,.*)?$"`;
}

/** @param {string[]} labels */
function grouping(labels = []) {
  return labels.length > 0 ? ` by (${labels.join(", ")})` : "";
}

/** @param {Scope} scope */
export function count(scope) {
  const records = pipe(scope.records, ...(scope.making ?? []));
  return `sum${grouping(scope.by)} (count_over_time(${records} ${scope.window}))`;
}

/**
 * @param {Scope} scope
 * @param {string} field
 */
function numbers(scope, field) {
  const values = pipe(scope.records, ...(scope.making ?? []), `unwrap ${field}`, '__error__=""');
  return `${values} ${scope.window}`;
}

/**
 * @param {Scope} scope
 * @param {string} field
 */
export function total(scope, field) {
  return `sum${grouping(scope.by)} (sum_over_time(${numbers(scope, field)}))`;
}

/**
 * Counts some of the records. That is 0 where none of them passes, and absent where there are none.
 * @param {Scope} scope
 * @param {...string} filters
 */
export function countAmong(scope, ...filters) {
  return `(${count(where(scope, ...filters))} or 0 * ${count(scope)})`;
}

/**
 * @param {Scope} scope
 * @param {string} filter
 */
export function share(scope, filter) {
  return `${countAmong(scope, filter)} / ${count(scope)}`;
}

/**
 * The closing records, of which each tool call has one.
 * @param {Scope} scope
 */
export function calls(scope) {
  return where(scope, 'tool_type!=""', 'outcome!=""');
}

/** A red check is ordinary work, and no failure of a tool. */
export const NO_CHECK = 'check=""';

/**
 * The calls that count towards a failure rate.
 * @param {Scope} scope
 */
export function decidedCalls(scope) {
  return where(scope, 'tool_type!=""', 'outcome="ok" or outcome="error"', NO_CHECK);
}

/**
 * A background call's duration is its launch's, a denied call never ran, and an abandoned one never ended.
 * @param {Scope} scope
 */
function callsThatRan(scope) {
  return where(calls(scope), 'background=""', 'outcome!="denied"', 'outcome!="abandoned"');
}

/**
 * @param {Scope} scope
 * @param {string} eventType
 */
export function events(scope, eventType) {
  return where(scope, `event_type="${eventType}"`);
}

/** A fate is written up to weeks after its turn, when neither the session nor the machine need be at work. */
export const NO_FATE = 'event_type!="CodeFate"';

export const FAILED = 'outcome="error"';
export const ABOUT_FAILURE_RATE = "error / (ok + error), without tests, linters, type checks and builds.";

/** @param {Scope} scope */
export function failureRate(scope) {
  return share(decidedCalls(scope), FAILED);
}

/**
 * A call that runs a subagent lasts as long as that subagent's own calls, so it counts only in a group of its own.
 * @param {Scope} scope
 */
export function timedCalls(scope) {
  const hasOwnGroup = scope.by?.some((field) => ["tool_type", "subagent_type"].includes(field));
  return hasOwnGroup ? callsThatRan(scope) : where(callsThatRan(scope), 'tool_type!="agent"');
}

/** @param {Scope} scope */
export function toolTime(scope) {
  return total(timedCalls(scope), "duration_ms");
}

/** @param {Scope} scope */
export function cost(scope) {
  return total(events(scope, "ModelRequest"), "cost_usd");
}

/** @param {Scope} scope */
export function unpricedRequests(scope) {
  return countAmong(events(scope, "ModelRequest"), 'input_tokens!=""', 'cost_usd=""');
}

/** @param {Scope} scope */
export function tokens(scope) {
  const allFour = "label_format tokens=`{{ add .input_tokens .output_tokens .cache_read_tokens .cache_write_tokens }}`";
  return total(where(events(scope, "ModelRequest"), 'input_tokens!=""', allFour), "tokens");
}

/**
 * The sessions that made a tool call or a model request.
 * @param {Scope} scope
 */
export function sessions(scope) {
  const work = where(scope, 'session_id!=""', 'outcome!=""', 'tool_type!="" or event_type="ModelRequest"');
  const bySession = count({ ...work, by: [...(scope.by ?? []), "session_id"] });
  return `count${grouping(scope.by)} (${bySession})`;
}

/**
 * The time of the newest record, in milliseconds.
 * @param {Scope} scope
 */
export function lastSeen(scope) {
  const timed = where(scope, "label_format at=`{{ __timestamp__ | unixEpoch }}`");
  return `1000 * max_over_time(${numbers(timed, "at")})${grouping(scope.by)}`;
}

/** A query can give only numbers, so a verdict is its place in this list. */
export const VERDICTS = [
  "no fresh verdict",
  "healthy",
  "delivery_failed_hidden",
  "persistence_unverified",
  "dashboard_stale",
  "manifest_drift",
];

/** @param {Scope} scope */
export function pipelineVerdicts(scope) {
  return where(events(scope, "Verdict"), 'scope="pipeline"');
}

/** @param {Scope} scope */
export function lastVerdict(scope) {
  const branches = VERDICTS.map((verdict, code) => `if eq .verdict "${verdict}"}}${code}`).slice(1);
  const coded = where(pipelineVerdicts(scope), `label_format code=\`{{${branches.join("{{else ")}{{else}}0{{end}}\``);
  return `last_over_time(${numbers(coded, "code")})${grouping(scope.by)}`;
}
