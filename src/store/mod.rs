//! Keeps the one source of truth, which is SQLite with one [`Writer`] and any number of
//! readers.
//!
//! Records have rising ids, and no two have the same event id. A record that can be exported never
//! changes, unless the user has it forgotten. A row that cannot be read is skipped and counted, and
//! fails no query.

mod checks;
pub mod control;
mod counters;
mod coverage;
mod cursors;
mod edits;
mod encoded;
mod event_ids;
mod forgetting;
mod forgotten;
mod handle;
mod import_ledger;
mod links;
mod migrations;
mod outbox;
mod placements;
mod records;
mod removal;
mod repricing;
mod retention;
mod revision;
pub mod salvage;
mod selection;
mod session_ids;
mod session_states;
mod sessions;
pub mod set_aside;
pub mod sharing;
mod space;
mod timeline;
mod unplaced;
mod unread;
mod unreadable;
mod unsendable;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{
    Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Row, ffi, types::FromSql,
};

pub use checks::SavedCheck;
pub use counters::{Counter, CounterGroup, NativeCount};
pub use cursors::WantedStream;
pub use forgotten::Forgotten;
pub use handle::{Change, Handle};
pub use import_ledger::{LedgerChange, SessionHash, Standing};
pub use links::Links;
pub use migrations::{TooNew, Unmigrated};
pub use outbox::{Account, Acknowledgement, Hold, Refusal, Reply, Stream};
pub use placements::{Placement, RuleId};
pub use records::{Order, Page, Stored};
pub use retention::{Limits, Risk};
pub use revision::Revision;
pub use selection::{Extent, Selection, Subject};
pub use session_states::{STATE_VERSION, SessionState, Snapshot};
pub use sessions::{SessionName, SessionRow};
pub use space::{Reserve, WorkingSpace};
pub use timeline::{Entry, FieldsKey, Measures};
pub use unplaced::Unplaced;
pub use unread::UnreadPlace;
pub use unreadable::{RowKind, UnreadableRow};
pub use writer::{Appended, Writer};

use crate::model::record::time::Nanos;
use crate::model::record::{Record, event_type};
use crate::system::config::Prices;

/// A commit rewrites each page that it touches, and most records take under a third of this.
const PAGE_SIZE: u64 = 2048;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const SHARED_BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// A coarse class of record, for queries that need only some. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Other = 0,
    Call = 1,
    Request = 2,
    Turn = 3,
    /// A prompt, a skill's activation or a subagent's end.
    Milestone = 4,
    Canary = 5,
    Verdict = 6,
    Finding = 7,
    Mark = 8,
    /// What is left of an imported record that should not have existed.
    Withdrawn = 9,
    PlanLimit = 10,
    Title = 11,
    /// What is left of a record that `forget` has deleted.
    Forgotten = 12,
    CodeFate = 13,
}

impl Kind {
    pub fn of(record: &Record) -> Kind {
        match record.event_type() {
            _ if record.closes_call() => Kind::Call,
            event_type::MODEL_REQUEST => Kind::Request,
            event_type::TURN_SUMMARY => Kind::Turn,
            event_type::PROMPT | event_type::SKILL_ACTIVATED | event_type::SUBAGENT_STOP => {
                Kind::Milestone
            }
            event_type::CANARY => Kind::Canary,
            event_type::VERDICT => Kind::Verdict,
            event_type::FINDING => Kind::Finding,
            event_type::CODE_FATE => Kind::CodeFate,
            event_type::MARK | event_type::MARK_DELETED => Kind::Mark,
            event_type::PLAN_LIMIT => Kind::PlanLimit,
            event_type::SESSION_TITLED => Kind::Title,
            _ => Kind::Other,
        }
    }

    /// Whether hooktel says it of a session, so that it is none of that session's own events.
    pub fn is_judgement(self) -> bool {
        matches!(self, Kind::Verdict | Kind::Finding | Kind::CodeFate)
    }

    /// A bit for each of `kinds`; none means all.
    fn mask(kinds: &[Kind]) -> i64 {
        if kinds.is_empty() {
            !(1 << Kind::Withdrawn as i64 | 1 << Kind::Forgotten as i64)
        } else {
            kinds.iter().map(|kind| 1 << *kind as i64).sum()
        }
    }
}

