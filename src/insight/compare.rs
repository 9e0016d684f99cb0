//! Compares the periods before and after a change, to tell whether failures fell or only moved.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::history::{History, Step};
use super::percent;
use super::statistics::{Estimate, Mean, Rate};
use crate::record::time::{self, DAY, Nanos};
use crate::record::{Field, Filter, ToolType, event_type};
use crate::store::{Kind, Store};

const MIN_CALLS: usize = 30;
const MIN_TURNS: usize = 10;
const MAX_PERIOD: Nanos = 14 * DAY;
const MAX_MARKS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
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

struct Sample<'a>(&'a History);

fn in_shell(call: &Step) -> bool {
    call.names.tool_type() == Some(ToolType::Bash)
}

impl Sample<'_> {
    fn decided_calls(&self) -> usize {
        self.0.calls().filter(|call| call.is_decided_call()).count()
    }

    /// How often `hit` holds among the decided calls that `among` selects.
    fn rate(&self, among: impl Fn(&Step) -> bool, hit: impl Fn(&Step) -> bool) -> Option<Rate> {
        let mut turns: HashMap<usize, (usize, usize)> = HashMap::new();
        for call in self.0.calls().filter(|call| call.is_decided_call() && among(call)) {
            let (hits, trials) = turns.entry(call.turn).or_default();
            (*hits, *trials) = (*hits + usize::from(hit(call)), *trials + 1);
        }
        Rate::of_clusters(&turns.into_values().collect::<Vec<_>>())
    }

    fn per_turn(&self, value: fn(&Step) -> Option<f64>) -> Option<Mean> {
        let values: Vec<f64> = self
            .0
            .steps
            .iter()
            .filter(|step| step.is(event_type::TURN_SUMMARY))
            .filter_map(value)
            .collect();
        Mean::of(&values).filter(|_| values.len() >= MIN_TURNS)
    }

    fn time(&self) -> Option<Mean> {
        self.per_turn(|turn| (turn.ms > 0).then_some(turn.ms as f64))
    }

    fn cost(&self) -> Option<Mean> {
        self.per_turn(|turn| turn.usd)
    }

    fn period(&self, range: &Range<Nanos>) -> Period {
        let calls = self.0.calls().count();
        let family = |name: &str| {
            let belongs = |call: &Step| call.name(Field::ToolType) == name;
            let own = self.0.calls().filter(|call| belongs(call));
            let (count, failures) = (own.clone().count(), own.filter(|call| call.failed()).count());
            Family {
                calls: count,
                share: count as f64 / calls as f64,
                failures,
                failure_rate: self.rate(belongs, Step::failed).map(Rate::estimate),
            }
        };
        let names: std::collections::BTreeSet<&str> =
            self.0.calls().map(|call| call.name(Field::ToolType)).collect();
        Period {
            since: time::to_rfc3339(range.start),
            until: time::to_rfc3339(range.end),
            calls,
            failures: self.0.calls().filter(|call| call.failed()).count(),
            failure_rate: self.rate(|_| true, Step::failed).map(Rate::estimate),
            tool_mix: names.into_iter().map(|name| (name.to_owned(), family(name))).collect(),
            turns: self.0.steps.iter().filter(|step| step.is(event_type::TURN_SUMMARY)).count(),
            ms_per_turn: self.time().map(Mean::estimate),
            usd_per_turn: self.cost().map(Mean::estimate),
        }
    }
}

/// The marks, newest first.
pub fn marks(store: &Store) -> Result<Vec<(String, Nanos)>> {
    Ok(store
        .latest(Kind::Mark, MAX_MARKS)?
        .into_iter()
        .map(|row| (row.record.str(Field::Label).to_owned(), row.record.time))
        .collect())
}

