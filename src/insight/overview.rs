//! Works out everything on the overview in one pass over the store.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::figures::{Combinations, Figures, Role, Tally};
use crate::model::record::calendar::Unit;
use crate::model::record::time::{self, DAY, MILLI, MINUTE, Nanos, SECOND};
use crate::model::record::{Field, Filter, Outcome, Record, ToolType, event_type};
use crate::store::{Kind, Store};

const SHORTEST_CHART: Nanos = 15 * MINUTE;
const MAX_BUCKETS: i64 = 72;
const STEPS: [Nanos; 9] =
    [SECOND, 15 * SECOND, MINUTE, 5 * MINUTE, 30 * MINUTE, 60 * MINUTE, 180 * MINUTE, DAY / 2, DAY];

const GROUPED_BY: &[Field] = &[
    Field::EventType,
    Field::AgentTool,
    Field::Project,
    Field::Model,
    Field::Trigger,
    Field::ToolName,
    Field::ToolType,
    Field::McpServer,
    Field::BashCli,
    Field::SubagentType,
    Field::Skill,
    Field::Outcome,
];

type Belongs = fn(&Record) -> bool;

/// Each breakdown's field, and the records that it counts.
const BREAKDOWNS: [(Field, Belongs); 9] = [
    (Field::ToolType, Record::closes_call),
    (Field::BashCli, Record::closes_call),
    (Field::ToolName, |record| {
        record.closes_call() && record.tool_type() == Some(ToolType::Builtin)
    }),
    (Field::McpServer, Record::closes_call),
    (Field::Skill, |record| record.event_type() == event_type::SKILL_ACTIVATED),
    (Field::SubagentType, Record::closes_call),
    (Field::AgentTool, Record::closes_call),
    (Field::Project, Record::closes_call),
    (Field::Model, |record| record.event_type() == event_type::MODEL_REQUEST),
];

#[derive(Serialize)]
pub struct Overview {
    pub total: Figures,
    /// Prompts that a person sent.
    pub prompts: u64,
    pub start_ms: i64,
    pub step_ms: i64,
    pub buckets: Vec<Bucket>,
    pub breakdowns: BTreeMap<&'static str, Vec<Share>>,
}

#[derive(Clone, Default, Serialize)]
pub struct Bucket {
    pub calls: u64,
    pub passed: u64,
    pub failures: u64,
    pub tokens: i64,
}

#[derive(Serialize)]
pub struct Share {
    pub value: String,
    pub count: u64,
    #[serde(flatten)]
    pub figures: Figures,
}

/// The start of the first bucket and the length of each, so that a day's bucket starts at midnight.
fn first_bucket(start: Nanos, end: Nanos, zone: &TimeZone) -> (Nanos, Nanos) {
    let round_step = STEPS.into_iter().find(|step| (end - start) / step < MAX_BUCKETS);
    let step = round_step.unwrap_or(((end - start) / MAX_BUCKETS / DAY + 1) * DAY);
    let midnight = Unit::Day.around(start, zone).map_or(start, |day| day.range.start);
    (start - (start - midnight) % step, step)
}

pub fn overview(store: &Store, filter: &Filter, zone: &TimeZone) -> Result<Overview> {
    let end = filter.until.unwrap_or_else(time::now).max(0);
    let first_record = store.earliest_time()?.unwrap_or(end).min(end - SHORTEST_CHART);
    // A young store's work would fill only the last columns of a period that runs to the present.
    let earliest = match (filter.since, filter.until) {
        (Some(since), Some(_)) => since,
        (since, _) => since.unwrap_or(first_record).max(first_record),
    };
    let (start, step) = first_bucket(earliest.clamp(0, end), end, zone);
    let mut buckets = vec![Bucket::default(); ((end - 1 - start).max(0) / step + 1) as usize];
    let mut combinations = Combinations::new(GROUPED_BY);
    let mut tallies: Vec<Tally> = Vec::new();
    store.scan(filter, &[Kind::Call, Kind::Request, Kind::Milestone], GROUPED_BY, |entry| {
        let (combination, role) = combinations.place(entry);
        tallies.resize_with(combinations.values.len(), Tally::default);
        tallies[combination].add(role, &entry.measures);
        let Some(bucket) =
            usize::try_from((entry.time - start) / step).ok().and_then(|at| buckets.get_mut(at))
        else {
            return;
        };
        bucket.calls += u64::from(matches!(role, Role::Call { .. }));
        bucket.passed += u64::from(matches!(role, Role::Call { outcome: Outcome::Ok, .. }));
        bucket.failures += u64::from(matches!(role, Role::Call { outcome: Outcome::Error, .. }));
        bucket.tokens += entry.measures.tokens.unwrap_or_default().tokens();
    })?;
    let (mut total, mut prompts) = (Tally::default(), 0);
    let groups: Vec<(Record, Tally)> = combinations.values.into_iter().zip(tallies).collect();
    for (values, tally) in &groups {
        total.merge(tally);
        if values.event_type() == event_type::PROMPT && values.str(Field::Trigger) == "user" {
            prompts += tally.records;
        }
    }
    let breakdown =
        |(field, belongs): (Field, Belongs)| (field.name(), shares(&groups, field, belongs));
    Ok(Overview {
        total: total.finish(),
        prompts,
        start_ms: start / MILLI,
        step_ms: step / MILLI,
        buckets,
        breakdowns: BREAKDOWNS.into_iter().map(breakdown).collect(),
    })
}

fn shares(groups: &[(Record, Tally)], field: Field, belongs: Belongs) -> Vec<Share> {
    let mut merged: BTreeMap<&str, Tally> = BTreeMap::new();
    for (values, tally) in groups.iter().filter(|(values, _)| belongs(values) && values.has(field))
    {
        merged.entry(values.str(field)).or_default().merge(tally);
    }
    let share = |(value, tally): (&str, Tally)| Share {
        value: value.to_owned(),
        count: tally.records,
        figures: tally.finish(),
    };
    let mut shares: Vec<Share> = merged.into_iter().map(share).collect();
    shares.sort_by_key(|share| std::cmp::Reverse((share.figures.work_ms(), share.count)));
    shares
}