pub fn is_corrupt(error: &anyhow::Error) -> bool {
    let code = error
        .chain()
        .find_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code());
    matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

fn corrupt(cause: String) -> anyhow::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(cause)).into()
}

/// A file that is named after the store, as SQLite's own side files are.
fn side_file(store: &Path, suffix: &str) -> PathBuf {
    let mut name = store.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub struct Store {
    connection: Connection,
    recent_ids: RefCell<event_ids::RecentIds>,
    skipped: RefCell<BTreeSet<UnreadableRow>>,
    asked_from: Cell<Option<Nanos>>,
    /// The prices that reports and selections apply to stored requests.
    pub prices: Option<Arc<Prices>>,
}

impl Store {
    /// Opens a store for reading. One that does not exist yet reads as empty, and one of an older
    /// format is [`Unmigrated`].
    pub fn open(path: &Path) -> Result<Store> {
        sharing::refuse_log_of_another_host(path)?;
        if path.exists() {
            let store = Store::connect_read_only(path)?;
            match store.version().with_context(|| format!("cannot read {}", path.display()))? {
                0 => {}
                migrations::FORMAT => return Ok(store),
                older => return Err(Unmigrated(older).into()),
            }
        }
        let empty = Store::on(Connection::open_in_memory()?);
        empty.migrate()?;
        Ok(empty)
    }

    /// A process that is killed before a store is in WAL mode leaves a rollback journal. SQLite
    /// then refuses every read until a connection that may write has played that journal back.
    fn connect_read_only(path: &Path) -> Result<Store> {
        if side_file(path, "-journal").exists() {
            let writable = Store::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            writable.version().with_context(|| format!("cannot recover {}", path.display()))?;
        }
        Store::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Store> {
        let length =
            |suffix| std::fs::metadata(side_file(path, suffix)).ok().map(|file| file.len());
        // SQLite would delete the log and begin anew, without a word.
        let was_used = length("-wal") > Some(0) || length(salvage::SPARE).is_some();
        if was_used && length("") == Some(0) {
            return Err(corrupt(format!("{} has been emptied", path.display())));
        }
        let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX);
        let connection = connection.with_context(|| format!("cannot open {}", path.display()))?;
        // Without a write-ahead log, a commit waits for every reader.
        let patience = if sharing::is_shared(path) { SHARED_BUSY_TIMEOUT } else { BUSY_TIMEOUT };
        connection.busy_timeout(patience)?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Store::on(connection))
    }

    fn on(connection: Connection) -> Store {
        Store {
            connection,
            recent_ids: RefCell::default(),
            skipped: RefCell::default(),
            asked_from: Cell::default(),
            prices: None,
        }
    }

    /// Runs several reads against one moment of the store.
    pub fn snapshot<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _held = self
            .connection
            .is_autocommit()
            .then(|| self.connection.unchecked_transaction())
            .transpose()?;
        read()
    }

    fn run(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    /// The first column of the first row, unless there is none or it is NULL.
    fn one<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_row(parameters, |row| row.get::<_, Option<T>>(0))
            .optional()?
            .flatten())
    }

    fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.connection.prepare_cached(sql)?.query_and_then(parameters, read)?.collect()
    }

    pub fn note(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.one("SELECT CAST(value AS BLOB) FROM notes WHERE name = ?", [name])
    }

    /// A family's running totals, each as `read` makes it from its key and its bytes.
    pub fn series<T>(
        &self,
        family: &str,
        read: impl Fn(&str, &[u8]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let sql = "SELECT CAST(key AS BLOB), CAST(value AS BLOB) FROM series
                   WHERE family = ? ORDER BY key";
        let totals = self.all(sql, [family], |row| {
            let key = String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?);
            let total = read(&key, row.get_ref(1)?.as_bytes()?);
            Ok(self.unless_unreadable(RowKind::MetricTotal, key, total))
        })?;
        Ok(totals.into_iter().flatten().collect())
    }

    /// The bytes in use, free pages aside.
    pub fn size(&self) -> Result<u64> {
        let sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.one(sql, [])?.unwrap_or(0))
    }
}
