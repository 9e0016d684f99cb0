//! Appending to the store.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::{OpenFlags, params};

use super::counters::Counter;
use super::{Kind, PAGE_SIZE, Store, WorkingSpace, set_aside, side_file};
use crate::platform;
use crate::record::time::{self, MINUTE, Nanos};
use crate::record::{Field, Record};

/// Loki refuses an entry that is an hour behind its stream's newest, or ten minutes ahead of its clock.
const MAX_SKEW: Nanos = 5 * MINUTE;

#[derive(Clone, Copy, PartialEq)]
pub enum Appended {
    New,
    /// A record with this `event_id` is already there.
    Duplicate,
}

/// What a transaction's records add to their session's row.
#[derive(Default)]
pub(super) struct SessionNews {
    pub project: Option<String>,
    pub times: Option<(Nanos, Nanos)>,
    pub last_id: i64,
    pub captured: bool,
    pub verified: Option<bool>,
}

/// Batches a transaction's bookkeeping. After a failed transaction, drop it and open another.
pub struct Writer {
    store: Store,
    last_id: i64,
    newest_stamp: Nanos,
    /// Retention has freed space that the file has yet to give back.
    pub owes_checkpoint: bool,
    /// What the log was last fitted to.
    pub(super) space: Option<WorkingSpace>,
    counts: HashMap<Counter, i64>,
    /// The shapes and sessions that this transaction has met, each shape with its id and its latest record.
    shapes: HashMap<String, (i64, i64)>,
    pub(super) session_keys: HashMap<(String, String), i64>,
    pub(super) session_news: HashMap<i64, SessionNews>,
}

