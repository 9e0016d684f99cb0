//! Finds the skills whose turns go clearly worse than like turns, and no better in any way.

use std::collections::BTreeMap;

use anyhow::Result;

use super::citing::Case;
use super::finding::Finding;
use super::work::Work;
use crate::insight::compare::{self, MIN_TURNS, Measure, Shift, Turn, turns_of};
use crate::model::record::Field;
use crate::system::platform;

/// A way in which a turn can go badly. Cost is none: a skill often stands for a large job.
struct Harm {
    measure: Measure,
    /// Nobody would rewrite a skill over a smaller difference.
    least: f64,
    shows_in: fn(&Turn) -> bool,
    advice: &'static str,
}

const HARMS: [Harm; 3] = [
    Harm {
        measure: Measure::FailureRate,
        least: 0.1,
        shows_in: |turn| turn.calls().failed > 0,
        advice: "Read what fails in those turns, and mend the commands and paths that the skill gives.",
    },
    Harm {
        measure: Measure::CheckedTurns,
        least: 0.2,
        shows_in: |turn| turn.ended_checked == Some(false),
        advice: "Make the project's tests the skill's last step.",
    },
    Harm {
        measure: Measure::CorrectionsPerTurn,
        least: 0.2,
        shows_in: |turn| turn.corrections > Some(0),
        advice: "Read what you had to say in those turns, and put it in the skill.",
    },
];

fn harm_in(shift: &Shift) -> Option<&'static Harm> {
    let harm = HARMS.iter().find(|harm| harm.measure == shift.measure)?;
    ((shift.to - shift.from).abs() >= harm.least).then_some(harm)
}

/// A finding, the turns that show the harm, and how many turns used the skill.
type Harmful<'a> = (Finding, Vec<Case<'a>>, usize);

fn finding_of<'a>(skill: &str, uses: &[&Turn<'a>], turns: &[Turn]) -> Option<Harmful<'a>> {
    let differences = compare::skill::differences(turns, skill);
    if differences.iter().any(|(shift, _)| shift.is_better() == Some(true)) {
        return None;
    }
    let (harm, difference) =
        differences.iter().find_map(|(shift, words)| Some((harm_in(shift)?, words)))?;
    let message = format!(
        "The {} turns that used the skill {skill} went worse than like turns: {difference}. This is a correlation: the skill may be used for harder work.",
        uses.len()
    );
    let name = platform::quote(&[skill]).unwrap_or_else(|_| "NAME".to_owned());
    let suggestion = format!("{} `hooktel compare --skill {name}` has the figures.", harm.advice);
    let harmed = uses.iter().filter(|turn| (harm.shows_in)(turn));
    let cases = harmed.map(|turn| Case::without_stake(turn.step)).collect();
    let finding = Finding::new("skill_without_gain", skill, message, suggestion);
    Some((Finding { is_unpriced: true, ..finding }, cases, uses.len()))
}

fn among<'a>(turns: &[Turn<'a>]) -> Vec<Harmful<'a>> {
    let mut uses: BTreeMap<&str, Vec<&Turn>> = BTreeMap::new();
    for turn in turns {
        turn.skills().for_each(|skill| uses.entry(skill).or_default().push(turn));
    }
    uses.retain(|_, uses| uses.len() >= MIN_TURNS);
    uses.iter().filter_map(|(skill, uses)| finding_of(skill, uses, turns)).collect()
}

pub fn without_gain(work: &Work) -> Result<Vec<Finding>> {
    if work.history.grouped(|names| names.text(Field::TurnSkills)).is_empty() {
        return Ok(Vec::new());
    }
    let found = among(&turns_of(work.history)).into_iter();
    found.map(|(finding, cases, uses)| finding.citing(work, cases, uses)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::insight::compare::made_up::{Habits, Work};

    const TIDY: Habits = Habits { skill: Some("tidy"), ..Habits::USUAL };

    fn messages(sessions: usize, with_skill: Habits) -> Vec<String> {
        let work = Work::new(5).sessions(60, Habits::USUAL).sessions(sessions, with_skill);
        among(&turns_of(&work.history)).into_iter().map(|(finding, ..)| finding.message).collect()
    }

    #[test]
    fn a_skill_is_named_for_a_harm_that_is_clear_and_large() {
        for (habits, words) in [
            (Habits { failure_rate: 0.4, ..TIDY }, "the failure rate is"),
            (Habits { checked_share: 0.05, ..TIDY }, "that ended checked is"),
            (Habits { correction_rate: 0.7, ..TIDY }, "corrections per turn is"),
        ] {
            let found = messages(40, habits);
            assert!(found.len() == 1 && found[0].contains(words), "{words}: {found:?}");
        }
    }

    #[test]
    fn a_skill_is_not_named_for_less() {
        for (sessions, habits, why) in [
            (40, TIDY, "it makes no difference"),
            (40, Habits { usd: 10.0, ..TIDY }, "it does a large job"),
            (40, Habits { failure_rate: 0.4, usd: 0.1, ..TIDY }, "it has a gain"),
            (2, Habits { failure_rate: 0.4, ..TIDY }, "two sessions show nothing"),
            (40, Habits { failure_rate: 0.4, project: "hard", ..TIDY }, "no turn is like its own"),
        ] {
            assert_eq!(messages(sessions, habits), [""; 0], "{why}");
        }
    }
}
