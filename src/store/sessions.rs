//! Keeps the list of sessions.

use std::ops::Range;

use anyhow::{Context, Result};
use rusqlite::{Params, Row, params};
use serde::{Deserialize, Serialize};

use super::{RowKind, Store, Writer};
use crate::model::event::{Learned, Place};
use crate::model::record::time::{self, DAY, Nanos};
use crate::model::record::{Field, Filter, Record};

/// An agent that is killed does not say so, and some never tell of a session's end. So a session
/// that has had no prompt for this long counts as stopped.
const LONGEST_IDLE: Nanos = DAY;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionName {
    pub session_id: String,
    pub agent_tool: String,
}

impl SessionName {
    pub fn at(place: &Place) -> Self {
        SessionName {
            session_id: place.session.or_empty().to_owned(),
            agent_tool: place.agent_tool.or_empty().to_owned(),
        }
    }

    pub fn of(record: &Record) -> Self {
        SessionName {
            session_id: record.str(Field::SessionId).to_owned(),
            agent_tool: record.str(Field::AgentTool).to_owned(),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct SessionRow {
    /// The number by which the store's other rows name it.
    #[serde(skip)]
    pub key: i64,
    pub session_id: String,
    pub agent_tool: String,
    pub project: Option<String>,
    #[serde(with = "crate::model::record::time::rfc3339")]
    pub first_time: Nanos,
    #[serde(with = "crate::model::record::time::rfc3339")]
    pub last_time: Nanos,
    /// `running`, `waiting`, `idle`, `stopped` or `verified`.
    pub state: String,
    /// What it has asked its user, with the time at which it did. If it is idle, this is the end of
    /// its turn.
    #[serde(skip)]
    pub wait: Option<Record>,
}

/// The name in a row's first two columns.
pub(super) fn name_in(row: &Row) -> Result<SessionName> {
    Ok(SessionName { session_id: row.get(0)?, agent_tool: row.get(1)? })
}

fn session_row(row: &Row) -> Result<SessionRow> {
    let wait: Option<String> = row.get(7)?;
    let mut session = SessionRow {
        key: row.get(6)?,
        wait: wait.map(|json| serde_json::from_str(&json)).transpose()?,
        session_id: row.get(0)?,
        agent_tool: row.get(1)?,
        project: row.get(2)?,
        first_time: row.get(3)?,
        last_time: row.get(4)?,
        state: row.get(5)?,
    };
    let is_recent = |wait: &Record| time::now().saturating_sub(wait.time) < LONGEST_IDLE;
    if session.state == "idle" && !session.wait.as_ref().is_some_and(is_recent) {
        session.state = "stopped".to_owned();
    }
    session.wait.take_if(|_| !matches!(session.state.as_str(), "waiting" | "idle"));
    Ok(session)
}

impl Store {
    /// `rest` goes on from a `WHERE` clause.
    pub(super) fn session_rows(
        &self,
        rest: &str,
        parameters: impl Params,
    ) -> Result<Vec<SessionRow>> {
        let sql = format!(
            "SELECT session_id, agent_tool, project, first_time, last_time,
             iif(verified AND activity IN ('idle', 'stopped'), 'verified', activity), key, wait
             FROM sessions WHERE last_time IS NOT NULL {rest}"
        );
        let found = self.all(&sql, parameters, |row| {
            let key: i64 = row.get("key")?;
            Ok(self.unless_unreadable(RowKind::Session, key, session_row(row)))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// The sessions that were active in the filter's time and match its agent and project, latest
    /// first.
    pub fn sessions(&self, filter: &Filter, limit: usize) -> Result<Vec<SessionRow>> {
        let sql = "AND last_time >= ?1 AND first_time < ?2 AND (?3 IS NULL OR agent_tool = ?3) AND (?4 IS NULL OR project = ?4)
                   AND (?5 IS NULL OR session_id = ?5) ORDER BY last_time DESC LIMIT ?6";
        let [agent, project, session] =
            [Field::AgentTool, Field::Project, Field::SessionId].map(|field| filter.pinned(field));
        self.session_rows(
            sql,
            params![filter.range().start, filter.range().end, agent, project, session, limit],
        )
    }

    /// The sessions that were active in a period, and those that wait for their user now.
    pub fn sessions_active_or_waiting(&self, period: Range<Nanos>) -> Result<Vec<SessionRow>> {
        let sql = "AND (last_time >= ? AND first_time < ? OR activity = 'waiting')";
        self.session_rows(sql, [period.start, period.end])
    }

    /// Those that have more than imported records.
    pub fn captured_sessions_since(&self, since: Nanos) -> Result<Vec<SessionRow>> {
        self.session_rows("AND captured AND last_time >= ?", [since])
    }

    /// The sessions that are running, waiting or idle, and those that lately were.
    pub fn recent_sessions(&self) -> Result<Vec<SessionRow>> {
        self.sessions_active_or_waiting(time::now() - 2 * LONGEST_IDLE..Nanos::MAX)
    }

    /// The latest session in which something ran. Resuming a session can leave one in which nothing
    /// did.
    pub fn last_session(&self, captured_only: bool) -> Result<Option<SessionRow>> {
        let ran = "SELECT 1 FROM records WHERE session = key AND (kind BETWEEN 1 AND 4
                   OR json_valid(body) AND body ->> 'event_type' IN ('SessionStart', 'PreToolUse', 'Stop'))";
        // An event from a clock that was ahead counts by when it was stored.
        let latest =
            "iif(last_time > ?2, (SELECT stamp FROM records WHERE id = last_id), last_time)";
        let sql = format!("AND captured >= ?1 ORDER BY EXISTS ({ran}) DESC, {latest} DESC LIMIT 1");
        Ok(self.session_rows(&sql, params![captured_only, time::now()])?.pop())
    }

    pub fn size_of_session(&self, key: i64) -> Result<usize> {
        Ok(self.one("SELECT count(*) FROM records WHERE session = ?", [key])?.unwrap_or(0))
    }

    /// Whether the daemon still has anything of a session to settle.
    pub fn is_settling(&self, name: &SessionName) -> Result<bool> {
        let sql = "SELECT due IS NOT NULL FROM sessions WHERE session_id = ? AND agent_tool = ?";
        Ok(self.one(sql, [&name.session_id, &name.agent_tool])?.unwrap_or(false))
    }

    /// The sessions that have anything to settle, each with the time of its next deadline.
    pub fn open_sessions(&self) -> Result<Vec<(SessionName, Nanos)>> {
        let sql = "SELECT session_id, agent_tool, CAST(due AS INTEGER) FROM sessions WHERE due IS NOT NULL";
        self.all(sql, [], |row| {
            Ok((SessionName { session_id: row.get(0)?, agent_tool: row.get(1)? }, row.get(2)?))
        })
    }

    /// How many payloads wait in sessions to be settled.
    pub fn held_payloads(&self) -> Result<i64> {
        Ok(self.one("SELECT sum(held) FROM sessions WHERE due IS NOT NULL", [])?.unwrap_or(0))
    }

    /// The session that a subagent's thread belongs to.
    pub fn session_of_thread(&self, thread_id: &str) -> Result<Option<String>> {
        self.one("SELECT session_id FROM threads WHERE thread_id = ?", [thread_id])
    }
}

impl Writer {
    pub(super) fn session_key(&mut self, session_id: &str, agent_tool: &str) -> Result<i64> {
        let name = (session_id.to_owned(), agent_tool.to_owned());
        if let Some(key) = self.session_keys.get(&name) {
            return Ok(*key);
        }
        let key = match self
            .one("SELECT key FROM sessions WHERE session_id = ? AND agent_tool = ?", [session_id, agent_tool])?
        {
            Some(key) => key,
            None => self
                .one(
                    "INSERT INTO sessions (session_id, agent_tool, last_id) VALUES (?, ?, ?) RETURNING key",
                    params![session_id, agent_tool, self.newest_id() + 1],
                )?
                .context("no key for a new session")?,
        };
        self.session_keys.insert(name, key);
        Ok(key)
    }

    pub fn add_thread(&self, thread_id: &str, session_id: &str) -> Result<()> {
        self.run("INSERT OR REPLACE INTO threads VALUES (?, ?)", [thread_id, session_id]).map(drop)
    }

    pub(super) fn write_session_news(&mut self) -> Result<()> {
        self.session_keys.clear();
        for (key, news) in std::mem::take(&mut self.session_news) {
            let sql = "UPDATE sessions SET project = coalesce(project, ?1), last_id = ?4, captured = captured OR ?5, verified = coalesce(?6, verified),
                       first_time = coalesce(min(first_time, ?2), first_time, ?2), last_time = coalesce(max(last_time, ?3), last_time, ?3) WHERE key = ?7";
            let (first, last) = news.times.unzip();
            self.run(
                sql,
                params![news.project, first, last, news.last_id, news.captured, news.verified, key],
            )?;
        }
        Ok(())
    }
}
