//! Works out what a status line shows, from the agent's input and a quick look at the store.

use anyhow::Result;
use serde::Serialize;

use super::windows::Report;
use crate::agents::Agent;
use crate::agents::kit::status::{Status, Window};
use crate::enrich::session::activity::Activity;
use crate::model::record::time::{self, MILLI, Nanos};
use crate::store::{Kind, SessionRow, Store};

/// Enough to hold the last report of each window that is in use.
const LATEST_REPORTS: usize = 16;

#[derive(Debug, Serialize)]
pub struct Line {
    /// The agent's own figure for the session.
    pub estimated_cost_usd: Option<f64>,
    pub context_percent: Option<i64>,
    /// It is 0 once the cache has expired.
    pub cache_left_ms: Option<i64>,
    pub plan_windows: Vec<Limit>,
    /// The other sessions that wait for a permission or an answer, the longest wait first. It is
    /// absent if the store could not be read.
    pub waiting: Option<Vec<Waiting>>,
}

#[derive(Debug, Serialize)]
pub struct Limit {
    pub window_ms: i64,
    pub used_percent: i64,
    #[serde(with = "time::rfc3339")]
    pub resets_at: Nanos,
}

#[derive(Debug, Serialize)]
pub struct Waiting {
    pub session_id: String,
    pub agent_tool: String,
    pub project: Option<String>,
    #[serde(with = "time::rfc3339")]
    pub since: Nanos,
}

impl Waiting {
    fn of(row: SessionRow) -> Option<Waiting> {
        let SessionRow { session_id, agent_tool, project, state, wait, .. } = row;
        let since = wait.filter(|_| state == <&str>::from(Activity::Waiting))?.time;
        Some(Waiting { session_id, agent_tool, project, since })
    }
}

/// What the store knows beyond one session.
#[derive(Default)]
pub struct Surroundings {
    waiting: Option<Vec<Waiting>>,
    /// The last that was stored comes first.
    reports: Vec<Report>,
}

impl Surroundings {
    pub fn of(store: &Store) -> Result<Surroundings> {
        // No session was active in an empty period, which leaves those that wait.
        let rows = store.sessions_active_or_waiting(Nanos::MAX..Nanos::MAX)?;
        let mut waiting = Vec::from_iter(rows.into_iter().filter_map(Waiting::of));
        waiting.sort_by_key(|it| it.since);
        let reports = store.latest(Kind::PlanLimit, LATEST_REPORTS)?;
        let reports = reports.iter().filter_map(|it| Report::of(&it.record)).collect();
        Ok(Surroundings { waiting: Some(waiting), reports })
    }

    /// While a session is idle, others go on using the plan.
    fn reported_since(&self, agent: &Agent, window: &Window, since: Nanos) -> Option<i64> {
        let is_of_window = |report: &&Report| {
            report.agent_tool == agent.tool
                && report.length == window.length
                && report.resets_about(window.resets_at)
        };
        let latest = self.reports.iter().rev().filter(is_of_window).max_by_key(|it| it.time)?;
        (latest.time > since).then_some(latest.used_percent)
    }
}

impl Line {
    pub fn of(agent: Option<&Agent>, status: &Status, around: Surroundings, now: Nanos) -> Line {
        let limit = |window: &Window| {
            let own = window.used_percent.floor() as i64;
            let asked = agent.zip(status.answered_at);
            let newer = asked.and_then(|(agent, at)| around.reported_since(agent, window, at));
            Limit {
                window_ms: window.length / MILLI,
                used_percent: newer.map_or(own, |newer| newer.max(own)),
                resets_at: window.resets_at,
            }
        };
        let plan_windows = status.windows.iter().map(limit).collect();
        let mut waiting = around.waiting;
        if let Some(waiting) = &mut waiting {
            waiting.retain(|it| Some(&it.session_id) != status.origin.session_id.as_ref());
        }
        Line {
            estimated_cost_usd: status.cost_usd,
            context_percent: status.context_percent.map(|percent| percent.floor() as i64),
            cache_left_ms: status.cache_expires_at.map(|end| (end - now).max(0) / MILLI),
            plan_windows,
            waiting,
        }
    }
}
