//! Says how much of each of a plan's windows is used, and by which sessions.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::pace::{Pace, Point};
use crate::insight::figures::Figures;
use crate::insight::report::{self, Grouping};
use crate::insight::sessions;
use crate::model::event;
use crate::model::record::time::{self, DAY, MILLI, Nanos};
use crate::model::record::{Field, Filter, Record};
use crate::store::{Kind, Store};

/// No plan has a longer window than a month.
const LONGEST_WINDOW: Nanos = 31 * DAY;
const NAMED_SESSIONS: usize = 3;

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
    /// It is absent once the limit is reached.
    pub estimated_pace: Option<Pace>,
    /// The sessions that used most of it, as far as this machine's requests tell.
    pub top_sessions: Vec<SessionShare>,
    /// How many more sessions used it.
    pub other_sessions: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SessionShare {
    pub session_id: String,
    pub short_id: String,
    pub project: Option<String>,
    /// Captured text.
    pub title: Option<String>,
    /// Its part, from 0 to 1, of what the agent's requests in the window cost. It goes by tokens if
    /// a price is not known. No provider says how it weighs requests.
    pub estimated_share: f64,
}

/// One `PlanLimit`.
pub(super) struct Report {
    pub agent_tool: String,
    limit: Option<String>,
    pub length: Nanos,
    pub used_percent: i64,
    resets_at: Nanos,
    pub time: Nanos,
    event_id: String,
}

impl Report {
    pub fn of(record: &Record) -> Option<Report> {
        let length = record.int(Field::LimitWindowMs)?.checked_mul(MILLI)?;
        Some(Report {
            agent_tool: record.str(Field::AgentTool).to_owned(),
            limit: record.text(Field::Subject).map(str::to_owned),
            length: time::plausible(length)?,
            used_percent: record.int(Field::LimitUsedPercent)?,
            resets_at: time::written(record.text(Field::LimitResetsAt)?)?,
            time: record.time,
            event_id: record.str(Field::EventId).to_owned(),
        })
    }

    pub fn resets_about(&self, moment: Nanos) -> bool {
        event::PlanWindow::is_same_reset(self.resets_at, moment)
    }
}

impl PlanWindow {
    /// `reports` are those of one limit, in order of time.
    fn current(reports: &[Report], now: Nanos) -> Option<PlanWindow> {
        let latest = reports.last().filter(|latest| latest.resets_at > now)?;
        let own_reports = reports.iter().filter(|report| report.resets_about(latest.resets_at));
        let point = |it: &Report| Point { time: it.time, percent: it.used_percent as f64 };
        let points = Vec::from_iter(own_reports.map(point));
        let period = latest.resets_at - latest.length..latest.resets_at;
        Some(PlanWindow {
            agent_tool: latest.agent_tool.clone(),
            limit: latest.limit.clone(),
            window_ms: latest.length / MILLI,
            used_percent: latest.used_percent,
            resets_at: time::to_rfc3339(latest.resets_at),
            reported_at: time::to_rfc3339(latest.time),
            event_id: latest.event_id.clone(),
            estimated_pace: Pace::estimate(period, &points, now),
            top_sessions: Vec::new(),
            other_sessions: 0,
        })
    }

    /// What it is called in a sentence, with its agent and its length.
    pub fn name(&self) -> String {
        let limit = self.special_limit().map(|limit| format!(" for {limit}")).unwrap_or_default();
        format!("{}'s window of {}{limit}", self.agent_tool, time::spoken(self.window_ms))
    }

    /// Its limit's name, unless that is the one for all of the agent's work.
    fn special_limit(&self) -> Option<&str> {
        self.limit.as_deref().filter(|limit| !self.agent_tool.starts_with(limit))
    }

    /// Nothing tells which requests count towards a special limit, so that gets no sessions.
    pub(super) fn find_top_sessions(&mut self, store: &Store) -> Result<()> {
        if self.special_limit().is_some() {
            return Ok(());
        }
        let since = time::from_rfc3339(&self.resets_at).map(|end| end - self.window_ms * MILLI);
        let filter = Filter { since, ..Filter::default() }.with(Field::AgentTool, &self.agent_tool);
        let by = Grouping::Field(Field::SessionId);
        let report::Report { mut rows, total, .. } = report::report(store, &filter, &[by], None)?;
        let weight = |figures: &Figures| match total.unpriced_requests {
            0 => figures.cost_usd.unwrap_or(0.0),
            _ => figures.tokens() as f64,
        };
        rows.retain(|row| weight(&row.figures) > 0.0 && row.group[by.name()].is_some());
        rows.sort_by(|left, right| weight(&right.figures).total_cmp(&weight(&left.figures)));
        for row in rows.iter().take(NAMED_SESSIONS) {
            let session_id = row.group[by.name()].as_deref().unwrap_or_default();
            let Some(found) = store.session(session_id)? else { continue };
            let session = sessions::summary_of(store, found)?;
            self.top_sessions.push(SessionShare {
                session_id: session.session_id,
                short_id: session.short_id,
                project: session.project,
                title: session.title,
                estimated_share: (weight(&row.figures) / weight(&total) * 1e4).round() / 1e4,
            });
        }
        self.other_sessions = rows.len() - self.top_sessions.len();
        Ok(())
    }
}

/// The windows that have not started anew, without their sessions, which take far longer to find.
pub fn plan_windows(store: &Store) -> Result<Vec<PlanWindow>> {
    let now = time::now();
    let mut by_limit = BTreeMap::<_, Vec<Report>>::new();
    for stored in store.rare_since(Kind::PlanLimit, now - LONGEST_WINDOW)? {
        if let Some(report) = Report::of(&stored.record) {
            let key = (report.agent_tool.clone(), report.limit.clone(), report.length);
            by_limit.entry(key).or_default().push(report);
        }
    }
    Ok(by_limit.values().filter_map(|reports| PlanWindow::current(reports, now)).collect())
}
