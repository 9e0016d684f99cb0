//! Weighs the work of two sides so that each kind of turn counts equally in both.
//!
//! Without that, moving from a hard project to an easy one would look like an improvement.

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::average::{Average, Observation, Scale, Tally};
use super::turn::Turn;
use crate::model::record::Field;

/// Something that two turns must have in common to be compared.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Likeness {
    Project,
    AgentTool,
    Model,
    /// What prompted the turn, such as a person or a finished task.
    Trigger,
    /// Whether the turn opens its session, and so starts with an empty context.
    PlaceInSession,
}

impl Likeness {
    pub fn field(self) -> Option<Field> {
        match self {
            Likeness::Project => Some(Field::Project),
            Likeness::AgentTool => Some(Field::AgentTool),
            Likeness::Model => Some(Field::Model),
            Likeness::Trigger => Some(Field::Trigger),
            Likeness::PlaceInSession => None,
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Likeness::Project => "project",
            Likeness::AgentTool => "agent",
            Likeness::Model => "model",
            Likeness::Trigger => "kind of prompt",
            Likeness::PlaceInSession => "place in the session",
        }
    }

    pub fn of<'a>(self, turn: &Turn<'a>) -> &'a str {
        match self.field() {
            // A turn that has not ended has no summary to name its trigger, and most are a person's.
            Some(Field::Trigger) => {
                let trigger = turn.step.text(Field::Trigger).filter(|_| turn.step.is_turn());
                trigger.unwrap_or(USUAL_TRIGGER)
            }
            Some(field) => turn.step.name(field),
            None if turn.is_first => "first",
            None => "later",
        }
    }
}

const USUAL_TRIGGER: &str = "user";

/// One measure on both sides.
#[derive(Clone, Copy)]
pub struct Averages {
    pub sides: [Option<Average>; 2],
    pub basis: Basis,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// The sides have no like turns, so each average only describes its own side.
    Unmatched,
    /// Both sides lie in the same single session, so no difference between sessions is at work.
    OneSession,
    Sessions,
}

pub struct Sample<'a> {
    pub sides: [&'a [Turn<'a>]; 2],
    /// For each turn, the number that it shares with those that are like it.
    kinds: [Vec<usize>; 2],
    kind_count: usize,
}

impl<'a> Sample<'a> {
    pub fn of(sides: [&'a [Turn<'a>]; 2], alike: &[Likeness]) -> Sample<'a> {
        let mut numbers: HashMap<Vec<&str>, usize> = HashMap::default();
        let mut kind_of = |turn: &Turn<'a>| {
            let next = numbers.len();
            *numbers.entry(alike.iter().map(|it| it.of(turn)).collect()).or_insert(next)
        };
        let kinds = sides.map(|turns| turns.iter().map(&mut kind_of).collect());
        Sample { sides, kinds, kind_count: numbers.len() }
    }

    /// The weights are Mantel and Haenszel's: work counts most where both sides have much of it.
    pub fn averages(&self, scale: Scale, tally_of: impl Fn(&Turn) -> Option<Tally>) -> Averages {
        let tallies = [0, 1].map(|side| {
            let turns = self.sides[side].iter().zip(&self.kinds[side]);
            Vec::from_iter(turns.filter_map(|(turn, kind)| {
                Some((turn.session(), *kind, tally_of(turn).filter(|tally| tally.count > 0)?))
            }))
        });
        let mut counts = vec![[0.0; 2]; self.kind_count];
        for (side, tallies) in tallies.iter().enumerate() {
            tallies.iter().for_each(|(_, kind, tally)| counts[*kind][side] += tally.count as f64);
        }
        let is_matched = counts.iter().any(|[first, second]| first * second > 0.0);
        let observations = [0, 1].map(|side| {
            Vec::from_iter(tallies[side].iter().filter_map(|&(session, kind, tally)| {
                let (own, other) = (counts[kind][side], counts[kind][1 - side]);
                let weight_of_each = if is_matched { other / (own + other) } else { 1.0 };
                (weight_of_each > 0.0).then_some(Observation { session, tally, weight_of_each })
            }))
        });
        let mut sessions = observations.iter().flatten().map(|it| it.session);
        let basis = match sessions.next().filter(|_| is_matched) {
            None => Basis::Unmatched,
            Some(first) if sessions.all(|session| session == first) => Basis::OneSession,
            Some(_) => Basis::Sessions,
        };
        Averages { sides: observations.map(|side| Average::of(scale, &side)), basis }
    }
}
