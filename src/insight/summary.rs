//! Sums up the present: who waits, what was spent, and what is most worth changing.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

use super::budget::{self, Day};
use super::dollars;
use super::findings::{self, Finding, Listed};
use super::sessions::{self, Choice, Session, Sort, Stake, State, StateCondition};
use crate::health::glance::Glance;
use crate::health::problems::Problem;
use crate::model::record::Filter;
use crate::model::record::calendar::{Interval, Unit};
use crate::model::record::time::{self, DAY, Nanos};
use crate::store::{Kind, Store};
use crate::system::config::Budget;

const DAYS: usize = 30;
const CHANGES: usize = 3;

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    /// The sessions that wait for the user, the longest wait first.
    pub waiting: Vec<Session>,
    /// Those that have ended their turn and are still open, the latest first.
    pub idle: Vec<Session>,
    pub today: Spend,
    /// Since Monday.
    pub this_week: Spend,
    pub this_month: Spend,
    /// The last 30 days or, if those have no work, the last 30 that end with some. It is absent if
    /// no work is stored.
    pub recent: Option<Recent>,
    /// What is wrong with capture or export, the worst first.
    pub troubles: Vec<Problem>,
    /// Whether any agent's hooks are set up. Without them, all comes from the agents' histories.
    pub is_capturing: bool,
}

/// At list prices.
#[derive(Default, Serialize, JsonSchema)]
pub struct Spend {
    pub requests: u64,
    /// Absent if no request has a known price.
    pub cost_usd: Option<f64>,
    /// Requests whose cost, or a part of it, is missing from `cost_usd`.
    pub unpriced_requests: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Recent {
    pub first_day: String,
    pub last_day: String,
    pub ends_today: bool,
    #[serde(flatten)]
    pub spend: Spend,
    /// The known cost of each day, from the first to the last.
    pub daily_usd: Vec<f64>,
    /// What all the changes that `findings` lists for these days would have saved.
    pub stake: Stake,
    /// The three most telling of those changes, and how many others there are.
    pub changes: Vec<Change>,
    pub more_changes: usize,
}

/// A finding without its evidence.
#[derive(Serialize, JsonSchema)]
pub struct Change {
    pub finding: &'static str,
    pub subject: String,
    /// It can quote captured text.
    pub message: String,
    /// Captured text: the file, command or rule that most of it is about.
    pub largest_item: Option<String>,
    pub suggestion: String,
    pub stake: Stake,
}

impl Spend {
    fn of<'a>(days: impl Iterator<Item = &'a Day>) -> Spend {
        days.fold(Spend::default(), |sum, day| Spend {
            requests: sum.requests + day.requests,
            cost_usd: sum.cost_usd.into_iter().chain(day.cost_usd).reduce(|a, b| dollars(a + b)),
            unpriced_requests: sum.unpriced_requests
                + day.unpriced_requests
                + day.partly_priced_requests,
        })
    }
}

impl From<Finding> for Change {
    fn from(found: Finding) -> Change {
        let stake = found.stake();
        let Finding { finding, subject, message, items, suggestion, .. } = found;
        let largest_item = items.into_iter().next().map(|item| item.name);
        Change { finding, subject, message, largest_item, suggestion, stake }
    }
}

pub fn summary(store: &Store, budget: Budget, glance: Glance) -> Result<Summary> {
    let now = time::now();
    let zone = TimeZone::system();
    let start_of =
        |unit: Unit| unit.around(now, &zone).map(|it| it.range.start).context("the clock is wrong");
    let (today, week, month) =
        (start_of(Unit::Day)?, start_of(Unit::Week)?, start_of(Unit::Month)?);
    let days = budget::days(store, &between(week.min(month), now + 1))?;
    let spend_since = |start| {
        let first_day = budget::local_day(start)?.label;
        anyhow::Ok(Spend::of(days.iter().filter(|day| day.day >= first_day)))
    };
    store.ask_from(week.min(month));
    Ok(Summary {
        waiting: in_state(store, State::Waiting, now)?,
        idle: in_state(store, State::Idle, now)?,
        today: spend_since(today)?,
        this_week: spend_since(week)?,
        this_month: spend_since(month)?,
        recent: recent(store, budget, now)?,
        troubles: glance.problems,
        is_capturing: glance.is_capturing,
    })
}

fn between(since: Nanos, until: Nanos) -> Filter {
    Filter { since: Some(since), until: Some(until), ..Filter::default() }
}

/// No session is idle for more than a day, and one that waits is listed whatever the period.
fn in_state(store: &Store, state: State, now: Nanos) -> Result<Vec<Session>> {
    let filter = Filter { since: Some(now - 2 * DAY), ..Filter::default() };
    let choice = Choice { filter: &filter, states: &[StateCondition::only(state)] };
    Ok(sessions::list(store, choice, Sort::Last, 0..usize::MAX, findings::waste_by_session)?
        .sessions)
}

fn days_up_to(moment: Nanos) -> Result<Vec<Interval>> {
    let mut days = vec![budget::local_day(moment)?];
    while days.len() < DAYS {
        days.insert(0, budget::local_day(days[0].range.start - 1)?);
    }
    Ok(days)
}

fn recent(store: &Store, budget: Budget, now: Nanos) -> Result<Option<Recent>> {
    let so_far = Filter { until: Some(now + 1), ..Filter::default() };
    let Some(latest) = store.last(&so_far, &[Kind::Call, Kind::Request], 1)?.pop() else {
        return Ok(None);
    };
    let mut calendar = days_up_to(now)?;
    let ends_today = latest.record.time >= calendar[0].range.start;
    if !ends_today {
        calendar = days_up_to(latest.record.time)?;
    }
    let (first, last) = (&calendar[0], &calendar[DAYS - 1]);
    let period = between(first.range.start, last.range.end);
    let days = budget::days(store, &period)?;
    let cost_on = |it: &Interval| days.iter().find(|day| day.day == it.label)?.cost_usd;
    let found = findings::find(store, &period, budget, Listed::Worthwhile)?;
    let stake = found.stake();
    let open = Vec::from_iter(found.listed.into_iter().filter(|finding| !finding.fixed));
    let count = open.len();
    let changes = most_telling(open);
    Ok(Some(Recent {
        first_day: first.label.clone(),
        last_day: last.label.clone(),
        ends_today,
        spend: Spend::of(days.iter()),
        daily_usd: calendar.iter().map(|day| cost_on(day).unwrap_or(0.0)).collect(),
        stake: Stake { usd: dollars(stake.usd), ..stake },
        more_changes: count - changes.len(),
        changes,
    }))
}

/// The same advice for a second project says little, unless it has a saving of its own.
fn most_telling(ranked: Vec<Finding>) -> Vec<Change> {
    let mut kinds = BTreeSet::new();
    let is_telling = |it: &Finding| kinds.insert(it.finding) || it.stake().weight() > 0.0;
    ranked.into_iter().filter(is_telling).take(CHANGES).map(Change::from).collect()
}
