//! Makes the finding about slow test suites that were run again and again in one turn.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashSet;

use super::citing::{Case, how_often, items_of, stake_of};
use super::finding::Finding;
use super::phrases::{bare_command, listed};
use super::work::{Scope, Work};
use crate::insight::history::{Step, group};
use crate::insight::sessions::Stake;
use crate::model::record::time::spoken;
use crate::model::record::{Check, Field};

const SLOW_MS: i64 = 30_000;
/// What running only some tests is taken to need, where the project has no such runs to go by.
const USUAL_NARROW_MS: i64 = 15_000;
const LEAST_REPEATS: usize = 3;
const NAMED: usize = 3;

const FILTERS: &[&str] = &["-run", "-k", "-t", "-g", "-p", "-F", "--grep", "--filter", "--package"];
/// Paths that stand for all of a project.
const WHOLE_PATHS: &[&str] = &["./...", "./", "tests/", "test/", "spec/", "src/"];

/// Whether a command already picks its tests, by a path, a name or a filter.
pub fn is_narrow(command: &str) -> bool {
    let words: Vec<&str> = command.split([' ', '=']).collect();
    let picks = |word: &&str| {
        let ending = word.rsplit_once('.').map_or("", |(_, ending)| ending);
        let is_path = word.contains('/') || ending.starts_with(char::is_alphabetic);
        FILTERS.contains(word)
            || word.starts_with("--test")
            || word.contains("::")
            || is_path && !WHOLE_PATHS.contains(word)
    };
    let after_test = words.iter().skip_while(|word| **word != "test").nth(1);
    let names_test = after_test.is_some_and(|word| word.starts_with(char::is_alphabetic));
    names_test || words.iter().skip(1).any(picks)
}

/// The usual time of the runs that picked their tests.
fn narrow_ms(runs: &[(&Step, String)]) -> i64 {
    let mut times =
        Vec::from_iter(runs.iter().filter(|(_, it)| is_narrow(it)).map(|(run, _)| run.ms));
    times.sort_unstable();
    times.get(times.len() / 2).copied().unwrap_or(USUAL_NARROW_MS)
}

pub fn slow_checks(work: &Work) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    let tests = work.history.calls().filter(|call| call.ms > 0 && call.runs(Check::Test));
    for (scope, tests) in group(tests, |run| Some(Scope::project_of(run))) {
        if tests.iter().filter(|run| run.ms >= SLOW_MS).count() <= LEAST_REPEATS {
            continue;
        }
        let mut runs: Vec<(&Step, String)> = Vec::new();
        for run in tests {
            let record = work.record_of(run)?;
            runs.extend(bare_command(record.str(Field::Summary)).map(|it| (run, it.to_owned())));
        }
        let narrow_ms = narrow_ms(&runs);
        let by_command = repeats_in(&runs, narrow_ms);
        if !by_command.is_empty() {
            let cases: Vec<Case> = by_command.values().flatten().copied().collect();
            found.push(describe(scope, &by_command, &cases, narrow_ms).citing(
                work,
                cases,
                runs.len(),
            )?);
        }
    }
    Ok(found)
}

/// The slow runs of each whole suite that the same suite followed in the same turn.
fn repeats_in<'a>(runs: &[(&'a Step, String)], narrow_ms: i64) -> BTreeMap<String, Vec<Case<'a>>> {
    let mut by_command: BTreeMap<String, Vec<Case>> = BTreeMap::new();
    let mut later = HashSet::default();
    for (run, command) in runs.iter().rev().filter(|(_, it)| !is_narrow(it)) {
        let is_last = later.insert((run.turn(), run.thread(), command));
        if !is_last && run.ms >= SLOW_MS.max(2 * narrow_ms) {
            let stake = Stake { usd: 0.0, ms: run.ms - narrow_ms };
            by_command.entry(command.clone()).or_default().push(Case { step: run, stake });
        }
    }
    by_command.retain(|_, cases| cases.len() >= LEAST_REPEATS);
    by_command
}

fn describe(
    scope: Scope,
    by_command: &BTreeMap<String, Vec<Case>>,
    cases: &[Case],
    narrow_ms: i64,
) -> Finding {
    let spent = Stake { usd: 0.0, ms: stake_of(cases).ms + narrow_ms * cases.len() as i64 };
    let message = format!(
        "The agent waited for a whole test suite that it then ran again in the same turn, {}.",
        how_often(cases)
    );
    let mut finding =
        scope.finding("slow_checks", message, "Have it run the whole suite once, at the end.");
    finding.items = items_of(by_command);
    let names = listed(finding.items.iter().take(NAMED).map(|item| item.name.as_str()));
    let line = format!(
        "While you work, run only the tests of what you changed. Keep {names} for the end."
    );
    finding.paste = Some(scope.instruction(&line));
    finding.arithmetic = Some(format!(
        "{} for those runs, less {} × {} for running only some tests instead",
        spoken(spent.ms),
        cases.len(),
        spoken(narrow_ms)
    ));
    finding.costing(spent)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_that_picks_its_tests_is_narrow() {
        let narrow = [
            "go test ./cart -run TestTax",
            "pytest tests/test_tax.py",
            "cargo test tax",
            "jest -t tax",
            "go test ./cart/...",
            "pnpm --filter cart test",
        ];
        let whole = [
            "go test ./...",
            "mise run test:ci",
            "cargo test --lib",
            "./gradlew test",
            "npm run lint && npm test",
        ];
        assert_eq!(narrow.map(super::is_narrow), [true; 6]);
        assert_eq!(whole.map(super::is_narrow), [false; 5]);
    }
}
