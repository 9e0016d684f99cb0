//! Draws a conclusion from the differences that a comparison has found, and puts it in words.

use schemars::JsonSchema;
use serde::Serialize;

use super::contrast::Contrast;
use super::measure::{Direction, MIN_CALLS, MIN_SESSIONS, Measure, Reading, Shift};
use super::sample::{Basis, Likeness, Sample};
use crate::insight::words::counted;

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, JsonSchema, strum::EnumString, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Conclusion {
    NotEnoughData,
    NoClearChange,
    FewerFailures,
    MoreFailures,
    /// The shell took over work, and failures with it.
    MovedToShell,
    LowerCost,
    HigherCost,
    /// More of the turns that edited code ended with passing checks.
    MoreChecked,
    LessChecked,
    FewerCorrections,
    MoreCorrections,
    /// The code of more turns landed, rather than being discarded or reverted.
    MoreLanded,
    LessLanded,
    /// Something got better, and something else worse.
    Mixed,
}

impl Conclusion {
    pub fn is_harm(self) -> bool {
        use Conclusion::*;
        matches!(
            self,
            MoreFailures
                | MovedToShell
                | HigherCost
                | LessChecked
                | MoreCorrections
                | LessLanded
                | Mixed
        )
    }

    fn of_shift(shift: &Shift) -> Option<Conclusion> {
        let [better, worse] = match shift.measure {
            Measure::FailureRate => [Conclusion::FewerFailures, Conclusion::MoreFailures],
            Measure::CostPerTurn => [Conclusion::LowerCost, Conclusion::HigherCost],
            Measure::CheckedTurns => [Conclusion::MoreChecked, Conclusion::LessChecked],
            Measure::CorrectionsPerTurn => {
                [Conclusion::FewerCorrections, Conclusion::MoreCorrections]
            }
            Measure::LandedTurns => [Conclusion::MoreLanded, Conclusion::LessLanded],
            Measure::ShellShare | Measure::ShellFailures | Measure::TimePerTurn => return None,
        };
        Some(if shift.is_better()? { better } else { worse })
    }

    /// Of several differences that agree, the first names the verdict.
    pub(super) fn of(shifts: &[Shift], failures: &Reading, contrast: &Contrast) -> Conclusion {
        let has = |measure, direction| {
            shifts.iter().any(|it| it.measure == measure && it.direction() == direction)
        };
        let has_moved = matches!(contrast, Contrast::Periods)
            && has(Measure::ShellShare, Direction::Rose)
            && has(Measure::ShellFailures, Direction::Rose)
            && !has(Measure::FailureRate, Direction::Fell);
        let has_any = |is_better| shifts.iter().any(|it| it.is_better() == Some(is_better));
        match shifts.iter().find_map(Conclusion::of_shift) {
            _ if has_moved => Conclusion::MovedToShell,
            _ if has_any(true) && has_any(false) => Conclusion::Mixed,
            Some(conclusion) => conclusion,
            None if failures.testable().is_some() => Conclusion::NoClearChange,
            None => Conclusion::NotEnoughData,
        }
    }
}

/// Joins words as in "a, b and c".
fn listed(words: &[&str]) -> String {
    match words {
        [earlier @ .., last] if !earlier.is_empty() => format!("{} and {last}", earlier.join(", ")),
        _ => words.concat(),
    }
}

pub fn likeness(alike: &[Likeness]) -> String {
    listed(&Vec::from_iter(alike.iter().map(|likeness| likeness.noun())))
}

pub fn describe(shift: &Shift, contrast: &Contrast) -> String {
    let (name, direction) = (shift.measure.name(), shift.direction());
    let [from, to] = [shift.from, shift.to].map(|value| shift.measure.show(value));
    let [first, second] = contrast.places();
    match contrast {
        Contrast::Periods => format!("{name} {direction} from {from} to {to}"),
        _ => format!("{name} is {to} {second}, and {from} {first}"),
    }
}

/// What got better and what got worse, each after its verb. It is empty if nothing did.
fn effects<'a>(shifts: impl Iterator<Item = &'a Shift> + Clone, verbs: [&str; 2]) -> String {
    let clauses = [true, false].into_iter().zip(verbs).filter_map(|(is_better, verb)| {
        let own = shifts.clone().filter(|shift| shift.is_better() == Some(is_better));
        let ills = Vec::from_iter(own.filter_map(|shift| shift.measure.ill()));
        (!ills.is_empty()).then(|| format!("{verb} {}", listed(&ills)))
    });
    Vec::from_iter(clauses).join(", but ")
}

const VERBS_OF_A_CHANGE: [&str; 2] = ["reduced", "increased"];

pub fn what_differs(shifts: &[Shift], contrast: &Contrast) -> String {
    if matches!(contrast, Contrast::Periods) {
        return format!("The change {}.", effects(shifts.iter(), VERBS_OF_A_CHANGE));
    }
    let [first, second] = contrast.places();
    let effects = effects(shifts.iter(), ["better on", "worse on"]);
    let doubt = match contrast {
        Contrast::Skill(_) => "the skill may be used for other work",
        _ => "each may be used for other work",
    };
    format!(
        "Compared with like turns {first}, those {second} do {effects}. This is a correlation: {doubt}."
    )
}

pub fn move_to_shell(shifts: &[Shift]) -> String {
    let others = shifts.iter().filter(|shift| shift.measure != Measure::FailureRate);
    let besides = Some(effects(others, VERBS_OF_A_CHANGE)).filter(|words| !words.is_empty());
    format!(
        "The change did not reduce failures: the work moved to the shell, and the failures with it.{}",
        besides.map(|words| format!(" It {words}.")).unwrap_or_default()
    )
}

pub fn no_difference(readings: &[Reading], contrast: &Contrast) -> String {
    let tested = readings.iter().filter(|reading| reading.testable().is_some());
    let ills = listed(&Vec::from_iter(tested.filter_map(|reading| reading.measure.ill())));
    match contrast {
        Contrast::Periods => format!(
            "No clear change in {ills}: the difference is within what chance gives at this sample size."
        ),
        _ => format!(
            "No clear difference in {ills} at this sample size. Any would only be a correlation."
        ),
    }
}

pub fn lack_of_data(
    failures: &Reading,
    sample: &Sample,
    alike: &[Likeness],
    contrast: &Contrast,
) -> String {
    let [first, second] = contrast.places();
    let on_each_side = |[one, other]: [usize; 2], noun: &str| {
        format!("{} {first} and {other} {second}", counted(one, noun))
    };
    let is_too_few = |counts: [usize; 2]| counts.iter().any(|count| *count < MIN_CALLS);
    let all = sample.sides.map(|turns| turns.iter().map(|turn| turn.calls().decided).sum());
    let matched = failures
        .averages
        .sides
        .map(|side| side.filter(|_| failures.averages.basis != Basis::Unmatched));
    let worth = matched.map(|side| side.map_or(0, |it| it.worth.round() as usize));
    let (has, needed) = if is_too_few(all) {
        (on_each_side(all, "call"), MIN_CALLS)
    } else if is_too_few(worth) {
        let (alike, worth) = (likeness(alike), on_each_side(worth, "call"));
        (format!("the work with the same {alike} is worth {worth}"), MIN_CALLS)
    } else {
        let sessions = matched.map(|side| side.map_or(0, |it| it.sessions));
        (on_each_side(sessions, "session"), MIN_SESSIONS)
    };
    format!("Not enough data: {has}, and each side needs {needed}.")
}
