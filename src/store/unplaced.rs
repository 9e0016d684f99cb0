//! Keeps native telemetry until a hook has said where its session works.

use anyhow::{Context, Result};
use rusqlite::{Params, params};

use super::placements::thread_key;
use super::{Store, Writer};
use crate::model::record::time::{self, Nanos};
use crate::system::config::Signal;

/// Past this size, the oldest stops waiting.
const MAX_BYTES: i64 = 16 << 20;

/// One session's part of a request.
pub struct Unplaced {
    pub signal: Signal,
    pub items: usize,
    /// It is encrypted, because the session may be one that is left out.
    pub sealed: Vec<u8>,
}

impl Store {
    /// How many log records, spans and metrics wait.
    pub fn unplaced_items(&self) -> Result<i64> {
        Ok(self.one("SELECT sum(items) FROM unplaced", [])?.unwrap_or(0))
    }

    pub fn unplaced_since(&self) -> Result<Option<Nanos>> {
        self.one("SELECT CAST(time AS INTEGER) FROM unplaced ORDER BY id LIMIT 1", [])
    }
}

impl Writer {
    /// Gives back what had to make room.
    pub fn keep_unplaced(&self, thread_id: &str, part: &Unplaced) -> Result<Vec<Unplaced>> {
        let Unplaced { signal, items, sealed } = part;
        let row = params![thread_key(thread_id), time::now(), signal.name(), items, sealed];
        self.run("INSERT INTO unplaced VALUES (NULL, ?, ?, ?, ?, ?)", row)?;
        let beyond_limit = "id IN (SELECT id FROM (
            SELECT id, sum(length(sealed)) OVER (ORDER BY id DESC) AS newer FROM unplaced)
            WHERE newer > ?)";
        self.take_unplaced(beyond_limit, [MAX_BYTES])
    }

    pub fn take_unplaced_of(&self, thread_id: &str) -> Result<Vec<Unplaced>> {
        self.take_unplaced("thread = ?", [thread_key(thread_id)])
    }

    pub fn take_unplaced_before(&self, time: Nanos) -> Result<Vec<Unplaced>> {
        self.take_unplaced("time <= ?", [time])
    }

    /// Removes the parts that meet a condition, and gives them in the order in which they came.
    fn take_unplaced(&self, condition: &str, parameters: impl Params) -> Result<Vec<Unplaced>> {
        let sql = format!(
            "DELETE FROM unplaced WHERE {condition} RETURNING id, signal, items, CAST(sealed AS BLOB)"
        );
        let mut parts = self.all(&sql, parameters, |row| {
            let name: String = row.get(1)?;
            let signal = Signal::ALL.into_iter().find(|signal| signal.name() == name);
            let signal = signal.context("native telemetry of an unknown signal")?;
            let id: i64 = row.get(0)?;
            Ok((id, Unplaced { signal, items: row.get(2)?, sealed: row.get(3)? }))
        })?;
        parts.sort_by_key(|(id, _)| *id);
        Ok(parts.into_iter().map(|(_, part)| part).collect())
    }
}
