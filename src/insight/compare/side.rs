//! Describes each side of a comparison in figures.

use std::collections::BTreeMap;
use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use super::average::{Average, Scale, Tally};
use super::measure::{MIN_TURNS, Measure, Reading};
use super::sample::{Averages, Basis, Sample};
use super::turn::{Calls, Checks, FAMILIES, Turn};
use crate::insight::statistics::Estimate;
use crate::model::record::time::{self, Nanos};

/// The counts are of all its work. The estimates rest on the turns that have their like on the
/// other side, weighted so that each kind of turn counts equally on both.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Side {
    /// Such as "before", "with SKILL" or a model's name.
    pub name: String,
    pub since: String,
    pub until: String,
    pub sessions: usize,
    pub calls: usize,
    /// The calls that failed. A failed check is ordinary work, and is not among them.
    pub failures: usize,
    /// The calls that `failure_rate` compares. They passed or failed, and are no checks.
    pub compared_calls: usize,
    pub failure_rate: Option<Estimate>,
    pub tool_mix: BTreeMap<String, Family>,
    pub checks: Checks,
    /// Among the checks whose result is known. No verdict weighs it.
    pub check_failure_rate: Option<Estimate>,
    pub turns: usize,
    pub ms_per_turn: Option<Estimate>,
    /// The geometric mean, which is the one that is tested.
    pub typical_ms_per_turn: Option<Estimate>,
    /// Over the turns whose cost is known.
    pub usd_per_turn: Option<Estimate>,
    /// The geometric mean, which is the one that is tested.
    pub typical_usd_per_turn: Option<Estimate>,
    /// The turns that edited code.
    pub editing_turns: usize,
    /// The share of those whose checks passed after the last edit.
    pub checked_share: Option<Estimate>,
    /// The turns whose code landed, was reverted or was discarded.
    pub decided_turns: usize,
    /// The share of those whose code landed and stayed.
    pub landed_share: Option<Estimate>,
    /// Refusals with a reason, and prompts after an interrupt.
    pub corrections_per_turn: Option<Estimate>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Family {
    pub calls: usize,
    pub share: f64,
    pub failures: usize,
    pub failure_rate: Option<Estimate>,
}

fn shares(sample: &Sample, hits_and_count: impl Fn(&Turn) -> (usize, usize)) -> Averages {
    sample.averages(Scale::Share, |turn| {
        let (hits, count) = hits_and_count(turn);
        Some(Tally { sum: hits as f64, count })
    })
}

fn tool_mixes(sample: &Sample, totals: [Calls; 2]) -> [BTreeMap<String, Family>; 2] {
    let mut mixes = [BTreeMap::new(), BTreeMap::new()];
    for family in FAMILIES {
        let rates = shares(sample, |it| (it.calls_of(family).failed, it.calls_of(family).decided));
        for (side, mix) in mixes.iter_mut().enumerate() {
            let calls: Calls = sample.sides[side].iter().map(|turn| turn.calls_of(family)).sum();
            if calls.all > 0 {
                let figures = Family {
                    calls: calls.all,
                    share: calls.all as f64 / totals[side].all as f64,
                    failures: calls.failed,
                    failure_rate: rates.sides[side].map(Average::estimate),
                };
                mix.insert(<&str>::from(family).to_owned(), figures);
            }
        }
    }
    mixes
}

/// `readings` has one for each measure, in their order.
pub fn describe(
    sample: &Sample,
    readings: &[Reading],
    names: [String; 2],
    periods: &[Range<Nanos>; 2],
) -> [Side; 2] {
    let totals: [Calls; 2] = sample.sides.map(|turns| turns.iter().map(Turn::calls).sum());
    let mut mixes = tool_mixes(sample, totals);
    let red = shares(sample, |it| (it.checks.failed, it.checks.failed + it.checks.passed));
    let [time, cost] =
        [Measure::TimePerTurn, Measure::CostPerTurn].map(|it| it.plain_means(sample));
    let of = |measure: Measure| readings[measure as usize].averages;
    let failures = of(Measure::FailureRate);
    [0, 1].map(|side| {
        let turns = sample.sides[side];
        let per_turn = |averages: Averages| {
            let is_enough = |it: &Average| it.worth.round() as usize >= MIN_TURNS;
            averages.sides[side].filter(is_enough).map(Average::estimate)
        };
        let compared = failures.sides[side].filter(|_| failures.basis != Basis::Unmatched);
        Side {
            name: names[side].clone(),
            since: time::to_rfc3339(periods[side].start),
            until: time::to_rfc3339(periods[side].end),
            sessions: turns.chunk_by(|one, next| one.session() == next.session()).count(),
            calls: totals[side].all,
            failures: totals[side].failed,
            compared_calls: compared.map_or(0, |it| it.count),
            failure_rate: failures.sides[side].map(Average::estimate),
            tool_mix: std::mem::take(&mut mixes[side]),
            checks: turns.iter().map(|turn| turn.checks).sum(),
            check_failure_rate: red.sides[side].map(Average::estimate),
            turns: turns.iter().filter(|turn| turn.step.is_turn()).count(),
            ms_per_turn: per_turn(time),
            typical_ms_per_turn: per_turn(of(Measure::TimePerTurn)),
            usd_per_turn: per_turn(cost),
            typical_usd_per_turn: per_turn(of(Measure::CostPerTurn)),
            editing_turns: turns.iter().filter(|turn| turn.ended_checked.is_some()).count(),
            checked_share: per_turn(of(Measure::CheckedTurns)),
            decided_turns: turns.iter().filter(|turn| turn.has_landed.is_some()).count(),
            landed_share: per_turn(of(Measure::LandedTurns)),
            corrections_per_turn: per_turn(of(Measure::CorrectionsPerTurn)),
        }
    })
}
