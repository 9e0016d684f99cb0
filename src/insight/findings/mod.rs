//! Finds patterns worth acting on, each with its evidence and what is at stake.

mod cache;
mod causes;
mod changes;
mod citing;
mod corrections;
mod discarded;
mod episodes;
mod finding;
mod large_results;
mod limits;
mod lint_rules;
mod long_context;
mod pattern;
mod phrases;
mod rates;
mod round_trips;
mod skill_models;
mod skills;
mod slow_checks;
mod unchecked;
mod waits;
mod work;

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

pub use finding::{Evidence, Finding, Item};

use super::dollars;
use super::fate::{FateConditions, Fates};
use super::history::History;
use super::sessions::Stake;
use crate::model::record::time::{self, DAY, HOUR, Nanos};
use crate::model::record::{Field, Filter, Record};
use crate::store::{Kind, Store};
use crate::system::config::Budget;
use pattern::Pattern;
use work::{Claims, Work};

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
    Field::Fate,
    Field::Imported,
    Field::Sample,
];

#[derive(Clone, Copy, PartialEq)]
pub enum Listed {
    /// Those that are worth a dollar or ten minutes, or that have no price.
    Worthwhile,
    All,
}

impl Listed {
    pub fn all_if(is_all_wanted: bool) -> Listed {
        if is_all_wanted { Listed::All } else { Listed::Worthwhile }
    }
}

pub struct Findings {
    /// The urgent ones first, then the most at stake, then those with no stake, and the fixed ones last.
    pub listed: Vec<Finding>,
    /// How many were too small to be listed.
    pub left_out: usize,
    /// The cost of all the requests that were examined.
    pub spent_usd: Option<f64>,
}

impl Findings {
    /// What the listed changes that are still to be made would have saved.
    pub fn stake(&self) -> Stake {
        self.listed.iter().filter(|finding| !finding.fixed).map(Finding::stake).sum()
    }
}

fn patterns_in(history: &History) -> Vec<Pattern<'_>> {
    let rules = [
        rates::shell_instead_of_tool,
        rates::concentrated_failures,
        rates::dominant_server,
        rates::failing_subagents,
        episodes::within_turns,
        episodes::retry_storms,
    ];
    rules.iter().flat_map(|rule| rule(history)).collect()
}

fn troubles_in(work: &Work, filter: &Filter, claims: &mut Claims) -> Result<Vec<Finding>> {
    let mut found = waits::permission_waits(work, filter)?;
    for pattern in patterns_in(work.history).into_iter().chain(rates::misstarted_checks(work)?) {
        found.push(pattern.into_finding(work, claims)?);
    }
    found.extend(skills::without_gain(work)?);
    Ok(found)
}

/// Rules that do away with whole requests come before those that only make requests smaller, and
/// each counts only what those before it have left.
fn waste_in(work: &Work, claims: &mut Claims) -> Result<Vec<Finding>> {
    let found = [
        lint_rules::lint_rules(work, claims)?,
        round_trips::round_trips(work, claims)?,
        large_results::large_results(work, claims)?,
        long_context::long_contexts(work, claims)?,
        cache::cache_misses(work, claims)?,
        slow_checks::slow_checks(work)?,
        unchecked::unchecked_turns(work)?,
        corrections::corrections(work)?,
        waits::question_waits(work)?,
    ];
    Ok(found.into_iter().flatten().collect())
}

/// Gives the work that a filter chooses, and all that is found in it.
fn examine(store: &Store, filter: &Filter) -> Result<(History, Vec<Finding>)> {
    std::thread::scope(|scope| {
        let fates = Fates::meanwhile(scope, store, filter);
        let history = History::read(store, filter)?;
        let (work, mut claims) = (Work::new(store, &history), Claims::default());
        let mut found = troubles_in(&work, filter, &mut claims)?;
        found.extend(discarded::discarded_work(&work, &fates()?, &mut claims, Nanos::MAX)?);
        found.extend(waste_in(&work, &mut claims)?);
        Ok((history, found))
    })
}

