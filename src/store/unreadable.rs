//! Skips and counts the rows that cannot be read, after damage or a fault in an earlier version.
//!
//! Such a row never fails a query. The query skips it, and the connection remembers which row it
//! was. Only the writer can put that on record, and it does so once for each row, however many
//! readers meet it.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Store, Writer};

/// The rows are kept in the `series` table, in families whose names start with this.
const FAMILY_PREFIX: &str = "unreadable ";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
pub enum RowKind {
    #[strum(to_string = "records")]
    Record,
    #[strum(to_string = "sessions")]
    Session,
    #[strum(to_string = "session_states")]
    SessionState,
    #[strum(to_string = "metric_totals")]
    MetricTotal,
    #[strum(to_string = "native_batches")]
    NativeBatch,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnreadableRow {
    kind: RowKind,
    key: String,
}

impl Store {
    /// Gives what was read from a row, or remembers the row if reading it failed.
    pub fn unless_unreadable<T, E>(
        &self,
        kind: RowKind,
        key: impl ToString,
        read: Result<T, E>,
    ) -> Option<T> {
        if read.is_err() {
            self.skipped.borrow_mut().insert(UnreadableRow { kind, key: key.to_string() });
        }
        read.ok()
    }

    /// The rows that this connection has skipped since the last call.
    pub fn take_skipped(&self) -> Vec<UnreadableRow> {
        self.skipped.take().into_iter().collect()
    }

    /// How many rows of each kind are on record as unreadable.
    pub fn unreadable_counts(&self) -> Result<BTreeMap<String, i64>> {
        let sql = "SELECT substr(family, length(?1) + 1), count(*) FROM series
                   WHERE family GLOB ?1 || '*' GROUP BY family";
        let counts = self.all(sql, [FAMILY_PREFIX], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(counts.into_iter().collect())
    }
}

impl Writer {
    pub fn count_unreadable(&self, rows: &[UnreadableRow]) -> Result<()> {
        for row in rows {
            let family = format!("{FAMILY_PREFIX}{}", row.kind);
            self.run("INSERT OR IGNORE INTO series VALUES (?, ?, x'')", [&family, &row.key])?;
        }
        Ok(())
    }
}
