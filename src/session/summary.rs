//! What a turn did and where its time went, worked out from its records.

use std::collections::HashSet;
use std::ops::Range;

use crate::record::time::{MILLI, Nanos};
use crate::record::{Field, Outcome, Record, event};

/// The `trigger` of a summary that covers what a turn did after its first one.
pub const CONTINUED: &str = "continued";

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

/// Fills in a `TurnSummary` from the records of its turn, those of its subagents included.
pub fn complete<'a>(summary: &mut Record, records: impl IntoIterator<Item = &'a Record>) {
    let (mut started_ids, mut closed_ids) = (HashSet::new(), Vec::new());
    let (mut failures, mut requests) = (0_i64, Vec::new());
    let (mut waits, mut tools) = (Vec::new(), Vec::new());
    for record in
        records.into_iter().filter(|record| record.root_turn() == summary.text(Field::TurnId))
    {
        if record.event_type() == event::PRE_TOOL {
            started_ids.extend(record.text(Field::ToolUseId));
        }
        if record.closes_call() {
            closed_ids.push(record.str(Field::ToolUseId));
            failures += i64::from(record.outcome() == Some(Outcome::Error));
            let (work, wait) = periods(record);
            waits.push(wait);
            tools.extend((record.outcome() != Some(Outcome::Abandoned)).then_some(work));
        } else if record.event_type() == event::MODEL_REQUEST {
            requests.push(record);
        }
    }
    // Several closed calls can share an id.
    for id in &closed_ids {
        started_ids.remove(id);
    }
    summary.set(Field::TurnCalls, closed_ids.len() + started_ids.len());
    summary.set(Field::TurnFailures, failures);
    if !requests.is_empty() {
        let sum = |field| requests.iter().filter_map(|request| request.int(field)).sum::<i64>();
        summary.set(Field::TurnRequests, requests.len());
        summary.set(
            Field::TurnRetries,
            requests
                .iter()
                .filter_map(|request| request.int(Field::Attempts))
                .map(|n| (n - 1).max(0))
                .sum::<i64>(),
        );
        TURN_TOKENS
            .into_iter()
            .zip(Field::TOKENS)
            .for_each(|(total, field)| summary.set(total, sum(field)));
        // A sum with a part missing would be a wrong number.
        let costs: Option<Vec<f64>> = requests
            .iter()
            .filter(|it| it.has(Field::InputTokens))
            .map(|it| it.float(Field::CostUsd))
            .collect();
        summary.set_some(
            Field::TurnCostUsd,
            costs
                .filter(|costs| !costs.is_empty())
                .map(|costs| (costs.iter().sum::<f64>() * 1e9).round() / 1e9),
        );
    }
    if let Some(wall) = summary.int(Field::TurnWallMs) {
        // Each moment counts once: as waiting if anything waits, else as the model's, else as a tool's.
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
