//! Brings an older store to the present format, so that no other code has to know the older ones.
//!
//! Migrations are only ever added. A store's `user_version` is the number that it has had.

mod infinite_costs;
mod narrow_rows;
mod page_size;
mod secret_labels;
mod session_states;
mod spool_note;

use anyhow::Result;
use rusqlite::Connection;

use super::Store;

pub(super) use page_size::adopt_page_size;

/// A conversion that SQL alone cannot do.
///
/// It must leave a row that it cannot read as it is, since no single row may stop the store. It
/// must also leave a converted row alone, since a salvage may have to guess a store's format.
type Step = fn(&Connection) -> Result<()>;

struct Migration {
    /// Only this may change the tables.
    sql: &'static str,
    /// These follow the SQL, in order.
    steps: &'static [Step],
}

const MIGRATIONS: &[Migration] = &[
    Migration { sql: include_str!("1.sql"), steps: &[] },
    Migration { sql: include_str!("2.sql"), steps: &[] },
    Migration { sql: include_str!("3.sql"), steps: &[] },
    Migration { sql: include_str!("4.sql"), steps: &[] },
    Migration { sql: include_str!("5.sql"), steps: &[] },
    Migration {
        sql: include_str!("6.sql"),
        steps: &[
            infinite_costs::remove,
            narrow_rows::fill,
            secret_labels::remove,
            session_states::convert,
            spool_note::convert,
        ],
    },
    Migration { sql: include_str!("7.sql"), steps: &[] },
    Migration { sql: include_str!("8.sql"), steps: &[] },
];

/// The format that this version reads and writes.
pub(super) const FORMAT: usize = MIGRATIONS.len();

#[derive(Debug)]
pub struct TooNew(usize);

impl std::fmt::Display for TooNew {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let found = self.0;
        write!(
            f,
            "the store has format {found}, from a newer hooktel; this one reads up to {FORMAT} and leaves it untouched. Upgrade hooktel"
        )
    }
}

impl std::error::Error for TooNew {}

#[derive(Debug)]
pub struct Unmigrated(pub(super) usize);

impl std::fmt::Display for Unmigrated {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the store has format {}, and has yet to be migrated to {FORMAT}", self.0)
    }
}

impl std::error::Error for Unmigrated {}

/// The SQL that makes the tables of a format.
pub(super) fn tables_of(format: usize) -> Result<String, TooNew> {
    let migrations = MIGRATIONS.get(..format).ok_or(TooNew(format))?;
    Ok(migrations.iter().map(|migration| migration.sql).collect())
}

impl Store {
    /// It is 0 for a store that has no tables yet.
    pub(super) fn version(&self) -> Result<usize> {
        let version: usize = self.one("PRAGMA user_version", [])?.unwrap_or(0);
        if version > FORMAT { Err(TooNew(version).into()) } else { Ok(version) }
    }

    /// One transaction holds all the migrations, so that nobody sees a store that is half made.
    pub(super) fn migrate(&self) -> Result<()> {
        let pending = &MIGRATIONS[self.version()?..];
        if pending.is_empty() {
            return Ok(());
        }
        let transaction = self.connection.unchecked_transaction()?;
        for migration in pending {
            transaction.execute_batch(migration.sql)?;
            migration.steps.iter().try_for_each(|step| step(&transaction))?;
        }
        transaction.pragma_update(None, "user_version", FORMAT)?;
        Ok(transaction.commit()?)
    }
}
