//! Finds patterns worth acting on, each with its evidence and what is at stake.

mod causes;
mod changes;
mod episodes;
mod finding;
mod limits;
mod pattern;
mod rates;
mod skills;
mod waits;

use anyhow::Result;
use foldhash::HashSet;

pub use finding::{Evidence, Finding};

use super::history::History;
use crate::model::record::time::{self, DAY};
use crate::model::record::{Field, Filter, Record};
use crate::store::{Kind, Store};
use crate::system::config::Budget;
use crate::system::platform;
use pattern::Pattern;

/// The daemon looks back a day, and over no more than this many records.
const MAX_EXAMINED: i64 = 50_000;

/// The fields that all the steps of a stretch of work have in common.
const STRETCH_FIELDS: &[Field] = &[
    Field::AgentTool,
    Field::AgentVersion,
    Field::User,
    Field::Team,
    Field::ResourceAttributes,
    Field::Project,
    Field::GitBranch,
    Field::SessionId,
    Field::TurnId,
    Field::Imported,
    Field::Sample,
];

/// A condition as it is typed in a shell. A name can hold anything.
fn condition(field: Field, value: &str) -> String {
    let quoted = platform::quote(&[value]).unwrap_or_else(|_| "NAME".to_owned());
    format!("{}={quoted}", field.name())
}

fn patterns_in(history: &History) -> Vec<Pattern<'_>> {
    let rules = [
        rates::concentrated_failures,
        rates::shell_instead_of_tool,
        rates::dominant_server,
        rates::failing_subagents,
        rates::idle_skills,
        waits::permission_waits,
        episodes::within_turns,
        episodes::retry_storms,
    ];
    rules.iter().flat_map(|rule| rule(history)).collect()
}

fn in_history(store: &Store, history: &History) -> Result<Vec<Finding>> {
    let patterns = patterns_in(history).into_iter().map(|pattern| pattern.into_finding(store));
    patterns.chain(skills::without_gain(store, history)?.into_iter().map(Ok)).collect()
}

/// The rules compare each step with those around it, so they must see whole stretches of work. A
/// condition on any other field only picks among the findings.
fn in_filtered_work(store: &Store, filter: &Filter) -> Result<Vec<Finding>> {
    let mut stretches = filter.clone();
    stretches.conditions.retain(|condition| STRETCH_FIELDS.contains(&condition.field));
    let mut found = in_history(store, &History::read(store, &stretches)?)?;
    if stretches.conditions.len() < filter.conditions.len() {
        let mut matching = HashSet::default();
        store.scan(filter, &[], &[], |entry| _ = matching.insert(entry.id))?;
        found.retain(|finding| finding.cited.iter().any(|id| matching.contains(id)));
    }
    Ok(found)
}

/// The findings, with the urgent ones first, then the most at stake, and the fixed ones last.
pub fn find(store: &Store, filter: &Filter, budget: Budget) -> Result<Vec<Finding>> {
    let mut found = in_filtered_work(store, filter)?;
    found.extend(limits::days_over_budget(store, filter, budget)?);
    found.extend(limits::sessions_over_budget(store, filter, budget)?);
    found.extend(limits::near_plan_limits(store, filter)?);
    found.extend(changes::judged(store, filter)?);
    let rank = |finding: &Finding| (finding.fixed, !finding.is_urgent);
    found.sort_by(|left, right| {
        rank(left).cmp(&rank(right)).then(right.weight().total_cmp(&left.weight()))
    });
    Ok(found)
}

/// The recent findings as records, if any work was captured after the record `examined`. Imported
/// history raises none.
pub fn to_raise(store: &Store, examined: i64, budget: Budget) -> Result<Vec<Record>> {
    if store.after(examined, &[Kind::Call, Kind::Request, Kind::PlanLimit], 1, 1)?.reached
        == examined
    {
        return Ok(Vec::new());
    }
    let oldest = store.by_id(store.last_id()? - MAX_EXAMINED)?.map_or(0, |row| row.stamp);
    let filter = Filter { since: Some(oldest.max(time::now() - DAY)), ..Filter::default() }
        .with(Field::Imported, "");
    let history = History::read(store, &filter)?;
    let mut found = in_history(store, &history)?;
    found.extend(changes::due(store, &history)?);
    if let Some(latest) = history.steps.last() {
        let latest_day = Filter { since: Some(latest.time), ..Filter::default() };
        found.extend(limits::days_over_budget(store, &latest_day, budget)?);
        found.extend(limits::sessions_over_budget(store, &filter, budget)?);
        found.extend(limits::near_plan_limits(store, &filter)?);
    }
    Ok(found.iter().filter(|finding| !finding.fixed).map(Finding::to_record).collect())
}

#[cfg(test)]
mod tests;
