//! Holds spend against the budget, and says how much of a plan's limits is used.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

use super::report::{self, Grouping};
use super::sessions::{self, Session};
use crate::model::record::calendar::{Interval, Unit};
use crate::model::record::time::{self, DAY, Nanos};
use crate::model::record::{Field, Filter, Record};
use crate::store::{Kind, Store};
use crate::system::config::Budget;

/// No plan has a longer window than a month.
const LONGEST_WINDOW: Nanos = 31 * DAY;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Standing {
    pub daily_usd: Option<f64>,
    pub session_usd: Option<f64>,
    pub today: Day,
    /// Those of today's sessions that have cost more than `session_usd` in all, the dearest first.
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

#[derive(Debug, Serialize, JsonSchema)]
pub struct PlanWindow {
    pub agent_tool: String,
    /// The agent's name for the limit.
    pub limit: Option<String>,
    pub window_ms: i64,
    pub used_percent: i64,
    pub resets_at: String,
    /// When the agent first reported this share. Work on other machines may have added to it since.
    pub reported_at: String,
    pub event_id: String,
}

impl PlanWindow {
    fn of(report: &Record) -> Option<PlanWindow> {
        Some(PlanWindow {
            agent_tool: report.str(Field::AgentTool).to_owned(),
            limit: report.text(Field::Subject).map(str::to_owned),
            window_ms: report.int(Field::LimitWindowMs)?,
            used_percent: report.int(Field::LimitUsedPercent)?,
            resets_at: report.text(Field::LimitResetsAt)?.to_owned(),
            reported_at: time::to_rfc3339(report.time),
            event_id: report.str(Field::EventId).to_owned(),
        })
    }

    /// What it is called in a sentence, with its agent and its length.
    pub fn name(&self) -> String {
        let limit = self.limit.as_ref().filter(|limit| !self.agent_tool.starts_with(*limit));
        let limit = limit.map(|limit| format!(" for {limit}")).unwrap_or_default();
        format!("{}'s window of {}{limit}", self.agent_tool, time::spoken(self.window_ms))
    }
}

pub fn local_day(moment: Nanos) -> Result<Interval> {
    Unit::Day.around(moment, &TimeZone::system()).context("that time is outside the calendar")
}

pub fn standing(store: &Store, budget: Budget) -> Result<Standing> {
    let Interval { range, label } = local_day(time::now())?;
    let today = Filter { since: Some(range.start), until: Some(range.end), ..Filter::default() };
    store.ask_from(range.start);
    Ok(Standing {
        daily_usd: budget.daily_usd,
        session_usd: budget.session_usd,
        today: days(store, &today)?.pop().unwrap_or(Day { day: label, ..Day::default() }),
        sessions_over_budget: sessions_over(store, &today, budget)?,
        plan_windows: plan_windows(store)?,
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

pub fn plan_windows(store: &Store) -> Result<Vec<PlanWindow>> {
    let now = time::now();
    let mut latest = BTreeMap::new();
    for report in store.rare_since(Kind::PlanLimit, now - LONGEST_WINDOW)? {
        if let Some(window) = PlanWindow::of(&report.record) {
            let key = (window.agent_tool.clone(), window.limit.clone(), window.window_ms);
            latest.insert(key, window);
        }
    }
    let is_current = |window: &PlanWindow| time::from_rfc3339(&window.resets_at) > Some(now);
    Ok(latest.into_values().filter(is_current).collect())
}
