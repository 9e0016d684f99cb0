//! Compares the periods before and after a change, to tell whether failures fell or only moved.

mod sample;

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use super::history::{History, Step, group_by_names};
use super::marks::Mark;
use super::percent;
use super::statistics::{Estimate, Mean, Rate};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Filter, ToolType};
use crate::store::Store;
use sample::{Hits, Sample};

pub const MIN_CALLS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Conclusion {
    NotEnoughData,
    NoClearChange,
    FewerFailures,
    MoreFailures,
    /// The shell took over work, and failures with it.
    MovedToShell,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Comparison {
    /// The mark that divides the periods, unless they were given.
    pub mark: Option<Mark>,
    pub verdict: Conclusion,
    pub message: String,
    /// Every difference that chance is unlikely to explain.
    pub changes: Vec<String>,
    /// If nothing has changed, `changes` is empty at least this often.
    pub confidence: f64,
    pub before: Period,
    pub after: Period,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Period {
    pub since: String,
    pub until: String,
    pub calls: usize,
    pub failures: usize,
    /// The calls that passed or failed, in the projects and agents that both periods have. The
    /// estimates rest on these, weighted so that each project and agent counts equally in both.
    pub compared_calls: usize,
    pub failure_rate: Option<Estimate>,
    pub tool_mix: BTreeMap<String, Family>,
    pub turns: usize,
    pub ms_per_turn: Option<Estimate>,
    /// Over the turns whose cost is known.
    pub usd_per_turn: Option<Estimate>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Family {
    pub calls: usize,
    pub share: f64,
    pub failures: usize,
    pub failure_rate: Option<Estimate>,
}

const FAILURES: Hits = |_, counts| counts.failures;
const SHELL_CALLS: Hits =
    |family, counts| if family == Some(ToolType::Bash) { counts.calls } else { 0 };
const SHELL_FAILURES: Hits =
    |family, counts| if family == Some(ToolType::Bash) { counts.failures } else { 0 };

impl Period {
    fn of(sample: &Sample, range: &Range<Nanos>) -> Period {
        let history = sample.history;
        let calls = history.calls().count();
        let family = |(tool_type, own): (ToolType, Vec<&Step>)| {
            let family = Family {
                calls: own.len(),
                share: own.len() as f64 / calls as f64,
                failures: own.iter().filter(|call| call.failed()).count(),
                failure_rate: sample.rate(Some(tool_type), FAILURES).map(Rate::estimate),
            };
            (<&str>::from(tool_type).to_owned(), family)
        };
        let families = group_by_names(history.calls(), |names| names.tool_type);
        Period {
            since: time::to_rfc3339(range.start),
            until: time::to_rfc3339(range.end),
            calls,
            failures: history.calls().filter(|call| call.failed()).count(),
            compared_calls: sample.compared_calls,
            failure_rate: sample.rate(None, FAILURES).map(Rate::estimate),
            tool_mix: families.into_iter().map(family).collect(),
            turns: history.steps.iter().filter(|step| step.is_turn()).count(),
            ms_per_turn: sample.time().map(Mean::estimate),
            usd_per_turn: sample.cost().map(Mean::estimate),
        }
    }
}

/// Compares the periods on each side of one of `marks`.
pub fn around(store: &Store, filter: &Filter, mark: &Mark, marks: &[Mark]) -> Result<Comparison> {
    let comparison = compare(store, &mark.narrow(filter.clone()), &mark.periods(marks))?;
    Ok(Comparison { mark: Some(mark.clone()), ..comparison })
}

pub fn compare(store: &Store, filter: &Filter, periods: &[Range<Nanos>; 2]) -> Result<Comparison> {
    ensure!(
        periods[0].end <= periods[1].start,
        "the period before must end by the start of the period after"
    );
    store.ask_from(periods[0].start);
    let read = |range: &Range<Nanos>| {
        History::read_calls_and_turns(
            store,
            &Filter { since: Some(range.start), until: Some(range.end), ..filter.clone() },
        )
    };
    Ok(of_histories([&read(&periods[0])?, &read(&periods[1])?], periods))
}

fn lack_of_data(samples: &[Sample; 2]) -> Option<String> {
    let [before, after] = samples.each_ref().map(|sample| sample.worth);
    let [all_before, all_after] = samples.each_ref().map(|it| it.history.decided_calls().count());
    if before.min(after) >= MIN_CALLS {
        None
    } else if all_before.min(all_after) < MIN_CALLS {
        Some(format!(
            "Not enough data: {all_before} calls before and {all_after} after, and each side needs {MIN_CALLS}."
        ))
    } else {
        Some(format!(
            "Not enough data: the work was in other projects or by other agents. What is alike is worth {before} calls before and {after} after, and each side needs {MIN_CALLS}."
        ))
    }
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Direction {
    Rose,
    Fell,
}

impl Direction {
    /// Gives nothing if chance explains the difference.
    fn between<T: Copy>(before: T, after: T, exceeds: fn(T, T) -> bool) -> Option<Direction> {
        if exceeds(after, before) {
            return Some(Direction::Rose);
        }
        exceeds(before, after).then_some(Direction::Fell)
    }
}

/// A difference that chance is unlikely to explain.
struct Shift {
    direction: Direction,
    description: String,
}

impl Shift {
    fn of_rate(name: &str, samples: &[Sample; 2], hits: Hits) -> Option<Shift> {
        if samples.iter().any(|sample| sample.worth < MIN_CALLS) {
            return None;
        }
        let before = samples[0].rate(None, hits)?;
        let after = samples[1].rate(None, hits)?;
        let direction = Direction::between(before, after, Rate::exceeds)?;
        let (from, to) = (percent(before.value), percent(after.value));
        Some(Shift { direction, description: format!("{name} {direction} from {from} to {to}") })
    }

    fn of_mean(name: &str, [before, after]: [Option<Mean>; 2]) -> Option<Shift> {
        let direction = Direction::between(before?, after?, Mean::exceeds)?;
        Some(Shift { direction, description: format!("{name} per turn {direction}") })
    }
}

fn of_histories(histories: [&History; 2], periods: &[Range<Nanos>; 2]) -> Comparison {
    use Direction::{Fell, Rose};

    let samples = Sample::pair(histories);
    let failures = Shift::of_rate("the failure rate", &samples, FAILURES);
    let shell_calls = Shift::of_rate("the shell's share of calls", &samples, SHELL_CALLS);
    let shell_failures =
        Shift::of_rate("the share of calls that fail in the shell", &samples, SHELL_FAILURES);
    let time = Shift::of_mean("time", samples.each_ref().map(Sample::time));
    let cost = Shift::of_mean("cost", samples.each_ref().map(Sample::cost));

    let direction = |shift: &Option<Shift>| shift.as_ref().map(|shift| shift.direction);
    let (verdict, message) = match (direction(&failures), direction(&shell_calls), direction(&shell_failures)) {
        _ if let Some(lack) = lack_of_data(&samples) => (Conclusion::NotEnoughData, lack),
        (Some(Fell), ..) => (Conclusion::FewerFailures, "The change reduced failures.".to_owned()),
        (_, Some(Rose), Some(Rose)) => (
            Conclusion::MovedToShell,
            "The change did not reduce failures: the work moved to the shell, and the failures with it.".to_owned(),
        ),
        (Some(Rose), ..) => (Conclusion::MoreFailures, "Failures rose after the change.".to_owned()),
        (None, ..) => (
            Conclusion::NoClearChange,
            "No clear change in failures: the difference is within what chance gives at this sample size.".to_owned(),
        ),
    };
    let shifts = [failures, shell_calls, shell_failures, time, cost].into_iter().flatten();
    let [before, after] = samples.map(Sample::or_whole);
    Comparison {
        mark: None,
        verdict,
        message,
        changes: shifts.map(|shift| shift.description).collect(),
        confidence: 0.95,
        before: Period::of(&before, &periods[0]),
        after: Period::of(&after, &periods[1]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::{Field, Outcome, Record, Source, event_type};
    use crate::store::Entry;

    /// Turns differ in how error-prone they are, so calls are not independent.
    fn sample(
        random: &mut fastrand::Rng,
        turns: usize,
        shell_share: f64,
        failure_rates: [f64; 2],
    ) -> History {
        let mut history = History::default();
        for turn in 0..turns {
            let mut record = Record::new(event_type::TURN_SUMMARY, Source::Derived, 0);
            record.set(Field::TurnId, turn.to_string());
            let (proneness, mut call) =
                (if random.u8(..4) == 0 { 3.0 } else { 1.0 / 3.0 }, record.clone());
            for _ in 0..random.usize(1..12) {
                let shell = random.f64() < shell_share;
                call.set(Field::ToolType, if shell { ToolType::Bash } else { ToolType::Builtin });
                call.close_with(if random.f64() < failure_rates[usize::from(shell)] * proneness {
                    Outcome::Error
                } else {
                    Outcome::Ok
                });
                history.add(&Entry::whole(0, None, &call));
            }
            record.set(Field::TurnWallMs, (1000.0 / (0.02 + random.f64())) as i64);
            record.set(Field::TurnCostUsd, -random.f64().ln());
            history.add(&Entry::whole(0, None, &record));
        }
        history
    }

    fn compared(before: &History, after: &History) -> Comparison {
        of_histories([before, after], &[0..1, 1..2])
    }

    #[test]
    fn equal_distributions_differ_no_more_often_than_stated() {
        let mut random = fastrand::Rng::with_seed(11);
        for turns in [12, 60] {
            let trials = 400;
            let mut one = || sample(&mut random, turns, 0.4, [0.1, 0.25]);
            let claims: Vec<Comparison> = (0..trials)
                .map(|_| compared(&one(), &one()))
                .filter(|it| !it.changes.is_empty())
                .collect();
            assert!(
                claims.len() as f64 <= 0.05 * trials as f64,
                "{} of {trials} with {turns} turns",
                claims.len()
            );
        }
    }

    /// Each project has its number of calls and of failures, one call a turn.
    fn in_projects(projects: &[(&str, usize, usize)]) -> History {
        let mut history = History::default();
        for &(project, calls, failures) in projects {
            for number in 0..calls {
                let mut call = Record::untyped(Source::Hook, 0);
                call.set(Field::Project, project);
                call.set(Field::TurnId, format!("{project} {number}"));
                call.set(Field::ToolType, ToolType::Builtin);
                call.close_with(if number < failures { Outcome::Error } else { Outcome::Ok });
                history.add(&Entry::whole(0, None, &call));
            }
        }
        history
    }

    #[test]
    fn moving_to_an_easier_project_is_no_improvement() {
        let verdict = |before, after| compared(&in_projects(before), &in_projects(after)).verdict;
        assert_eq!(verdict(&[("a", 36, 12)], &[("b", 36, 0)]), Conclusion::NotEnoughData);
        assert_eq!(verdict(&[("a", 36, 12)], &[("a", 36, 0)]), Conclusion::FewerFailures);
        let (mostly_hard, mostly_easy) =
            ([("a", 400, 160), ("b", 50, 0)], [("a", 50, 20), ("b", 400, 0)]);
        assert_eq!(verdict(&mostly_hard, &mostly_easy), Conclusion::NoClearChange);
        let with_a_new_project = [("a", 200, 10), ("c", 300, 290)];
        assert_eq!(verdict(&mostly_hard, &with_a_new_project), Conclusion::FewerFailures);
    }

    #[test]
    fn real_changes_are_named() {
        let mut random = fastrand::Rng::with_seed(12);
        let before = sample(&mut random, 200, 0.1, [0.25, 0.25]);
        for (turns, shell_share, rate, verdict) in [
            (200, 0.1, 0.04, Conclusion::FewerFailures),
            (200, 0.8, 0.25, Conclusion::MovedToShell),
            (200, 0.1, 0.9, Conclusion::MoreFailures),
            (2, 0.1, 0.0, Conclusion::NotEnoughData),
        ] {
            assert_eq!(
                compared(&before, &sample(&mut random, turns, shell_share, [rate; 2])).verdict,
                verdict
            );
        }
    }
}
