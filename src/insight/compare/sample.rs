//! Weighs the work of two periods so that each project and agent counts equally in both.
//!
//! Without that, moving from a hard project to an easy one would look like an improvement.

use std::collections::BTreeMap;

use crate::insight::history::{History, Step};
use crate::insight::statistics::{Cluster, Mean, Rate, Weighted, effective_count};
use crate::record::Field;

const MIN_TURNS: usize = 10;

type WeightedSteps<'a> = Vec<(&'a Step, f64)>;

pub struct Sample<'a> {
    pub history: &'a History,
    /// The calls that passed or failed, and the turns, of the work that both periods have.
    calls: WeightedSteps<'a>,
    turns: WeightedSteps<'a>,
    /// It is false if the periods have no work in common, and each is only described by itself.
    is_matched: bool,
}

/// The weights are Mantel and Haenszel's: work counts most where both periods have much of it.
fn matched<'a>(
    histories: [&'a History; 2],
    is_wanted: fn(&Step) -> bool,
) -> [WeightedSteps<'a>; 2] {
    let mut strata: BTreeMap<(&str, &str), [Vec<&Step>; 2]> = BTreeMap::new();
    for (side, history) in histories.iter().enumerate() {
        for step in history.steps.iter().filter(|step| is_wanted(step)) {
            let stratum = (step.name(Field::Project), step.name(Field::AgentTool));
            strata.entry(stratum).or_default()[side].push(step);
        }
    }
    let mut sides = [Vec::new(), Vec::new()];
    for stratum in strata.into_values().filter(|it| it.iter().all(|steps| !steps.is_empty())) {
        let [before, after] = stratum.each_ref().map(|steps| steps.len() as f64);
        let weight = before * after / (before + after);
        for (side, steps) in sides.iter_mut().zip(stratum) {
            let weight_of_each = weight / steps.len() as f64;
            side.extend(steps.into_iter().map(|step| (step, weight_of_each)));
        }
    }
    sides
}

impl<'a> Sample<'a> {
    pub fn pair(histories: [&'a History; 2]) -> [Sample<'a>; 2] {
        let mut calls = matched(histories, Step::is_decided_call);
        let mut turns = matched(histories, Step::is_turn);
        [0, 1].map(|side| Sample {
            history: histories[side],
            is_matched: true,
            calls: std::mem::take(&mut calls[side]),
            turns: std::mem::take(&mut turns[side]),
        })
    }

    /// The same sample, or all of its period's work if none of that could be matched.
    pub fn or_whole(self) -> Sample<'a> {
        if !self.calls.is_empty() || !self.turns.is_empty() {
            return self;
        }
        let all = |is_wanted: fn(&Step) -> bool| {
            let wanted = self.history.steps.iter().filter(|step| is_wanted(step));
            wanted.map(|step| (step, 1.0)).collect()
        };
        Sample {
            calls: all(Step::is_decided_call),
            turns: all(Step::is_turn),
            is_matched: false,
            ..self
        }
    }

    pub fn compared_calls(&self) -> usize {
        if self.is_matched { self.calls.len() } else { 0 }
    }

    /// How many calls of equal weight the compared ones are worth.
    pub fn worth(&self) -> usize {
        effective_count(self.calls.iter().map(|(_, weight)| *weight)).round() as usize
    }

    /// How often `hit` holds among the calls that `among` selects.
    pub fn rate(&self, among: impl Fn(&Step) -> bool, hit: impl Fn(&Step) -> bool) -> Option<Rate> {
        // A turn can move from one project to another, and so have calls of two weights.
        let mut turns: BTreeMap<_, Cluster> = BTreeMap::new();
        for (call, weight) in self.calls.iter().filter(|(call, _)| among(call)) {
            let turn = turns.entry((call.turn, weight.to_bits())).or_default();
            turn.hits += usize::from(hit(call));
            turn.trials += 1;
            turn.weight = *weight;
        }
        Rate::of_clusters(&Vec::from_iter(turns.into_values()))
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