impl std::ops::Deref for Writer {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Writer {
    pub fn open(path: &Path) -> Result<Writer> {
        set_aside::finish_interrupted_moves(path).context("cannot set a corrupt store aside")?;
        if path.exists() {
            // Even closing a writable connection can change the file, and a newer store must stay untouched.
            Store::connect_read_only(path)?.version()?;
        } else {
            // The log of a store that was deleted is of no use, and beside an empty file it means
            // damage.
            let _ = std::fs::remove_file(side_file(path, "-wal"));
            // SQLite gives its side files to whoever owns this one.
            platform::create_private_file(path)
                .with_context(|| format!("cannot create {}", path.display()))?;
        }
        let store = Store::connect(
            path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        )?;
        // FULL, because a spool file is deleted and a sender is answered on the strength of a commit.
        store.connection.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_SIZE}; PRAGMA auto_vacuum = INCREMENTAL;
             PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA cache_size = -4096; PRAGMA temp_store = MEMORY"
        ))?;
        // A log that an earlier failure left may be what fills the disk.
        let _ = store.checkpoint();
        store.migrate().context("cannot migrate the store")?;
        store.run(
            "INSERT OR IGNORE INTO counters VALUES (?, ?)",
            params![Counter::Created.to_string(), time::now()],
        )?;
        Ok(Writer {
            last_id: store.last_id()?,
            newest_stamp: store.counter(Counter::NewestStamp)?,
            store,
            owes_checkpoint: false,
            space: None,
            counts: HashMap::new(),
            shapes: HashMap::new(),
            session_keys: HashMap::new(),
            session_news: HashMap::new(),
        })
    }

    pub fn begin(&mut self) -> Result<()> {
        self.run("BEGIN IMMEDIATE", []).map(drop)
    }

    pub fn commit(&mut self) -> Result<()> {
        self.write_session_news()?;
        self.count_unreadable(&self.take_skipped())?;
        if !self.shapes.is_empty() {
            self.set_counter(Counter::LastId, self.last_id)?;
            self.set_counter(Counter::NewestStamp, self.newest_stamp)?;
        }
        for (shape, last_id) in std::mem::take(&mut self.shapes).into_values() {
            self.store.run(
                "UPDATE shapes SET last_id = max(last_id, ?) WHERE id = ?",
                [last_id, shape],
            )?;
        }
        for (counter, amount) in self.counts.drain() {
            self.store.run(
                "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2",
                params![counter.to_string(), amount],
            )?;
        }
        self.run("COMMIT", []).map(drop)
    }

    /// Whether what is deleted or replaced is also filled with zeros, which costs more writes.
    pub fn overwrite_deleted_bytes(&self, wanted: bool) -> Result<()> {
        Ok(self.connection.pragma_update(None, "secure_delete", wanted)?)
    }

    pub fn newest_id(&self) -> i64 {
        self.last_id
    }

    pub fn count(&mut self, counter: Counter, amount: i64) {
        if amount != 0 {
            *self.counts.entry(counter).or_default() += amount;
        }
    }

    pub fn set_counter(&self, counter: Counter, value: i64) -> Result<()> {
        let sql = "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2";
        self.run(sql, params![counter.to_string(), value]).map(drop)
    }

    pub fn set_note(&self, name: &str, value: &[u8]) -> Result<()> {
        self.run("INSERT OR REPLACE INTO notes VALUES (?, ?)", params![name, value]).map(drop)
    }

    /// Saves a series, or with `None` forgets it.
    pub fn set_series(&self, family: &str, key: &str, value: Option<&[u8]>) -> Result<()> {
        match value {
            Some(value) => self
                .run("INSERT OR REPLACE INTO series VALUES (?, ?, ?)", params![family, key, value])
                .map(drop),
            None => {
                self.run("DELETE FROM series WHERE family = ? AND key = ?", [family, key]).map(drop)
            }
        }
    }

    /// Freezes a record. Its OTLP timestamp is fixed here, so that every retry sends the same bytes.
    pub fn append(&mut self, record: &mut Record) -> Result<Appended> {
        let event_id = record.event_id().context("a record has no event_id")?;
        let (now, imported, kind) = (time::now(), record.has(Field::Imported), Kind::of(record));
        // An imported record is never exported; its stamp only starts its retention.
        let stamp = if imported || record.time > now + MAX_SKEW {
            now
        } else {
            record.time.max(self.newest_stamp.min(now) - MAX_SKEW)
        };
        if stamp != record.time && !imported {
            record.set(Field::EventTime, time::to_rfc3339(record.time));
        }
        let session = self.session_key_of(record)?;
        let id = self.last_id + 1;
        let sql = "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?, ?)";
        if self.run(
            sql,
            params![id, event_id.0, record.time, stamp, kind as i64, session, record.body()],
        )? == 0
        {
            return Ok(Appended::Duplicate);
        }
        self.last_id = id;
        if !imported {
            self.newest_stamp = self.newest_stamp.min(now + MAX_SKEW).max(stamp);
        }
        self.add_to_timeline(record, id, session)?;
        self.count(Counter::Records, i64::from(kind != Kind::Canary));
        if let Some(session) = session {
            let news = self.session_news.entry(session).or_default();
            news.last_id = id;
            if kind == Kind::Verdict {
                news.verified = Some(record.str(Field::Verdict) == "healthy");
            } else if kind != Kind::Finding {
                news.times =
                    Some(news.times.map_or((record.time, record.time), |(first, last)| {
                        (first.min(record.time), last.max(record.time))
                    }));
                news.project =
                    news.project.take().or_else(|| record.text(Field::Project).map(str::to_owned));
                news.captured |= !imported;
                news.verified = (record.event_type() == crate::record::event_type::PROMPT)
                    .then_some(false)
                    .or(news.verified);
            }
        }
        Ok(Appended::New)
    }

    pub(super) fn session_key_of(&mut self, record: &Record) -> Result<Option<i64>> {
        let session_id = record.text(Field::SessionId);
        session_id.map(|id| self.session_key(id, record.str(Field::AgentTool))).transpose()
    }

    pub(super) fn add_to_timeline(
        &mut self,
        record: &Record,
        id: i64,
        session: Option<i64>,
    ) -> Result<()> {
        let shape = self.shape_of(record, id)?;
        let [input, output, cache_read, cache_write] = Field::TOKENS.map(|field| record.int(field));
        let (duration, cost) = (record.int(Field::DurationMs), record.float(Field::CostUsd));
        let kind = Kind::of(record) as i64;
        let row = params![
            record.time,
            id,
            kind,
            shape,
            session,
            duration,
            input,
            output,
            cache_read,
            cache_write,
            cost
        ];
        self.run("INSERT INTO timeline VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    fn shape_of(&mut self, record: &Record, record_id: i64) -> Result<i64> {
        let body = record.body_of(Field::is_dimension);
        if let Some((shape, last_id)) = self.shapes.get_mut(&body) {
            *last_id = record_id.max(*last_id);
            return Ok(*shape);
        }
        let shape = match self.one("SELECT id FROM shapes WHERE body = ?", [&body])? {
            Some(shape) => shape,
            None => self
                .one("INSERT INTO shapes (body, last_id) VALUES (?, 0) RETURNING id", [&body])?
                .context("no id for a new shape")?,
        };
        self.shapes.insert(body, (shape, record_id));
        Ok(shape)
    }
}
