//! Defines what a comparison tests, and tests it.

use schemars::JsonSchema;
use serde::Serialize;

use super::average::{Average, Scale, Tally};
use super::sample::{Averages, Basis, Sample};
use super::turn::Turn;
use crate::insight::percent;
use crate::insight::words::money;
use crate::model::record::ToolType;
use crate::model::record::time::spoken;

pub const MIN_CALLS: usize = 30;
pub const MIN_TURNS: usize = 10;
/// Fewer say too little about how much sessions differ.
pub const MIN_SESSIONS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    FailureRate,
    ShellShare,
    ShellFailures,
    TimePerTurn,
    CostPerTurn,
    CheckedTurns,
    CorrectionsPerTurn,
    LandedTurns,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Unit {
    Call,
    Turn,
    /// A turn that edited code.
    #[strum(serialize = "code-editing turn")]
    EditingTurn,
    /// A turn whose code landed, was reverted or was discarded.
    #[strum(serialize = "landed or discarded turn")]
    DecidedTurn,
    Session,
}

impl Measure {
    /// The threshold of each test allows for this many.
    pub const ALL: [Measure; 8] = [
        Measure::FailureRate,
        Measure::ShellShare,
        Measure::ShellFailures,
        Measure::TimePerTurn,
        Measure::CostPerTurn,
        Measure::CheckedTurns,
        Measure::CorrectionsPerTurn,
        Measure::LandedTurns,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Measure::FailureRate => "the failure rate",
            Measure::ShellShare => "the shell's share of calls",
            Measure::ShellFailures => "the share of calls that fail in the shell",
            Measure::TimePerTurn => "the time of a typical turn",
            Measure::CostPerTurn => "the cost of a typical turn",
            Measure::CheckedTurns => "the share of code-editing turns that ended checked",
            Measure::CorrectionsPerTurn => "the number of corrections per turn",
            Measure::LandedTurns => "the share of turns whose code landed",
        }
    }

    /// What one wants less of, for the measures that a verdict weighs.
    pub fn ill(self) -> Option<&'static str> {
        match self {
            Measure::FailureRate => Some("failures"),
            Measure::CostPerTurn => Some("the cost per turn"),
            Measure::CheckedTurns => Some("unchecked turns"),
            Measure::CorrectionsPerTurn => Some("corrections"),
            Measure::LandedTurns => Some("discarded work"),
            Measure::ShellShare | Measure::ShellFailures | Measure::TimePerTurn => None,
        }
    }

    /// What a value becomes if its ill falls by a share.
    pub fn improved(self, value: f64, share: f64) -> f64 {
        if self.is_wanted_up() { value + (1.0 - value) * share } else { value * (1.0 - share) }
    }

    fn is_wanted_up(self) -> bool {
        matches!(self, Measure::CheckedTurns | Measure::LandedTurns)
    }

    pub fn unit(self) -> Unit {
        match self {
            Measure::FailureRate | Measure::ShellShare | Measure::ShellFailures => Unit::Call,
            Measure::TimePerTurn | Measure::CostPerTurn | Measure::CorrectionsPerTurn => Unit::Turn,
            Measure::CheckedTurns => Unit::EditingTurn,
            Measure::LandedTurns => Unit::DecidedTurn,
        }
    }

    pub fn least_count(self) -> usize {
        if self.unit() == Unit::Call { MIN_CALLS } else { MIN_TURNS }
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Measure::TimePerTurn => spoken(value as i64),
            Measure::CostPerTurn => money(value),
            Measure::CorrectionsPerTurn => format!("{value:.2}"),
            _ => percent(value),
        }
    }

    fn scale(self) -> Scale {
        match self {
            Measure::TimePerTurn | Measure::CostPerTurn => Scale::Typical,
            Measure::CorrectionsPerTurn => Scale::Count,
            _ => Scale::Share,
        }
    }

    fn tally(self, turn: &Turn) -> Option<Tally> {
        let of_calls = |hits: usize| Some(Tally { sum: hits as f64, count: turn.calls().decided });
        let of_turn = |value: Option<f64>| value.map(|sum| Tally { sum, count: 1 });
        match self {
            Measure::FailureRate => of_calls(turn.calls().failed),
            Measure::ShellShare => of_calls(turn.calls_of(ToolType::Bash).decided),
            Measure::ShellFailures => of_calls(turn.calls_of(ToolType::Bash).failed),
            Measure::TimePerTurn => of_turn(turn.ms),
            Measure::CostPerTurn => of_turn(turn.usd.filter(|usd| *usd > 0.0)),
            Measure::CheckedTurns => of_turn(turn.ended_checked.map(f64::from)),
            Measure::LandedTurns => of_turn(turn.has_landed.map(f64::from)),
            Measure::CorrectionsPerTurn => of_turn(turn.corrections.map(|count| count as f64)),
        }
    }

    /// The plain means of a measure that is tested by its typical values.
    pub fn plain_means(self, sample: &Sample) -> Averages {
        sample.averages(Scale::Amount, |turn| self.tally(turn))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    Rose,
    Fell,
}

/// A difference that chance is unlikely to explain.
#[derive(Clone, Copy, Debug)]
pub struct Shift {
    pub measure: Measure,
    pub from: f64,
    pub to: f64,
}

impl Shift {
    pub fn direction(self) -> Direction {
        if self.to > self.from { Direction::Rose } else { Direction::Fell }
    }

    /// It is `None` for a measure that no verdict weighs.
    pub fn is_better(self) -> Option<bool> {
        let is_wanted_up = self.measure.is_wanted_up();
        self.measure.ill().map(|_| (self.direction() == Direction::Rose) == is_wanted_up)
    }
}

/// A measure, as a sample has it.
#[derive(Clone, Copy)]
pub struct Reading {
    pub measure: Measure,
    pub averages: Averages,
}

impl Reading {
    pub fn of(measure: Measure, sample: &Sample) -> Reading {
        Reading { measure, averages: sample.averages(measure.scale(), |turn| measure.tally(turn)) }
    }

    pub fn has_enough_work(&self, average: Average) -> bool {
        average.worth.round() as usize >= self.measure.least_count()
    }

    /// A side's average, if it rests on enough to be tested.
    pub fn sound(&self, side: usize) -> Option<Average> {
        let is_one_session = self.averages.basis == Basis::OneSession;
        let average = self.averages.sides[side].filter(|it| self.has_enough_work(*it))?;
        (is_one_session || average.sessions >= MIN_SESSIONS).then_some(average)
    }

    /// Both averages, if they can be tested against each other.
    pub fn testable(&self) -> Option<[Average; 2]> {
        let both = [self.sound(0)?, self.sound(1)?];
        (self.averages.basis != Basis::Unmatched).then_some(both)
    }

    pub fn shift(&self, sample: &Sample) -> Option<Shift> {
        let [first, second] = self.testable()?;
        let shift = Shift { measure: self.measure, from: first.value(), to: second.value() };
        if !first.exceeds(second) && !second.exceeds(first) {
            return None;
        }
        if self.measure.scale() != Scale::Typical {
            return Some(shift);
        }
        // Many more small turns make the typical one cheaper, while the bill may well have grown.
        let [from, to] = self.measure.plain_means(sample).sides.map(|it| it.map(Average::value));
        ((to > from) == (shift.direction() == Direction::Rose)).then_some(shift)
    }
}
