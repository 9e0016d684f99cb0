//! Appends records to the store. Their ids rise without a gap, and an event id is stored only once.

use std::path::Path;

use anyhow::{Context, Result};
use foldhash::{HashMap, HashMapExt};
use rusqlite::{OpenFlags, params};

use super::counters::Counter;
use super::encoded::{Encoded, NarrowRow, shape_of};
use super::{
    Change, Kind, Links, PAGE_SIZE, Store, WorkingSpace, event_ids, migrations, salvage, sharing,
    side_file,
};
use crate::model::record::time::{self, MINUTE, Nanos};
use crate::model::record::{EventId, Field, Record, event_type};
use crate::system::platform;

/// Loki refuses an entry that is an hour behind its stream's newest, or ten minutes ahead of its
/// clock.
const MAX_SKEW: Nanos = 5 * MINUTE;

#[derive(Clone, Copy, PartialEq)]
pub enum Appended {
    New,
    /// The store has, or has forgotten, this record.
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

impl SessionNews {
    fn add(&mut self, record: &Record, id: i64) {
        self.last_id = id;
        match record.event_type() {
            event_type::FINDING | event_type::CODE_FATE => return,
            event_type::VERDICT => {
                self.verified = Some(record.str(Field::Verdict) == "healthy");
                return;
            }
            event_type::PROMPT => self.verified = Some(false),
            _ => {}
        }
        let (first, last) = self.times.unwrap_or((record.time, record.time));
        self.times = Some((first.min(record.time), last.max(record.time)));
        if self.project.is_none() {
            self.project = record.text(Field::Project).map(str::to_owned);
        }
        self.captured |= !record.has(Field::Imported);
    }
}

/// Batches a transaction's bookkeeping. After a failed transaction, drop it and open another.
pub struct Writer {
    store: Store,
    last_id: i64,
    newest_stamp: Nanos,
    /// Retention has freed space that the file has yet to give back.
    pub owes_checkpoint: bool,
    /// Retention has removed imported records, whose shapes may be of no more use.
    pub(super) owes_sweep: bool,
    /// What the log was last fitted to.
    pub(super) space: Option<WorkingSpace>,
    pub(super) id_batch: Option<event_ids::Batch>,
    counts: HashMap<Counter, i64>,
    imported_ids: Vec<i64>,
    /// The shapes and sessions that this transaction has met, each shape with its id and its latest
    /// record.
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

impl Store {
    pub fn spool_progress(&self) -> Result<String> {
        let sql = "SELECT CAST(value AS BLOB) FROM counters WHERE name = ?";
        let bytes: Option<Vec<u8>> = self.one(sql, [Counter::SpoolProgress.to_string()])?;
        Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
    }
}

impl Writer {
    pub fn open(path: &Path) -> Result<Writer> {
        salvage::finish(path)?;
        if path.exists() {
            // Even closing a writable connection can change the file, and a newer store must stay
            // untouched.
            Store::connect_read_only(path)?.version()?;
        } else {
            // These are of no use once their store is deleted, and beside an empty file they mean
            // damage.
            for suffix in ["-wal", salvage::SPARE] {
                let _ = std::fs::remove_file(side_file(path, suffix));
            }
            // SQLite gives its side files to whoever owns this one.
            platform::create_private_file(path)
                .with_context(|| format!("cannot create {}", path.display()))?;
        }
        let store = Store::connect(
            path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        )?;
        let journal_mode = sharing::journal_mode(path)?;
        // On macOS a plain `fsync` leaves the data in the drive's cache.
        store.connection.pragma_update(None, "fullfsync", true)?;
        store.connection.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_SIZE}; PRAGMA auto_vacuum = INCREMENTAL;
             PRAGMA journal_mode = {journal_mode}; PRAGMA synchronous = FULL; PRAGMA cache_size = -4096"
        ))?;
        // A log that an earlier failure left may be what fills the disk.
        let _ = store.checkpoint();
        store.migrate().context("cannot migrate the store")?;
        // Larger pages only cost more writes, so this may fail until the next start.
        let _ = migrations::adopt_page_size(&store, path);
        store.connection.execute_batch(&format!(
            "PRAGMA journal_mode = {journal_mode}; PRAGMA temp_store = MEMORY"
        ))?;
        Writer::on(store)
    }

    /// The store must have the present format.
    pub(super) fn on(store: Store) -> Result<Writer> {
        store.run(
            "INSERT OR IGNORE INTO counters VALUES (?, ?)",
            params![Counter::Created.to_string(), time::now()],
        )?;
        let writer = Writer {
            id_batch: None,
            last_id: store.last_id()?,
            newest_stamp: store.counter(Counter::NewestStamp)?,
            store,
            owes_checkpoint: false,
            owes_sweep: false,
            imported_ids: Vec::new(),
            space: None,
            counts: HashMap::new(),
            shapes: HashMap::new(),
            session_keys: HashMap::new(),
            session_news: HashMap::new(),
        };
        writer.load_recent_ids()?;
        Ok(writer)
    }

    /// Its commit is synced, because spool files are deleted and senders answered on its strength.
    pub fn begin(&mut self) -> Result<()> {
        self.run("BEGIN IMMEDIATE", []).map(drop)
    }

    /// Commits without waiting for the disk, which also spares that a second write of the log's
    /// last block. A kill cannot undo it, and a power cut only until the next commit.
    pub fn apply_unsynced(&mut self, change: Change) -> Result<()> {
        self.connection.pragma_update(None, "synchronous", "NORMAL")?;
        self.begin()?;
        self.apply(change)?;
        self.commit()?;
        Ok(self.connection.pragma_update(None, "synchronous", "FULL")?)
    }

    pub fn commit(&mut self) -> Result<()> {
        self.write_session_news()?;
        self.note_unsendable(&self.imported_ids)?;
        self.imported_ids.clear();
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
        self.run(
            "INSERT INTO notes VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2",
            params![name, value],
        )
        .map(drop)
    }

    /// It is kept among the counters, whose page every commit rewrites anyway.
    pub fn set_spool_progress(&self, progress: &str) -> Result<()> {
        let sql = "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2";
        self.run(sql, params![Counter::SpoolProgress.to_string(), progress.as_bytes()]).map(drop)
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

    /// Freezes a record. Its OTLP timestamp is fixed here, so that every retry sends the same
    /// bytes.
    pub fn append(&mut self, record: &mut Record) -> Result<Appended> {
        let event_id = record.event_id().context("a record has no event_id")?;
        let edit_hashes = record.take_text(Field::EditHashes);
        if self.has_record(event_id)? && !self.make_way_for(record)? {
            return Ok(Appended::Duplicate);
        }
        let stamp = self.give_stamp(record);
        let (body, shape) = (record.body(), shape_of(record));
        self.insert(event_id, stamp, record, [&body, &shape], &NarrowRow::of(record))?;
        edit_hashes.map_or(Ok(()), |hashes| self.set_edits(event_id, &hashes))?;
        Ok(Appended::New)
    }

    pub(super) fn append_encoded(&mut self, encoded: &Encoded, shape: &str) -> Result<Appended> {
        let Encoded { outline, body, row, .. } = encoded;
        let event_id = outline.event_id().context("a record has no event_id")?;
        if self.has_record(event_id)? {
            return Ok(Appended::Duplicate);
        }
        // An imported record is never exported, so its stamp only starts its retention.
        self.insert(event_id, time::now(), outline, [body.get(), shape], row)
    }

    fn insert(
        &mut self,
        event_id: EventId,
        stamp: Nanos,
        outline: &Record,
        [body, shape]: [&str; 2],
        row: &NarrowRow,
    ) -> Result<Appended> {
        let session = self.session_key_of(outline)?;
        let id = self.last_id + 1;
        let values = params![id, event_id.0, row.time, stamp, row.kind, session, body];
        self.run("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
        self.last_id = id;
        self.note_event_id(event_id, id);
        self.imported_ids.extend(outline.has(Field::Imported).then_some(id));
        self.add_narrow_row(shape, row, id, session)?;
        self.count(Counter::Records, i64::from(row.kind != Kind::Canary as i64));
        self.add_to_session(outline, id, session);
        Ok(Appended::New)
    }

    pub(super) fn add_to_session(&mut self, record: &Record, id: i64, session: Option<i64>) {
        if let Some(session) = session {
            self.session_news.entry(session).or_default().add(record, id);
        }
    }

    /// A record whose stamp is not its own time keeps that time in a field.
    fn give_stamp(&mut self, record: &mut Record) -> Nanos {
        let now = time::now();
        let earliest = self.newest_stamp.min(now) - MAX_SKEW;
        let stamp = if record.time > now + MAX_SKEW { now } else { record.time.max(earliest) };
        if stamp != record.time {
            record.set(Field::EventTime, time::to_rfc3339(record.time));
        }
        self.newest_stamp = self.newest_stamp.min(now + MAX_SKEW).max(stamp);
        stamp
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
        self.add_narrow_row(&shape_of(record), &NarrowRow::of(record), id, session)
    }

    fn add_narrow_row(
        &mut self,
        shape: &str,
        row: &NarrowRow,
        id: i64,
        session: Option<i64>,
    ) -> Result<()> {
        let shape = self.shape_id(shape, id)?;
        let [input, output, cache_read, cache_write] = row.tokens;
        let links = row.links.map(Links::to_bytes);
        let row = params![
            row.time,
            id,
            row.kind,
            shape,
            session,
            row.duration_ms,
            input,
            output,
            cache_read,
            cache_write,
            row.cost_usd,
            row.wait_ms,
            links,
            row.cache_write_1h,
            row.searches
        ];
        self.run("INSERT INTO timeline VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            .map(drop)
    }

    fn shape_id(&mut self, body: &str, record_id: i64) -> Result<i64> {
        if let Some((shape, last_id)) = self.shapes.get_mut(body) {
            *last_id = record_id.max(*last_id);
            return Ok(*shape);
        }
        let shape = match self.one("SELECT id FROM shapes WHERE body = ?", [body])? {
            Some(shape) => shape,
            None => self
                .one("INSERT INTO shapes (body, last_id) VALUES (?, 0) RETURNING id", [body])?
                .context("no id for a new shape")?,
        };
        self.shapes.insert(body.to_owned(), (shape, record_id));
        Ok(shape)
    }
}
