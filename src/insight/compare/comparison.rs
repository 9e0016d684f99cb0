//! Sets two lots of turns side by side.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use super::contrast::Contrast;
use super::measure::{Measure, Reading};
use super::need::{OpenQuestion, open_question};
use super::sample::{Likeness, Sample};
use super::side::{self, Side};
use super::turn::Turn;
use super::verdict::{self, Conclusion};
use crate::insight::marks::Mark;
use crate::model::record::time::Nanos;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Comparison {
    /// The mark that divides the periods, if one does.
    pub mark: Option<Mark>,
    /// How `after` stands against `before`.
    pub verdict: Conclusion,
    pub message: String,
    /// Every difference that chance is unlikely to explain.
    pub changes: Vec<String>,
    /// If nothing has changed, `changes` is empty at least this often.
    pub confidence: f64,
    /// What shows no clear difference yet, and how much more work it needs.
    pub open_questions: Vec<OpenQuestion>,
    /// What turns must have in common to be compared.
    pub alike: Vec<Likeness>,
    /// The earlier period, the turns without the skill, or the first value.
    pub before: Side,
    /// The later period, the turns with the skill, or the second value.
    pub after: Side,
}

impl Comparison {
    pub(super) fn of(
        sides: [&[Turn]; 2],
        contrast: &Contrast,
        periods: &[Range<Nanos>; 2],
    ) -> Comparison {
        let alike = contrast.likenesses(sides);
        let sample = Sample::of(sides, &alike);
        let readings = Measure::ALL.map(|measure| Reading::of(measure, &sample));
        let shifts = Vec::from_iter(readings.iter().filter_map(|reading| reading.shift(&sample)));
        let failures = &readings[Measure::FailureRate as usize];
        let conclusion = Conclusion::of(&shifts, failures, contrast);
        let message = match conclusion {
            Conclusion::NotEnoughData => verdict::lack_of_data(failures, &sample, &alike, contrast),
            Conclusion::NoClearChange => verdict::no_difference(&readings, contrast),
            Conclusion::MovedToShell => verdict::move_to_shell(&shifts),
            _ => verdict::what_differs(&shifts, contrast),
        };
        let is_open = |it: &&Reading| shifts.iter().all(|shift| shift.measure != it.measure);
        let open = readings.iter().filter(is_open).filter_map(|it| open_question(it, contrast));
        let [before, after] = side::describe(&sample, &readings, contrast.names(), periods);
        Comparison {
            mark: None,
            verdict: conclusion,
            message,
            changes: shifts.iter().map(|shift| verdict::describe(shift, contrast)).collect(),
            confidence: 0.95,
            open_questions: open.collect(),
            alike,
            before,
            after,
        }
    }

    /// What the compared turns have in common, in words.
    pub fn likeness(&self) -> String {
        verdict::likeness(&self.alike)
    }
}
