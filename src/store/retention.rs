//! Removes the oldest data by age and by size, a little at a time, so that capture never waits
//! long.

use anyhow::Result;
use rusqlite::params;

use super::counters::Counter;
use super::{Store, Stream, Writer};
use crate::config::Signal;
use crate::record::time::Nanos;

const RECORDS_PER_STEP: u64 = 2000;
const PAGES_PER_STEP: u64 = 4096;
/// The share of `max_size` that native data may take while it waits.
const NATIVE_SHARE: u64 = 4;

impl Store {
    /// Moves the write-ahead log into the store, which is when the file really shrinks. Says no if
    /// a reader is in the way.
    pub fn checkpoint(&self) -> Result<bool> {
        self.connection.busy_timeout(std::time::Duration::ZERO)?;
        let busy = self.one::<bool>("PRAGMA wal_checkpoint(TRUNCATE)", []);
        self.connection.busy_timeout(super::BUSY_TIMEOUT)?;
        Ok(busy? == Some(false))
    }
}

impl Writer {
    /// Does one step in a transaction of its own, and says whether more is left to do.
    pub fn retain(&mut self, oldest_stamp: Nanos, max_size: u64) -> Result<bool> {
        self.begin()?;
        self.drop_acknowledged_native()?;
        let removed = self.trim_native(max_size / NATIVE_SHARE)?
            || self.trim_records(oldest_stamp, max_size)?;
        let free: u64 = self.one("PRAGMA freelist_count", [])?.unwrap_or(0);
        // A few free pages are soon reused, and giving them back would only make the file grow
        // again.
        let shrinks = free > PAGES_PER_STEP || removed;
        if shrinks {
            self.all(&format!("PRAGMA incremental_vacuum({PAGES_PER_STEP})"), [], |_| Ok(()))?;
        }
        self.commit()?;
        if shrinks || self.owes_checkpoint {
            self.owes_checkpoint = !self.checkpoint()?;
        }
        Ok(shrinks)
    }

    fn trim_native(&mut self, cap: u64) -> Result<bool> {
        let sql = "SELECT max(id) FROM (SELECT id, sum(size) OVER (ORDER BY id DESC) AS newer FROM native INDEXED BY native_by_signal) WHERE newer > ?";
        let Some(through) = self.one::<i64>(sql, [cap])? else { return Ok(false) };
        Signal::ALL
            .into_iter()
            .try_for_each(|signal| self.expire(Stream { signal, native: true }, through))?;
        self.run("DELETE FROM native WHERE id <= ?", [through])?;
        Ok(true)
    }

    fn trim_records(&mut self, oldest_stamp: Nanos, max_size: u64) -> Result<bool> {
        let Some(first) = self.first_id()? else { return Ok(false) };
        let (size, count) = (self.size()?, (self.newest_id() - first + 1) as u64);
        let by_size = if size > max_size {
            ((size - max_size) * count / size + count / 100 + 1).min(RECORDS_PER_STEP)
        } else {
            0
        };
        let window_end = first + RECORDS_PER_STEP.min(count) as i64;
        let first_young = self.one(
            "SELECT min(id) FROM records WHERE id < ? AND stamp >= ?",
            params![window_end, oldest_stamp],
        )?;
        let through =
            first_young.unwrap_or(window_end).max(first + by_size as i64).min(window_end) - 1;
        if through < first {
            return Ok(false);
        }
        Signal::ALL
            .into_iter()
            .try_for_each(|signal| self.expire(Stream { signal, native: false }, through))?;
        self.drop_checks_before(oldest_stamp)?;
        self.count(Counter::RecordsExpired, self.count_between(first - 1, through)?);
        for sql in [
            "DELETE FROM timeline WHERE (time, id) IN (SELECT time, id FROM records WHERE id <= ?)",
            "DELETE FROM event_ids WHERE (head, id) IN (SELECT substr(event_id, 1, 8), id FROM records WHERE id <= ?)",
            "DELETE FROM records WHERE id <= ?",
            "DELETE FROM session_states WHERE key IN (SELECT key FROM sessions WHERE last_id <= ? AND due IS NULL)",
            "DELETE FROM shapes WHERE last_id <= ?",
            "DELETE FROM sessions WHERE last_id <= ? AND due IS NULL",
        ] {
            self.run(sql, [through])?;
        }
        self.run(
            "DELETE FROM threads WHERE session_id NOT IN (SELECT session_id FROM sessions)",
            [],
        )?;
        Ok(true)
    }
}
