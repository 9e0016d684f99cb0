//! Compares the turns that used a skill with the others of the same period.

use std::ops::Range;

use super::comparison::Comparison;
use super::contrast::Contrast;
use super::measure::{Measure, Reading, Shift};
use super::sample::Sample;
use super::turn::Turn;
use super::verdict;
use crate::model::record::ToolType;
use crate::model::record::time::Nanos;

fn without_and_with<'a>(turns: &[Turn<'a>], skill: &str) -> [Vec<Turn<'a>>; 2] {
    let mut sides = [Vec::with_capacity(turns.len()), Vec::new()];
    for mut turn in turns.iter().copied() {
        // The call that loads a skill is no work, and would thin out the failures of its turn.
        *turn.calls_of_mut(ToolType::Skill) = Default::default();
        sides[usize::from(turn.skills().any(|used| used == skill))].push(turn);
    }
    sides
}

pub fn comparison(turns: &[Turn], skill: &str, period: Range<Nanos>) -> Comparison {
    let [without, with] = without_and_with(turns, skill);
    let contrast = Contrast::Skill(skill.to_owned());
    Comparison::of([&without, &with], &contrast, &[period.clone(), period])
}

/// Only the differences that a verdict would weigh, each in words. Findings need no more, and ask
/// about every skill.
pub fn differences(turns: &[Turn], skill: &str) -> Vec<(Shift, String)> {
    let [without, with] = without_and_with(turns, skill);
    let (sides, contrast) = ([&without[..], &with[..]], Contrast::Skill(skill.to_owned()));
    let sample = Sample::of(sides, &contrast.likenesses(sides));
    let weighed = Measure::ALL.into_iter().filter(|measure| measure.ill().is_some());
    let shifts = weighed.filter_map(|measure| Reading::of(measure, &sample).shift(&sample));
    shifts.map(|shift| (shift, verdict::describe(&shift, &contrast))).collect()
}
