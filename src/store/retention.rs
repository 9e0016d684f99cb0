//! Decides what must go to keep the store within its limits, a little at a time, so that capture
//! never waits long.
//!
//! For their age, only records go that no exporter waits for. For the store's size, those go first,
//! by the time of their events. What is unsent goes last, and only if its backend is failing.

use std::time::Duration;

use anyhow::Result;
use rusqlite::params;

use super::counters::Counter;
use super::removal::Candidate;
use super::{Store, Stream, Writer};
use crate::model::record::time::{DAY, Nanos};
use crate::system::config::Signal;

const RECORDS_PER_STEP: usize = 2000;
const PAGES_PER_STEP: u64 = 4096;
/// In a full store, native data that waits may keep one part in this many.
const NATIVE_SHARE: u64 = 4;

#[derive(Clone, Copy)]
pub struct Limits {
    pub now: Nanos,
    pub max_age: Option<Nanos>,
    pub max_size: u64,
    /// How far the store may grow past `max_size` while a backend that works catches up.
    pub overdraft: u64,
    /// A backend's failure from before this time says nothing of the present.
    pub tried_since: Nanos,
}

/// An exporter whose backlog will soon not fit in the store.
pub struct Risk {
    pub exporter: String,
    /// How much of the room for it the backlog takes.
    pub percent: u64,
}

impl Risk {
    pub const FIX: &str = "mend the exporter or raise store.max_size; when the room is used up, \
        the oldest of it is deleted unsent";
}

impl std::fmt::Display for Risk {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Risk { exporter, percent } = self;
        write!(f, "what waits for {exporter} takes {percent}% of its room in the store")
    }
}

impl Store {
    /// Moves the write-ahead log into the store, which is when the file really shrinks. Says no if
    /// a reader is in the way.
    pub fn checkpoint(&self) -> Result<bool> {
        let patience =
            self.connection.pragma_query_value(None, "busy_timeout", |row| row.get(0))?;
        self.connection.busy_timeout(Duration::ZERO)?;
        let busy = self.one::<bool>("PRAGMA wal_checkpoint(TRUNCATE)", []);
        self.connection.busy_timeout(Duration::from_millis(patience))?;
        Ok(busy? == Some(false))
    }

    /// The exporters whose backlog has used half of the room that it can have.
    pub fn backlogs_at_risk(&self, max_size: u64) -> Result<Vec<Risk>> {
        let size = self.size()?;
        let mut risks: Vec<Risk> = Vec::new();
        if size < max_size / 2 {
            return Ok(risks);
        }
        let native = self.native_bytes()?;
        let of_record = size.saturating_sub(native) as f64 / self.rows_held()? as f64;
        for (exporter, stream) in self.streams()? {
            let pending = self.account(&exporter, stream)?.map_or(0, |it| it.pending);
            let share = match stream {
                _ if pending == 0 || stream == Stream::TOTALS => continue,
                Stream { native: true, .. } => {
                    (native * NATIVE_SHARE).min(size) as f64 / max_size as f64
                }
                Stream { native: false, .. } => {
                    (pending as f64 * of_record + native as f64) / max_size as f64
                }
            };
            if share >= 0.5 && risks.iter().all(|known| known.exporter != exporter) {
                risks.push(Risk { exporter, percent: (share.min(1.0) * 100.0) as u64 });
            }
        }
        Ok(risks)
    }

    fn native_bytes(&self) -> Result<u64> {
        Ok(self.one("SELECT sum(size) FROM native INDEXED BY native_by_signal", [])?.unwrap_or(0))
    }

    fn rows_held(&self) -> Result<u64> {
        let rows = self.counter(Counter::Records)? - self.counter(Counter::RecordsExpired)?;
        Ok(rows.max(1) as u64)
    }

    /// The streams that still have something to send, each with its position. With
    /// `tried_since`, those are left out whose backend has failed since then.
    fn waiting(&self, tried_since: Option<Nanos>) -> Result<Vec<(Stream, i64)>> {
        let mut waiting = Vec::new();
        for (exporter, stream) in self.streams()? {
            let account = self.account(&exporter, stream)?.unwrap_or_default();
            let failure = account.last_reply.filter(|reply| !reply.ok).zip(tried_since);
            let is_failing = failure.is_some_and(|(reply, since)| reply.time >= since);
            if account.position < self.end_of(stream)? && !is_failing {
                waiting.push((stream, account.position));
            }
        }
        Ok(waiting)
    }

