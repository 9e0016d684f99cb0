//! Makes the finding about lint rules that fail in session after session.

use std::collections::BTreeMap;

use anyhow::Result;

use super::citing::{Case, items_of, sessions_in, stake_of};
use super::finding::Finding;
use super::phrases::listed;
use super::work::{Claims, Scope, Work};
use crate::insight::conversation::Request;
use crate::insight::history::{Job, Step, group};
use crate::insight::sessions::Stake;
use crate::insight::words::{cents, counted};
use crate::model::record::time::spoken;
use crate::model::record::{Check, Field};

const LEAST_SESSIONS: usize = 3;
/// If the next lint run is further off, the agent did other work between.
const MAX_MENDING_REQUESTS: usize = 6;
const NAMED: usize = 8;

/// A failed lint run, and the requests that mended it.
struct Episode<'a, 'b> {
    run: &'a Step,
    rules: Vec<String>,
    requests: &'b [Request<'a>],
    rerun_ms: i64,
}

impl<'a> Episode<'a, '_> {
    /// Each of its rules has an equal share.
    fn claim_one_rule(&self, claims: &mut Claims) -> Case<'a> {
        let share = 1.0 / self.rules.len() as f64;
        let rerun = Stake { usd: 0.0, ms: (self.rerun_ms as f64 * share) as i64 };
        let requests = self.requests.iter().map(|request| claims.spare_with_reply(request, share));
        Case { step: self.run, stake: requests.chain([rerun]).sum() }
    }
}

fn rules_of(work: &Work, run: &Step) -> Result<Vec<String>> {
    let record = work.record_of(run)?;
    Ok(record
        .text(Field::LintRules)
        .into_iter()
        .flat_map(|it| it.split(','))
        .map(str::to_owned)
        .collect())
}

/// Only rules that the agent then mended count. It leaves a fault alone that was there before.
fn episode_of<'a, 'b>(work: &'b Work<'a>, run: &'a Step) -> Result<Option<Episode<'a, 'b>>> {
    let later = work.requests_after(run);
    let is_in_turn = |request: &&Request| request.step.turn() == run.turn();
    let mut near =
        later.iter().take(MAX_MENDING_REQUESTS + 1).take_while(is_in_turn).enumerate().skip(1);
    let rerun = near
        .find_map(|(place, it)| Some((place, it.results().find(|call| call.runs(Check::Lint))?)));
    let Some((place, rerun)) = rerun else { return Ok(None) };
    let has_edited =
        later[1..=place].iter().flat_map(Request::results).any(|call| call.does(Job::Edit));
    let still_broken = rules_of(work, rerun)?;
    if !has_edited || !rerun.passed() && still_broken.is_empty() {
        return Ok(None);
    }
    let mut rules = rules_of(work, run)?;
    rules.retain(|rule| !still_broken.contains(rule));
    Ok(Some(Episode { run, rules, requests: &later[..place], rerun_ms: rerun.ms }))
}

pub fn lint_rules(work: &Work, claims: &mut Claims) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    let runs = work.history.calls().filter(|call| call.runs(Check::Lint));
    for (scope, runs) in group(runs, |run| Some(Scope::project_of(run))) {
        let failed = runs.iter().filter(|run| run.failed());
        let episodes = failed.filter_map(|run| episode_of(work, run).transpose());
        let episodes: Vec<Episode> = episodes.collect::<Result<_>>()?;
        let mut repeated: BTreeMap<&String, Vec<&Episode>> = BTreeMap::new();
        for episode in &episodes {
            episode.rules.iter().for_each(|rule| repeated.entry(rule).or_default().push(episode));
        }
        repeated.retain(|_, episodes| {
            sessions_in(&Vec::from_iter(episodes.iter().map(|it| Case::without_stake(it.run))))
                >= LEAST_SESSIONS
        });
        let mut by_rule: BTreeMap<String, Vec<Case>> = BTreeMap::new();
        for (rule, episodes) in repeated {
            let cases = episodes.iter().map(|episode| episode.claim_one_rule(claims));
            by_rule.insert(rule.clone(), cases.collect());
        }
        if !by_rule.is_empty() {
            let cases = once_for_each_run(&by_rule);
            found.push(describe(scope, &by_rule, &cases).citing(work, cases, runs.len())?);
        }
    }
    Ok(found)
}

fn once_for_each_run<'a>(by_rule: &BTreeMap<String, Vec<Case<'a>>>) -> Vec<Case<'a>> {
    let mut cases: Vec<Case> = by_rule.values().flatten().copied().collect();
    cases.sort_by_key(|case| case.step.id);
    let runs = cases.chunk_by(|earlier, later| earlier.step.id == later.step.id);
    runs.map(|of_run| Case { step: of_run[0].step, stake: stake_of(of_run) }).collect()
}

fn describe(scope: Scope, by_rule: &BTreeMap<String, Vec<Case>>, cases: &[Case]) -> Finding {
    let message = format!(
        "{} failed on {} that the agent had to mend in at least {LEAST_SESSIONS} sessions.",
        counted(cases.len(), "lint run"),
        counted(by_rule.len(), "rule")
    );
    let mut finding = scope.finding(
        "lint_rules",
        message,
        "Tell it the rules before it writes, or turn off those that you do not want.",
    );
    finding.items = items_of(by_rule);
    let names = listed(finding.items.iter().take(NAMED).map(|item| item.name.as_str()));
    finding.paste = Some(scope.instruction(&format!(
        "Write code that passes the linter the first time, above all {names}."
    )));
    let stake = stake_of(cases);
    finding.arithmetic = Some(format!(
        "{} and {} for the requests from each such run up to the next, and for running it again. A run that names several rules is split among them",
        cents(stake.usd),
        spoken(stake.ms)
    ));
    finding
}
