//! Makes the finding about turns that edited code and ended without a passing check.

use std::collections::BTreeMap;

use anyhow::Result;

use super::citing::Case;
use super::finding::Finding;
use super::phrases::bare_command;
use super::slow_checks::is_narrow;
use super::work::{Scope, Work};
use crate::insight::history::{Step, group};
use crate::insight::percent;
use crate::model::record::{Check, Field, Outcome, TurnCheck};

const LEAST_TURNS: usize = 3;
const LEAST_SHARE: f64 = 0.1;
/// The usual command is looked for among this many of the latest runs.
const MAX_RUNS_READ: usize = 200;

fn ended(turn: &Step, check: TurnCheck) -> bool {
    turn.name(Field::TurnCheck) == <&str>::from(check)
}

/// What to run, in words: the project's commonest whole suite of tests, or else its commonest other
/// check if it has no tests. Gives `None` if no check was seen to pass.
fn usual_check(work: &Work, scope: Scope) -> Result<Option<String>> {
    let is_own =
        |call: &&Step| call.is_check() && call.passed() && Scope::project_of(call) == scope;
    let passed = work.history.calls().filter(is_own);
    let (tests, others): (Vec<&Step>, _) = passed.partition(|run| run.runs(Check::Test));
    let (runs, in_general) =
        if tests.is_empty() { (others, "the checks") } else { (tests, "the tests") };
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for run in runs.iter().rev().take(MAX_RUNS_READ) {
        let record = work.record_of(run)?;
        if let Some(command) = bare_command(record.str(Field::Summary)) {
            *counts.entry(command.to_owned()).or_default() += 1;
        }
    }
    counts.retain(|command, count| *count > 1 && !is_narrow(command));
    Ok(match counts.into_iter().max_by_key(|(_, count)| *count) {
        Some((command, _)) => Some(format!("`{command}`")),
        None => (!runs.is_empty()).then(|| format!("{in_general} of what you changed")),
    })
}

pub fn unchecked_turns(work: &Work) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    // A turn that was cut short never said that it was done.
    let finished = work
        .history
        .steps
        .iter()
        .filter(|step| step.is_turn() && step.outcome() == Some(Outcome::Ok));
    let editing = finished.filter(|turn| turn.text(Field::TurnCheck).is_some());
    for (scope, turns) in group(editing, |turn| Some(Scope::project_of(turn))) {
        let count = |check| turns.iter().filter(|turn| ended(turn, check)).count();
        let (unchecked, failing) = (count(TurnCheck::None), count(TurnCheck::Failed));
        let share = (unchecked + failing) as f64 / turns.len() as f64;
        if unchecked + failing < LEAST_TURNS || share < LEAST_SHARE {
            continue;
        }
        let also =
            if failing > 0 { format!(", and {failing} with one failing") } else { String::new() };
        let message = format!(
            "Of {} turns that edited code, {unchecked} ended with no check after the last edit{also}. That is {}.",
            turns.len(),
            percent(share)
        );
        let command = usual_check(work, scope)?;
        let suggestion = match command {
            Some(_) => "Have the agent check its work before it ends a turn.",
            None => {
                "hooktel saw no check pass in this project. Name one in the instructions, or tell hooktel of it under `[shell.checks]` in the config."
            }
        };
        let mut finding = scope.finding("unchecked_turns", message, suggestion);
        finding.paste = command.map(|command| {
            scope.instruction(&format!("After your last change to code, run {command} before you say that you are done. If it fails, say so."))
        });
        let cited = turns
            .iter()
            .filter(|turn| ended(turn, TurnCheck::None) || ended(turn, TurnCheck::Failed));
        let cases: Vec<Case> = cited.map(|turn| Case::without_stake(turn)).collect();
        finding.is_unpriced = true;
        found.push(finding.citing(work, cases, turns.len())?);
    }
    Ok(found)
}