    /// The last id up to which none of these streams waits for a record.
    fn sent_through(&self, waiting: &[(Stream, i64)]) -> Result<i64> {
        let of_records = waiting.iter().filter(|(stream, _)| Stream::OF_RECORDS.contains(stream));
        of_records.map(|(_, position)| *position).min().map_or_else(|| self.last_id(), Ok)
    }
}

impl Writer {
    /// Does one step in a transaction of its own, and says whether more is left to do.
    pub fn retain(&mut self, limits: Limits) -> Result<bool> {
        self.begin()?;
        self.drop_acknowledged_native()?;
        let removed =
            self.trim_to_age(limits)? || self.trim_to_size(limits)? || self.sweep_shapes()?;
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

    /// An imported record's age counts from its import.
    fn trim_to_age(&mut self, limits: Limits) -> Result<bool> {
        let Some(max_age) = limits.max_age else { return Ok(false) };
        let oldest = limits.now.saturating_sub(max_age);
        // A record from a clock that was far ahead goes with those that were stored after it.
        let old_ones = |mut rows: Vec<Candidate>| {
            let is_young = |row: &Candidate| (oldest..limits.now + DAY).contains(&row.stamp);
            rows.truncate(rows.iter().position(is_young).unwrap_or(rows.len()));
            rows.truncate(rows.iter().rposition(|row| row.stamp < oldest).map_or(0, |at| at + 1));
            rows
        };
        let sent_through = self.sent_through(&self.waiting(None)?)?;
        let captured = old_ones(self.first_captured(sent_through, RECORDS_PER_STEP)?);
        let imported = old_ones(self.first_imported(RECORDS_PER_STEP)?);
        self.remove(&captured, &imported, limits.now)
    }

    fn trim_to_size(&mut self, limits: Limits) -> Result<bool> {
        let size = self.size()?;
        let Some(excess) = size.checked_sub(limits.max_size).filter(|it| *it > 0) else {
            return Ok(false);
        };
        let catching_up = match excess > limits.overdraft {
            true => Vec::new(),
            false => self.waiting(Some(limits.tried_since))?,
        };
        let (native, native_room) = (self.native_bytes()?, limits.max_size / NATIVE_SHARE);
        if native > native_room {
            let is_draining = catching_up.iter().any(|(stream, _)| stream.native);
            let kept_bytes = native.saturating_sub(excess).max(native_room);
            return Ok(!is_draining && self.trim_native(kept_bytes)?);
        }
        let rows = self.rows_held()?;
        let estimate = (excess as f64 / size as f64 * rows as f64) as u64 + rows / 100 + 1;
        let count = RECORDS_PER_STEP.min(estimate as usize);
        if self.remove_oldest_sent(count, limits.now)? || self.sweep_shapes()? {
            return Ok(true);
        }
        let unsent = self.first_captured(self.sent_through(&catching_up)?, count)?;
        self.remove(&unsent, &[], limits.now)
    }

    /// Captured records go in the order in which they were stored, which no wrong clock disturbs.
    /// Imported ones fall in between by their times.
    fn remove_oldest_sent(&mut self, count: usize, now: Nanos) -> Result<bool> {
        let captured = self.first_captured(self.sent_through(&self.waiting(None)?)?, count)?;
        let mut places: Vec<Nanos> = captured.iter().map(|row| row.time).collect();
        for at in (1..places.len()).rev() {
            places[at - 1] = places[at - 1].min(places[at]);
        }
        let before = places.get(count - 1).copied().unwrap_or(Nanos::MAX);
        let imported = self.oldest_imported(before, count)?;
        let (mut of_captured, mut of_imported) = (0, 0);
        for _ in 0..count.min(captured.len() + imported.len()) {
            match (places.get(of_captured), imported.get(of_imported)) {
                (Some(place), Some(import)) if *place > import.time => of_imported += 1,
                (Some(_), _) => of_captured += 1,
                (None, _) => of_imported += 1,
            }
        }
        self.remove(&captured[..of_captured], &imported[..of_imported], now)
    }

    fn trim_native(&mut self, kept_bytes: u64) -> Result<bool> {
        let sql = "SELECT max(id) FROM (SELECT id, sum(size) OVER (ORDER BY id DESC) AS newer FROM native INDEXED BY native_by_signal) WHERE newer > ?";
        let Some(through) = self.one::<i64>(sql, params![kept_bytes])? else { return Ok(false) };
        Signal::ALL
            .into_iter()
            .try_for_each(|signal| self.expire(Stream { signal, native: true }, through))?;
        self.run("DELETE FROM native WHERE id <= ?", [through])?;
        Ok(true)
    }
}