/// Makes one finding of the episodes of one kind, and of one tool if they are about a tool.
fn with_repeats_grouped(found: Vec<Finding>) -> Vec<Finding> {
    let (episodes, mut lasting): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|it| it.session_id.is_some());
    let mut groups: BTreeMap<_, Vec<Finding>> = BTreeMap::new();
    for episode in episodes {
        let agent = episode.place.str(Field::AgentTool).to_owned();
        let tool =
            Some(episode.subject.clone()).filter(|it| Some(it) != episode.session_id.as_ref());
        let paste = episode.paste.as_ref().map(|it| (it.place.clone(), it.text.clone()));
        groups.entry((episode.finding, agent, tool, paste)).or_default().push(episode);
    }
    for ((_, agent, tool, _), mut episodes) in groups {
        episodes.sort_by(|left, right| left.cost().weight().total_cmp(&right.cost().weight()));
        let Some(mut largest) = episodes.pop() else { continue };
        if !episodes.is_empty() {
            let count = episodes.len() + 1;
            largest.message += &format!(" That was the largest of {count} such episodes.");
            largest.subject = tool.unwrap_or(agent);
            let of_all = |it: String| format!("{it} in that episode, and likewise in the others");
            largest.arithmetic = largest.arithmetic.map(of_all);
        }
        episodes.into_iter().rev().for_each(|episode| largest.absorb(episode));
        lasting.push(largest);
    }
    lasting
}

pub fn find(store: &Store, filter: &Filter, budget: Budget, listed: Listed) -> Result<Findings> {
    // The rules compare each step with those around it, so they must see whole stretches of work. A
    // condition on any other field only picks among the findings.
    let mut stretches = filter.clone();
    stretches.conditions.retain(|condition| STRETCH_FIELDS.contains(&condition.field));
    let (history, mut found) = examine(store, &stretches)?;
    if stretches.conditions.len() < filter.conditions.len() {
        let mut matching = HashSet::default();
        let mut filter = filter.clone();
        FateConditions::take_from(&mut filter);
        store.scan(&filter, &[], &[], |entry| _ = matching.insert(entry.id))?;
        found.retain(|finding| finding.cited.iter().any(|id| matching.contains(id)));
    }
    let mut found = with_repeats_grouped(found);
    found.extend(limits::days_over_budget(store, filter, budget)?);
    found.extend(limits::sessions_over_budget(store, filter, budget)?);
    found.extend(limits::near_plan_limits(store, filter)?);
    found.extend(changes::judged(store, filter)?);

    let count = found.len();
    found.retain(|finding| listed == Listed::All || finding.is_worth_listing());
    let has_advice = |it: &Finding| it.has_stake() || it.paste.is_some() || it.is_unpriced;
    let rank = |it: &Finding| (it.fixed, !it.is_urgent, !it.has_stake(), !has_advice(it));
    let size = |it: &Finding| if it.has_stake() { it.stake() } else { it.cost() }.weight();
    found.sort_by(|left, right| {
        rank(left).cmp(&rank(right)).then(size(right).total_cmp(&size(left)))
    });
    let costs = history.billed_requests().filter_map(|(request, _)| request.usd);
    let spent_usd = costs.reduce(|sum, cost| sum + cost).map(dollars);
    Ok(Findings { left_out: count - found.len(), listed: found, spent_usd })
}

/// What all findings, large or small, have at stake in each session.
pub fn waste_by_session(store: &Store, filter: &Filter) -> Result<HashMap<i64, Stake>> {
    let mut by_session: HashMap<i64, Stake> = HashMap::default();
    let (_, found) = examine(store, filter)?;
    for (session, share) in found.into_iter().flat_map(|finding| finding.shares) {
        let sum = by_session.entry(session).or_default();
        *sum = [*sum, share].into_iter().sum();
    }
    // A change that pays on the whole can lose a little in one session.
    by_session.values_mut().for_each(|stake| stake.usd = dollars(stake.usd.max(0.0)));
    Ok(by_session)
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
    let (work, mut claims) = (Work::new(store, &history), Claims::default());
    let mut found = troubles_in(&work, &filter, &mut claims)?;
    // An agent can put its changes aside for a moment.
    let mut waste =
        discarded::discarded_work(&work, &history.fates(store)?, &mut claims, time::now() - HOUR)?;
    waste.extend(waste_in(&work, &mut claims)?);
    // Each is raised only once, so waste waits until it is worth telling of.
    found.extend(waste.into_iter().filter(Finding::is_worth_listing));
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
