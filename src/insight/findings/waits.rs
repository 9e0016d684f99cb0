//! Makes the findings about time in which the agent was blocked on the person.

use std::collections::BTreeMap;

use anyhow::Result;

use super::citing::{Case, how_often, items_of};
use super::finding::{Finding, Paste};
use super::work::{Scope, Work};
use crate::insight::history::{Job, Step, group};
use crate::insight::permissions::{self, Row, command_of};
use crate::insight::sessions::Stake;
use crate::insight::words::counted;
use crate::model::record::time::{MILLI, spoken};
use crate::model::record::{Field, Filter, Outcome};

const MIN_WAITS: usize = 3;
const MIN_LOST_MS: i64 = 5 * 60_000;
/// After this long the user was away, and the work would not all have been done meanwhile.
const MAX_LOST_MS: i64 = 15 * 60_000;
/// A shorter wait for an answer is the time that it takes to read the question and think.
const LONG_WAIT_MS: i64 = 3 * 60_000;
const NO_BELL: &str = "hooktel knows no change that would shorten these.";

fn lost(wait_ms: i64) -> Stake {
    Stake { usd: 0.0, ms: wait_ms.min(MAX_LOST_MS) }
}

/// `filter` chose the work.
pub fn permission_waits(work: &Work, filter: &Filter) -> Result<Vec<Finding>> {
    let lost_at = |call: &&Step| lost(call.wait_ms.unwrap_or(0));
    let asked = work.history.calls().filter(|call| call.wait_ms.is_some() && !call.does(Job::Ask));
    let mut by_agent = group(asked, |call| Some(Scope::agent_of(call)));
    by_agent.retain(|_, calls| {
        calls.len() >= MIN_WAITS && calls.iter().map(lost_at).sum::<Stake>().ms >= MIN_LOST_MS
    });
    if by_agent.is_empty() {
        return Ok(Vec::new());
    }
    let rows = permissions::permissions(work.store, filter)?.rows;
    let mut found = Vec::new();
    for (scope, calls) in by_agent {
        let is_allowable = |row: &&Row| {
            row.agent_tool == calls[0].name(Field::AgentTool) && !row.allow_rules.is_empty()
        };
        let allowable: Vec<&Row> = rows.iter().filter(is_allowable).collect();
        let mut by_command: BTreeMap<String, Vec<Case>> = BTreeMap::new();
        for call in &calls {
            let command = command_of(&call.names.fields);
            let row = allowable.iter().find(|row| row.command == command);
            let is_spared =
                row.map(|row| anyhow::Ok(row.spares(&work.record_of(call)?))).transpose()?;
            let stake = if is_spared == Some(true) { lost_at(call) } else { Stake::default() };
            by_command.entry(command).or_default().push(Case { step: call, stake });
        }
        let mut finding = describe_prompts(scope, &calls, &allowable);
        finding.items = items_of(&by_command);
        let cases = by_command.into_values().flatten().collect();
        let finding = finding.costing(calls.iter().map(lost_at).sum());
        found.push(finding.citing(work, cases, work.history.calls().count())?);
    }
    Ok(found)
}

fn describe_prompts(scope: Scope, calls: &[&Step], allowable: &[&Row]) -> Finding {
    let message = format!(
        "The agent waited {} at {}, of which you refused {}.",
        spoken(calls.iter().filter_map(|call| call.wait_ms).sum()),
        counted(calls.len(), "permission prompt"),
        calls.iter().filter(|call| call.outcome() == Some(Outcome::Denied)).count(),
    );
    let Some(place) = allowable.iter().find_map(|row| row.rules_go) else {
        let mut finding = with_bell(scope, "permission_waits", message);
        finding
            .suggestion
            .insert_str(0, "No rule is safe to allow, and `hooktel permissions` says why. ");
        return finding;
    };
    let suggestion = "Allow what you always grant. `hooktel permissions` has the details.";
    let mut finding = scope.finding("permission_waits", message, suggestion);
    let rules: Vec<&str> =
        allowable.iter().flat_map(|row| &row.allow_rules).map(String::as_str).collect();
    finding.paste = Some(Paste { place: place.to_owned(), text: rules.join("\n") });
    finding.arithmetic = Some(
        "the waits at the prompts that these rules would have spared, each for 15 minutes at most"
            .to_owned(),
    );
    finding
}

/// Nothing says how much sooner a bell would have brought the answer, so it has no stake.
fn with_bell(scope: Scope, kind: &'static str, message: String) -> Finding {
    let bell = scope.levers().bell;
    let suggestion = bell.map_or(
        NO_BELL,
        |_| "If you did not notice that it was waiting, have it ring the terminal's bell.",
    );
    Finding { paste: bell.map(Paste::of), ..scope.finding(kind, message, suggestion) }
}

/// Histories do not time a question, but the requests on both sides of it do.
pub fn question_waits(work: &Work) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    for (scope, conversations) in work.conversations_by(Scope::agent_of) {
        let (mut cases, mut waits, mut asked) = (Vec::new(), Vec::new(), 0);
        for [asking, next] in conversations.iter().flat_map(|it| it.requests.array_windows()) {
            let [question] = next.news[..] else { continue };
            let wait_ms = (question.time - asking.step.time) / MILLI;
            asked += usize::from(question.does(Job::Ask));
            if question.does(Job::Ask) && wait_ms >= LONG_WAIT_MS {
                cases.push(Case::without_stake(question));
                waits.push(lost(wait_ms));
            }
        }
        if cases.len() >= MIN_WAITS {
            let message = format!(
                "The agent waited over 3 minutes for your answer to a question or a plan {}. A wait counts for 15 minutes at most.",
                how_often(&cases)
            );
            let finding =
                with_bell(scope, "question_waits", message).costing(waits.into_iter().sum());
            found.push(finding.citing(work, cases, asked)?);
        }
    }
    Ok(found)
}
