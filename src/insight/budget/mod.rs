//! Holds spend against the budget, and says how much of a plan's limits is used.

mod pace;
pub mod status_line;
mod windows;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

pub use pace::Pace;
pub use windows::{PlanWindow, plan_windows};

use super::report::{self, Grouping};
use super::sessions::{self, Session};
use crate::model::record::Filter;
use crate::model::record::calendar::{Interval, Unit};
use crate::model::record::time::{self, Nanos};
use crate::store::Store;
use crate::system::config::Budget;

/// From this much of a limit, the user should know.
pub const NEAR_PERCENT: i64 = 80;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Standing {
    pub daily_usd: Option<f64>,
    pub session_usd: Option<f64>,
    pub today: Day,
    /// Those of today's sessions that have cost more than `session_usd` in all, the highest first.
    pub sessions_over_budget: Vec<Session>,
    /// The windows that have not started anew since an agent last reported them.
    pub plan_windows: Vec<PlanWindow>,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Day {
    /// The local date.
    pub day: String,
    pub requests: u64,
    /// Absent if no request has a known price.
    pub cost_usd: Option<f64>,
    /// Requests that are missing from `cost_usd`.
    pub unpriced_requests: u64,
    /// Requests of which `cost_usd` lacks a part that has no rate.
    pub partly_priced_requests: u64,
}

pub fn local_day(moment: Nanos) -> Result<Interval> {
    Unit::Day.around(moment, &TimeZone::system()).context("that time is outside the calendar")
}

pub fn standing(store: &Store, budget: Budget) -> Result<Standing> {
    let Interval { range, label } = local_day(time::now())?;
    let today = Filter { since: Some(range.start), until: Some(range.end), ..Filter::default() };
    store.ask_from(range.start);
    let mut plan_windows = plan_windows(store)?;
    plan_windows.iter_mut().try_for_each(|window| window.find_top_sessions(store))?;
    Ok(Standing {
        daily_usd: budget.daily_usd,
        session_usd: budget.session_usd,
        today: days(store, &today)?.pop().unwrap_or(Day { day: label, ..Day::default() }),
        sessions_over_budget: sessions_over(store, &today, budget)?,
        plan_windows,
    })
}

/// The spend of all work on each day that a filter's period touches, whatever its conditions.
pub fn days(store: &Store, filter: &Filter) -> Result<Vec<Day>> {
    let since = filter.since.and_then(|since| local_day(since).ok()).map(|day| day.range.start);
    let last_day = filter.until.and_then(|until| local_day(until.saturating_sub(1)).ok());
    let whole_days =
        Filter { since, until: last_day.map(|day| day.range.end), ..Filter::default() };
    let by = Grouping::Time(Unit::Day);
    let day = |row: report::Row| Day {
        day: row.group[by.name()].clone().unwrap_or_default(),
        requests: row.figures.requests,
        cost_usd: row.figures.cost_usd,
        unpriced_requests: row.figures.unpriced_requests,
        partly_priced_requests: row.figures.partly_priced_requests,
    };
    Ok(report::report(store, &whole_days, &[by], None)?.rows.into_iter().map(day).collect())
}

pub fn sessions_over(store: &Store, filter: &Filter, budget: Budget) -> Result<Vec<Session>> {
    match budget.session_usd {
        Some(limit) => sessions::dearer_than(store, filter, limit),
        None => Ok(Vec::new()),
    }
}