/// The periods on each side of the latest mark with this label, or of the latest of all. Each ends
/// at the next mark.
pub fn around_mark(store: &Store, label: Option<&str>) -> Result<[Range<Nanos>; 2]> {
    let marks = marks(store)?;
    let (_, at) =
        marks.iter().find(|(known, _)| label.is_none_or(|label| known == label)).context(match marks.is_empty() {
            true => "there is no mark yet; set one with `hooktel mark LABEL`, or give --before and --after",
            false => "there is no such mark; `hooktel events --where event_type=Mark` lists them",
        })?;
    let times = || marks.iter().map(|(_, time)| *time);
    let start = times().filter(|time| time < at).fold(at - MAX_PERIOD, Nanos::max);
    let end = times()
        .filter(|time| time > at)
        .fold((at + MAX_PERIOD).min(time::now().max(*at)), Nanos::min);
    Ok([start..*at, *at..end])
}

pub fn compare(store: &Store, filter: &Filter, periods: &[Range<Nanos>; 2]) -> Result<Comparison> {
    anyhow::ensure!(
        periods[0].end <= periods[1].start,
        "the period before must end by the start of the period after"
    );
    let read = |range: &Range<Nanos>| {
        History::read(
            store,
            &Filter { since: Some(range.start), until: Some(range.end), ..filter.clone() },
        )
    };
    Ok(of_histories([&read(&periods[0])?, &read(&periods[1])?], periods))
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
    fn of_rate(name: &str, samples: &[Sample; 2], hit: fn(&Step) -> bool) -> Option<Shift> {
        if samples.iter().any(|sample| sample.decided_calls() < MIN_CALLS) {
            return None;
        }
        let before = samples[0].rate(|_| true, hit)?;
        let after = samples[1].rate(|_| true, hit)?;
        let direction = Direction::between(before, after, Rate::exceeds)?;
        let (from, to) = (percent(before.value), percent(after.value));
        Some(Shift { direction, description: format!("{name} {direction} from {from} to {to}") })
    }

    fn of_mean(name: &str, [before, after]: [Option<Mean>; 2]) -> Option<Shift> {
        let direction = Direction::between(before?, after?, Mean::exceeds)?;
        Some(Shift { direction, description: format!("{name} per turn {direction}") })
    }
}

pub(super) fn of_histories(histories: [&History; 2], periods: &[Range<Nanos>; 2]) -> Comparison {
    use Direction::{Fell, Rose};

    let samples = histories.map(Sample);
    let decided = samples.each_ref().map(Sample::decided_calls);
    let failures = Shift::of_rate("the failure rate", &samples, Step::failed);
    let shell_calls = Shift::of_rate("the shell's share of calls", &samples, in_shell);
    let fails_in_shell = |call: &Step| in_shell(call) && call.failed();
    let shell_failures =
        Shift::of_rate("the share of calls that fail in the shell", &samples, fails_in_shell);
    let time = Shift::of_mean("time", samples.each_ref().map(Sample::time));
    let cost = Shift::of_mean("cost", samples.each_ref().map(Sample::cost));

    let direction = |shift: &Option<Shift>| shift.as_ref().map(|shift| shift.direction);
    let (verdict, message) = match (direction(&failures), direction(&shell_calls), direction(&shell_failures)) {
        _ if decided.iter().any(|calls| *calls < MIN_CALLS) => (
            Conclusion::NotEnoughData,
            format!(
                "Not enough data: {} calls before and {} after, and each side needs {MIN_CALLS}.",
                decided[0], decided[1]
            ),
        ),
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
    Comparison {
        verdict,
        message,
        changes: shifts.map(|shift| shift.description).collect(),
        confidence: 0.95,
        before: samples[0].period(&periods[0]),
        after: samples[1].period(&periods[1]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Outcome, Record, Source};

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
                history.add(&call);
            }
            record.set(Field::TurnWallMs, (1000.0 / (0.02 + random.f64())) as i64);
            record.set(Field::TurnCostUsd, -random.f64().ln());
            history.add(&record);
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
