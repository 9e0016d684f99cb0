//! Weighs the work of two periods so that each project and agent counts equally in both.
//!
//! Without that, moving from a hard project to an easy one would look like an improvement.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::insight::history::{History, Step, group_by_names};
use crate::insight::statistics::{Cluster, Mean, Rate, Weighted, effective_count};
use crate::model::record::{Field, ToolType};

const MIN_TURNS: usize = 10;

type WeightedSteps<'a> = Vec<(&'a Step, f64)>;

/// Calls that passed or failed.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub calls: usize,
    pub failures: usize,
}

pub type Hits = fn(Option<ToolType>, Counts) -> usize;

/// The calls that one turn made in one project.
struct TurnCalls {
    weight_of_each: f64,
    by_family: BTreeMap<Option<ToolType>, Counts>,
}

pub struct Sample<'a> {
    pub history: &'a History,
    /// The calls and the turns of the work that both periods have.
    calls: Vec<TurnCalls>,
    turns: WeightedSteps<'a>,
    /// It is 0 if the periods have no work in common, and each is only described by itself.
    pub compared_calls: usize,
    /// How many calls of equal weight the compared ones are worth.
    pub worth: usize,
}

/// The weights are Mantel and Haenszel's: work counts most where both periods have much of it.
fn matched<'a>(
    histories: [&'a History; 2],
    is_wanted: fn(&Step) -> bool,
) -> [WeightedSteps<'a>; 2] {
    let [before, mut after] = histories.map(|history| {
        let wanted = history.steps.iter().filter(|step| is_wanted(step));
        group_by_names(wanted, |names| {
            Some((names.name(Field::Project), names.name(Field::AgentTool)))
        })
    });
    let mut sides = [Vec::new(), Vec::new()];
    for (stratum, earlier) in before {
        let Some(later) = after.remove(&stratum) else { continue };
        let weight = (earlier.len() * later.len()) as f64 / (earlier.len() + later.len()) as f64;
        for (side, steps) in sides.iter_mut().zip([earlier, later]) {
            let weight_of_each = weight / steps.len() as f64;
            side.extend(steps.into_iter().map(|step| (step, weight_of_each)));
        }
    }
    sides
}

fn by_turn(calls: &WeightedSteps) -> Vec<TurnCalls> {
    let mut turns = Vec::new();
    let mut places = HashMap::default();
    for &(call, weight_of_each) in calls {
        let place = *places.entry((call.turn(), weight_of_each.to_bits())).or_insert_with(|| {
            turns.push(TurnCalls { weight_of_each, by_family: BTreeMap::new() });
            turns.len() - 1
        });
        let counts = turns[place].by_family.entry(call.names.tool_type).or_default();
        counts.calls += 1;
        counts.failures += usize::from(call.failed());
    }
    turns
}

impl<'a> Sample<'a> {
    pub fn pair(histories: [&'a History; 2]) -> [Sample<'a>; 2] {
        let calls = matched(histories, Step::is_decided_call);
        let mut turns = matched(histories, Step::is_turn);
        [0, 1].map(|side| Sample {
            history: histories[side],
            calls: by_turn(&calls[side]),
            turns: std::mem::take(&mut turns[side]),
            compared_calls: calls[side].len(),
            worth: effective_count(calls[side].iter().map(|(_, weight)| *weight)).round() as usize,
        })
    }

    /// The same sample, or all of its period's work if none of that could be matched.
    pub fn or_whole(self) -> Sample<'a> {
        if !self.calls.is_empty() || !self.turns.is_empty() {
            return self;
        }
        let all = |is_wanted: fn(&Step) -> bool| -> WeightedSteps {
            let wanted = self.history.steps.iter().filter(|step| is_wanted(step));
            wanted.map(|step| (step, 1.0)).collect()
        };
        Sample { calls: by_turn(&all(Step::is_decided_call)), turns: all(Step::is_turn), ..self }
    }

    /// A rate among the calls of one family, or of all. `hits` says how many of a family's count.
    pub fn rate(&self, among: Option<ToolType>, hits: Hits) -> Option<Rate> {
        let cluster = |turn: &TurnCalls| {
            let mut cluster = Cluster { weight: turn.weight_of_each, ..Cluster::default() };
            for (family, counts) in &turn.by_family {
                if among.is_none() || among == *family {
                    cluster.hits += hits(*family, *counts);
                    cluster.trials += counts.calls;
                }
            }
            (cluster.trials > 0).then_some(cluster)
        };
        Rate::of_clusters(&Vec::from_iter(self.calls.iter().filter_map(cluster)))
    }

    fn per_turn(&self, value_of: fn(&Step) -> Option<f64>) -> Option<Mean> {
        let weighted = |(turn, weight): &(&Step, f64)| {
            Some(Weighted { value: value_of(turn)?, weight: *weight })
        };
        Mean::of(&Vec::from_iter(self.turns.iter().filter_map(weighted)), MIN_TURNS)
    }

    pub fn time(&self) -> Option<Mean> {
        self.per_turn(|turn| (turn.ms > 0).then_some(turn.ms as f64))
    }

    pub fn cost(&self) -> Option<Mean> {
        self.per_turn(|turn| turn.usd)
    }
}
