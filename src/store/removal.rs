//! Lists the records that retention may remove, and removes them with all that hangs on them.

use std::collections::BTreeSet;

use anyhow::Result;
use rusqlite::{Row, params};

use super::counters::Counter;
use super::{Kind, Store, Stream, Writer};
use crate::model::record::EventId;
use crate::model::record::time::Nanos;

const COLUMNS: &str =
    "r.id, CAST(r.time AS INTEGER), CAST(r.stamp AS INTEGER), r.kind, r.session, r.event_id";
const IMPORTED_SHAPE: &str = r#"instr(body, '"imported":true')"#;

pub(super) struct Candidate {
    id: i64,
    pub time: Nanos,
    pub stamp: Nanos,
    is_canary: bool,
    session: Option<i64>,
    event_id: Option<EventId>,
}

fn candidate(row: &Row) -> Result<Candidate> {
    Ok(Candidate {
        id: row.get(0)?,
        time: row.get(1)?,
        stamp: row.get(2)?,
        is_canary: row.get(3) == Ok(Kind::Canary as i64),
        session: row.get(4).ok(),
        event_id: row.get(5).ok().map(EventId),
    })
}

impl Store {
    /// The first captured records that are left, up to the id `through`.
    pub(super) fn first_captured(&self, through: i64, limit: usize) -> Result<Vec<Candidate>> {
        let sql = format!("SELECT {COLUMNS} FROM records r WHERE id BETWEEN ? AND ? LIMIT ?");
        let mut after = self.counter(Counter::RemovedThroughId)?;
        let mut found = Vec::new();
        while found.len() < limit
            && let Some(ids) = self.next_captured_ids(after, through)?
        {
            let wanted = params![ids.start(), ids.end(), limit - found.len()];
            found.extend(self.all(&sql, wanted, candidate)?);
            after = *ids.end();
        }
        Ok(found)
    }

    /// The imported records in the order of their import.
    pub(super) fn first_imported(&self, limit: usize) -> Result<Vec<Candidate>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM unsendable CROSS JOIN records r ON id BETWEEN first_id AND last_id
             ORDER BY last_id, id LIMIT ?"
        );
        self.all(&sql, [limit], candidate)
    }

    /// The imported records in the order of their events, up to the time `before`.
    pub(super) fn oldest_imported(&self, before: Nanos, limit: usize) -> Result<Vec<Candidate>> {
        if self.first_imported(1)?.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT {COLUMNS} FROM timeline t CROSS JOIN records r ON r.id = t.id
             WHERE t.time < ? AND (SELECT first_id FROM unsendable WHERE last_id >= t.id LIMIT 1) <= t.id
             ORDER BY t.time LIMIT ?"
        );
        let found = self.all(&sql, params![before, limit], candidate)?;
        // The rows of forgotten and withdrawn records have no time, and go last.
        if found.is_empty() && before == Nanos::MAX {
            self.first_imported(limit)
        } else {
            Ok(found)
        }
    }
}

impl Writer {
    /// `captured` is the start of [`Store::first_captured`]. Says whether there was anything.
    pub(super) fn remove(
        &mut self,
        captured: &[Candidate],
        imported: &[Candidate],
        now: Nanos,
    ) -> Result<bool> {
        if captured.is_empty() && imported.is_empty() {
            return Ok(false);
        }
        if let Some(last) = captured.last() {
            self.pass_captured_through(last.id)?;
        }
        let mut sessions = BTreeSet::new();
        let mut removed_up_to = self.counter(Counter::RemovedUpTo)?;
        for row in captured.iter().chain(imported) {
            self.run("DELETE FROM timeline WHERE time = ? AND id = ?", [row.time, row.id])?;
            self.run("DELETE FROM records WHERE id = ?", [row.id])?;
            if let Some(event_id) = row.event_id {
                self.forget_event_id(event_id, row.id)?;
            }
            sessions.extend(row.session);
            if !row.is_canary {
                self.count(Counter::RecordsExpired, 1);
                // A time in the future is no event's, and would make every answer look incomplete.
                removed_up_to = removed_up_to.max(if row.time <= now { row.time } else { 0 });
            }
        }
        self.set_counter(Counter::RemovedUpTo, removed_up_to)?;
        for key in &sessions {
            self.run("UPDATE sessions SET revisions = revisions + 1 WHERE key = ?", [key])?;
        }
        self.drop_empty_sessions(sessions)?;
        self.drop_spent_runs(self.counter(Counter::RemovedThroughId)?)?;
        self.owes_sweep |= !imported.is_empty();
        Ok(true)
    }

    /// The canaries must still be there, because the accounts leave them out.
    fn pass_captured_through(&self, id: i64) -> Result<()> {
        Stream::OF_RECORDS.into_iter().try_for_each(|stream| self.expire(stream, id))?;
        self.run(&format!("DELETE FROM shapes WHERE last_id <= ? AND NOT {IMPORTED_SHAPE}"), [id])?;
        self.set_counter(Counter::RemovedThroughId, id)
    }

    /// A session that never had a record goes with the records that were stored when it began.
    fn drop_empty_sessions(&self, mut keys: BTreeSet<i64>) -> Result<()> {
        let sql = "SELECT key FROM sessions WHERE last_id <= ? AND (captured OR last_time IS NULL)";
        let removed_through = self.counter(Counter::RemovedThroughId)?;
        keys.extend(self.all(sql, [removed_through], |row| Ok(row.get::<_, i64>(0)?))?);
        let sql = "SELECT session_id, agent_tool FROM sessions WHERE key = ?1 AND due IS NULL
                   AND NOT EXISTS (SELECT 1 FROM records WHERE session = ?1)";
        for key in keys {
            for name in self.all(sql, [key], super::sessions::name_in)? {
                self.delete_session(key, &name)?;
            }
        }
        Ok(())
    }

    /// Imported records do not go in the order of their ids, so only a scan finds their unused
    /// shapes.
    pub(super) fn sweep_shapes(&mut self) -> Result<bool> {
        let sql = format!(
            "DELETE FROM shapes WHERE {IMPORTED_SHAPE} AND id NOT IN (SELECT shape FROM timeline)"
        );
        Ok(std::mem::take(&mut self.owes_sweep) && self.run(&sql, [])? > 0)
    }
}
