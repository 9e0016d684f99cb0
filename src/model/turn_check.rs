//! Works out whether a turn's edits of code were checked.

use std::collections::BTreeSet;

use crate::model::record::{Check, CheckOutcome, Edited, Field, Record, TurnCheck};

/// A call's checks, which have one outcome together.
struct Checked {
    kinds: Vec<Check>,
    outcome: CheckOutcome,
}

impl Checked {
    fn by(call: &Record) -> Option<Checked> {
        let kinds = call.text(Field::Check)?.split(',').filter_map(|kind| kind.parse().ok());
        let outcome = call.str(Field::CheckOutcome).parse().ok()?;
        Some(Checked { kinds: kinds.collect(), outcome })
    }
}

/// What is left of one call's outcome after the calls that follow it.
fn standing(call: &Checked, later: &[Checked]) -> CheckOutcome {
    if call.outcome == CheckOutcome::Passed {
        return CheckOutcome::Passed;
    }
    let mut repeated = BTreeSet::new();
    for again in later {
        repeated.extend(again.kinds.iter().copied());
        // Tests that pass were built first.
        if again.outcome == CheckOutcome::Passed && again.kinds.contains(&Check::Test) {
            repeated.insert(Check::Build);
        }
    }
    match call.kinds.iter().filter(|kind| repeated.contains(kind)).count() {
        0 => call.outcome,
        // The later calls now speak for it.
        count if count == call.kinds.len() => CheckOutcome::Passed,
        // The kind that failed may or may not be among those that ran again.
        _ => CheckOutcome::Unknown,
    }
}

/// Gives `None` for a turn that edited no code. `calls` are its closing records.
pub fn of(mut calls: Vec<&Record>) -> Option<TurnCheck> {
    calls.sort_by_key(|call| call.time);
    let edits_code = |call: &&Record| call.str(Field::Edited).parse() == Ok(Edited::Code);
    let last_edit = calls.iter().rposition(edits_code)?;
    let checks = Vec::from_iter(calls[last_edit..].iter().filter_map(|call| Checked::by(call)));
    let outcomes = checks.iter().enumerate().map(|(at, call)| standing(call, &checks[at + 1..]));
    let outcomes = Vec::from_iter(outcomes);
    Some(if outcomes.is_empty() {
        TurnCheck::None
    } else if outcomes.contains(&CheckOutcome::Failed) {
        TurnCheck::Failed
    } else if outcomes.contains(&CheckOutcome::Unknown) {
        TurnCheck::Unknown
    } else {
        TurnCheck::Passed
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::Source;

    /// Each step is what was edited, or a check's kinds and its outcome.
    fn judged(steps: &str) -> Option<TurnCheck> {
        let call = |(time, step): (i64, &str)| {
            let mut call = Record::untyped(Source::Hook, time);
            match step.split_once(':') {
                Some((kinds, outcome)) => {
                    call.set(Field::Check, kinds);
                    call.set(Field::CheckOutcome, outcome);
                }
                None => call.set(Field::Edited, step),
            }
            call
        };
        let calls = Vec::from_iter((0..).zip(steps.split(' ')).map(call));
        of(calls.iter().rev().collect())
    }

    #[test]
    fn a_turn_is_judged_by_the_checks_after_its_last_edit_of_code() {
        for (steps, expected) in [
            ("test:failed", None),
            ("prose scratch", None),
            ("code test:passed code", Some(TurnCheck::None)),
            ("code test:failed code test:passed prose", Some(TurnCheck::Passed)),
            ("code test:failed test:passed", Some(TurnCheck::Passed)),
            ("code test:passed test:failed", Some(TurnCheck::Failed)),
            ("code test:failed lint:passed", Some(TurnCheck::Failed)),
            ("code test:failed test:unknown", Some(TurnCheck::Unknown)),
            ("code test:unknown test:passed", Some(TurnCheck::Passed)),
            ("code lint:passed test:unknown", Some(TurnCheck::Unknown)),
            ("code test,lint:failed lint:passed", Some(TurnCheck::Unknown)),
            ("code test,lint:failed lint:passed test:passed", Some(TurnCheck::Passed)),
            ("code test,lint:failed lint:failed", Some(TurnCheck::Failed)),
            ("code test,build:failed test:passed", Some(TurnCheck::Passed)),
        ] {
            assert_eq!(judged(steps), expected, "{steps}");
        }
    }
}
