//! Makes the exporters' cursors follow the config.

use anyhow::Result;
use rusqlite::params;
use xxhash_rust::xxh3::xxh3_64;

use super::{Counter, Store, Stream, Writer};
use crate::model::record::time::{self, DAY, MINUTE, Nanos};

/// For this long, an exporter that has left the config can come back under another name, and native
/// data still waits for it.
pub(super) const REMOVED_GRACE: Nanos = 10 * MINUTE;
/// How long the user is told of a backlog that no exporter has taken over.
const REMEMBERED_FOR: Nanos = 7 * DAY;

/// What each exporter was last sent of the metrics is kept in the `series` table, in this family.
const SENT_TOTALS: &str = "sent totals";

/// One stream that the config asks for.
pub struct WantedStream {
    pub exporter: String,
    pub stream: Stream,
    pub url: String,
    pub backfills: bool,
}

impl WantedStream {
    fn address(&self) -> i64 {
        xxh3_64(self.url.as_bytes()).cast_signed()
    }
}

impl Store {
    pub fn sent_totals(&self, exporter: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT CAST(value AS BLOB) FROM series WHERE family = ? AND key = ?";
        self.one(sql, [SENT_TOTALS, exporter])
    }

    /// The exporters that have lately left the config, each with the records that it had not sent.
    pub fn backlogs_left_behind(&self) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT exporter, max(left_behind) FROM cursors
                   WHERE removed > ? AND left_behind > 0 GROUP BY exporter";
        self.all(sql, [time::now() - REMEMBERED_FOR], |row| Ok(row.try_into()?))
    }
}

impl Writer {
    pub fn set_sent_totals(&self, exporter: &str, totals: &[u8]) -> Result<()> {
        self.set_series(SENT_TOTALS, exporter, Some(totals))
    }

    /// A new cursor starts after the record `now`, unless it backfills.
    pub fn set_streams(&mut self, wanted: &[WantedStream], now: i64) -> Result<()> {
        for (exporter, stream) in self.streams()? {
            let account = self.account(&exporter, stream)?.unwrap_or_default();
            let left_behind =
                if Stream::OF_RECORDS.contains(&stream) { account.pending } else { 0 };
            let sql =
                "UPDATE cursors SET removed = ?, left_behind = ? WHERE exporter = ? AND stream = ?";
            self.run(sql, params![time::now(), left_behind, exporter, stream.name()])?;
        }
        for stream in wanted {
            if let Some(old_name) = self.former_name(stream, wanted)? {
                self.rename(&old_name, stream)?;
            }
            self.open_cursor(stream, now)?;
        }
        Ok(())
    }

    /// The exporter that sent this stream to the same address until now. One that is asked to
    /// backfill takes over only from one that has had every record too.
    fn former_name(&self, new: &WantedStream, wanted: &[WantedStream]) -> Result<Option<String>> {
        if self.position(&new.exporter, new.stream)?.is_some() {
            return Ok(None);
        }
        let must_have_all = new.backfills && Stream::OF_RECORDS.contains(&new.stream);
        let latest_start =
            if must_have_all { self.counter(Counter::RemovedThroughId)? } else { i64::MAX };
        let sql = "SELECT exporter FROM cursors
                   WHERE stream = ? AND address = ? AND removed > ? AND start <= ? ORDER BY position";
        let left_since = time::now() - REMOVED_GRACE;
        let row = params![new.stream.name(), new.address(), left_since, latest_start];
        let names: Vec<String> = self.all(sql, row, |row| Ok(row.get(0)?))?;
        let is_wanted =
            |name: &String| wanted.iter().any(|it| it.exporter == *name && it.stream == new.stream);
        Ok(names.into_iter().find(|name| !is_wanted(name)))
    }

    fn rename(&self, old_name: &str, new: &WantedStream) -> Result<()> {
        for table in ["cursors", "refusals"] {
            let sql = format!("UPDATE {table} SET exporter = ? WHERE exporter = ? AND stream = ?");
            self.run(&sql, [&new.exporter, old_name, &new.stream.name()])?;
        }
        if new.stream == Stream::TOTALS {
            let sql = "UPDATE OR REPLACE series SET key = ? WHERE family = ? AND key = ?";
            self.run(sql, [&new.exporter, SENT_TOTALS, old_name])?;
        }
        Ok(())
    }

    fn open_cursor(&self, wanted: &WantedStream, now: i64) -> Result<()> {
        let WantedStream { exporter, stream, backfills, .. } = wanted;
        let oldest = self.counter(Counter::RemovedThroughId)?;
        let (start, before) = if stream.native {
            (self.end_of(*stream)?, 0)
        } else {
            let start = if *backfills { oldest } else { now.max(oldest) };
            (start, self.counter(Counter::Records)? - self.items_after(*stream, start)?)
        };
        let sql = "INSERT INTO cursors (exporter, stream, start, position, filtered, address) VALUES (?1, ?2, ?3, ?3, ?4, ?5)
                   ON CONFLICT DO UPDATE SET removed = NULL, left_behind = 0, address = ?5";
        self.run(sql, params![exporter, stream.name(), start, before, wanted.address()]).map(drop)
    }
}
