//! Works out what a turn did and where its time went, from its records.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Outcome, Record, event_type};
use crate::model::turn_check;

/// The `trigger` of a summary that covers what a turn did after its first one.
pub const CONTINUED: &str = "continued";

const MAX_SKILLS: usize = 8;

const TURN_TOKENS: [Field; 4] = [
    Field::TurnInputTokens,
    Field::TurnOutputTokens,
    Field::TurnCacheReadTokens,
    Field::TurnCacheWriteTokens,
];

/// When a record's work ran, and before that, when it waited for permission.
pub fn periods(record: &Record) -> (Range<Nanos>, Range<Nanos>) {
    let start = record.time - record.span_of(Field::DurationMs);
    (start..record.time, start - record.span_of(Field::WaitMs)..start)
}

fn of_turn<'a>(summary: &Record, records: impl IntoIterator<Item = &'a Record>) -> Vec<&'a Record> {
    records.into_iter().filter(|record| record.root_turn() == summary.text(Field::TurnId)).collect()
}

/// Sets `turn_check` and `turn_skills`. They are no sums, so even a continuation needs all of its
/// turn's records for them.
pub fn describe_whole_turn<'a>(
    summary: &mut Record,
    records: impl IntoIterator<Item = &'a Record>,
) {
    let (calls, others): (Vec<_>, Vec<_>) =
        of_turn(summary, records).into_iter().partition(|record| record.closes_call());
    summary.set_some(Field::TurnCheck, turn_check::of(calls));
    let activations = others.iter().filter(|it| it.event_type() == event_type::SKILL_ACTIVATED);
    let names = activations.filter_map(|activation| activation.text(Field::Skill));
    // A comma would make two skills of one.
    let skills: BTreeSet<String> = names.map(|name| name.replace(',', " ")).collect();
    summary.set_some(Field::Cut, (skills.len() > MAX_SKILLS).then_some(true));
    summary.set(Field::TurnSkills, Vec::from_iter(skills.into_iter().take(MAX_SKILLS)).join(","));
}

/// Fills in a `TurnSummary` from the records of its turn, those of its subagents included.
pub fn complete<'a>(summary: &mut Record, records: impl IntoIterator<Item = &'a Record>) {
    let (mut started_ids, mut closed_ids) = (HashSet::new(), Vec::new());
    let (mut failures, mut requests) = (0_i64, Vec::new());
    let (mut waits, mut tools) = (Vec::new(), Vec::new());
    let records = of_turn(summary, records);
    describe_whole_turn(summary, records.iter().copied());
    for record in records {
        if record.event_type() == event_type::PRE_TOOL {
            started_ids.extend(record.text(Field::ToolUseId));
        }
        if record.closes_call() {
            closed_ids.push(record.str(Field::ToolUseId));
            failures += i64::from(record.outcome() == Some(Outcome::Error));
            let (work, wait) = periods(record);
            waits.push(wait);
            if record.outcome() != Some(Outcome::Abandoned) {
                tools.push(work);
            }
        } else if record.event_type() == event_type::MODEL_REQUEST {
            requests.push(record);
        }
    }
    // Several closed calls can share an id.
    for id in &closed_ids {
        started_ids.remove(id);
    }
    summary.set(Field::TurnCalls, closed_ids.len() + started_ids.len());
    summary.set(Field::TurnFailures, failures);
    sum_requests(summary, &requests);
    if let Some(wall) = summary.int(Field::TurnWallMs) {
        // Each moment counts once: as waiting if anything waits, else as the model's, else as a
        // tool's.
        let within = summary.time - wall * MILLI..summary.time;
        let model = requests.iter().map(|request| periods(request).0).collect();
        let (mut busy, mut counted) = (Vec::new(), 0);
        for (field, periods) in
            [(Field::TurnWaitMs, waits), (Field::TurnModelMs, model), (Field::TurnToolMs, tools)]
        {
            busy.extend(periods);
            let total = covered(&mut busy, &within) / MILLI;
            summary.set(field, total - std::mem::replace(&mut counted, total));
        }
        summary.set(Field::TurnOtherMs, wall - counted);
    }
}

/// Sets a summary's requests, retries, tokens and cost.
pub fn sum_requests(summary: &mut Record, requests: &[&Record]) {
    if requests.is_empty() {
        return;
    }
    let attempts = requests.iter().filter_map(|request| request.int(Field::Attempts));
    summary.set(Field::TurnRequests, requests.len());
    summary.set(Field::TurnRetries, attempts.map(|count| (count - 1).max(0)).sum::<i64>());
    for (total, field) in TURN_TOKENS.into_iter().zip(Field::TOKENS) {
        summary.set(total, requests.iter().filter_map(|request| request.int(field)).sum::<i64>());
    }
    // A sum with a part missing would be a wrong number.
    let costs: Option<Vec<f64>> = requests
        .iter()
        .filter(|request| request.has_tokens())
        .map(|request| request.float(Field::CostUsd))
        .collect();
    summary.retain(|field| !matches!(field, Field::TurnCostUsd | Field::CostPartial));
    if let Some(costs) = costs.filter(|costs| !costs.is_empty()) {
        summary.set(Field::TurnCostUsd, (costs.iter().sum::<f64>() * 1e9).round() / 1e9);
        let is_partial = requests.iter().any(|request| request.has(Field::CostPartial));
        summary.set_some(Field::CostPartial, is_partial.then_some(true));
    }
}

/// Whether a summary covers only what its turn did after an earlier summary.
pub fn is_continuation(summary: &Record) -> bool {
    summary.str(Field::Trigger) == CONTINUED
}

/// A turn's cost so far, with that of its continuation. It is unknown if either part is.
pub fn cost_with(so_far: Option<f64>, continuation: &Record) -> Option<f64> {
    if !continuation.has(Field::TurnRequests) {
        return so_far;
    }
    Some(so_far? + continuation.float(Field::TurnCostUsd)?)
}

/// The requests that belong to one summary, given all the requests and summaries of its turn. A
/// request belongs to the first summary that is no earlier than itself, or else to the last.
pub fn requests_of_part<'a>(summary: &Record, turn: &'a [Record]) -> Vec<&'a Record> {
    let of_type = |wanted| turn.iter().filter(move |record| record.event_type() == wanted);
    let ends = || of_type(event_type::TURN_SUMMARY).map(|part| part.time);
    let previous_end = ends().filter(|end| *end < summary.time).max();
    let is_last = ends().all(|end| end <= summary.time);
    of_type(event_type::MODEL_REQUEST)
        .filter(|request| Some(request.time) > previous_end)
        .filter(|request| is_last || request.time <= summary.time)
        .collect()
}

/// How much of `within` the periods cover.
fn covered(periods: &mut [Range<Nanos>], within: &Range<Nanos>) -> Nanos {
    periods.sort_by_key(|period| period.start);
    let (mut total, mut reached) = (0, within.start);
    for period in periods {
        let (start, end) = (period.start.max(reached), period.end.min(within.end));
        if end > start {
            (total, reached) = (total + end - start, end);
        }
    }
    total
}
