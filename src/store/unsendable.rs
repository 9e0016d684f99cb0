//! Keeps the runs of ids that no exporter waits for, because their records were imported or lost.
//!
//! Only these ids can be missing among those that a cursor has yet to pass. The accounts can
//! therefore count records by their ids, without reading them.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::{Store, Writer};

impl Store {
    /// How many of the ids in `after + 1..=through` are unsendable.
    pub fn unsendable_between(&self, after: i64, through: i64) -> Result<i64> {
        if after >= through {
            return Ok(0);
        }
        let sql = "SELECT sum(min(last_id, ?2) - max(first_id - 1, ?1)) FROM unsendable
                   WHERE last_id > ?1 AND first_id <= ?2";
        Ok(self.one(sql, [after, through])?.unwrap_or(0))
    }

    /// The first unbroken stretch of captured records' ids in `after + 1..=through`.
    pub(super) fn next_captured_ids(
        &self,
        mut after: i64,
        through: i64,
    ) -> Result<Option<RangeInclusive<i64>>> {
        let sql = "SELECT first_id, last_id FROM unsendable WHERE last_id > ? LIMIT 1";
        while after < through {
            match self.all(sql, [after], |row| Ok(row.try_into()?))?.pop() {
                Some::<(i64, i64)>((first, last)) if first <= after + 1 => after = last,
                Some((first, _)) => return Ok(Some(after + 1..=through.min(first - 1))),
                None => return Ok(Some(after + 1..=through)),
            }
        }
        Ok(None)
    }
}

impl Writer {
    /// `ids` rise, and are in no run yet.
    pub(super) fn note_unsendable(&self, ids: &[i64]) -> Result<()> {
        for run in ids.chunk_by(|id, next| id + 1 == *next) {
            self.note_unsendable_run(run[0]..=run[run.len() - 1])?;
        }
        Ok(())
    }

    pub(super) fn note_unsendable_run(&self, ids: RangeInclusive<i64>) -> Result<()> {
        let (first, last) = ids.into_inner();
        let sql = "UPDATE unsendable SET last_id = ? WHERE last_id = ?";
        if self.run(sql, [last, first - 1])? == 0 {
            self.run("INSERT INTO unsendable VALUES (?, ?)", [last, first])?;
        }
        Ok(())
    }

    /// A run is needed while it has records, and until every cursor has passed it.
    pub(super) fn drop_spent_runs(&self, through: i64) -> Result<()> {
        let sql = "DELETE FROM unsendable WHERE last_id <= ?
                   AND NOT EXISTS (SELECT 1 FROM records WHERE id BETWEEN first_id AND last_id)
                   AND NOT EXISTS (SELECT 1 FROM cursors WHERE stream = 'metrics' AND position < last_id)";
        self.run(sql, [through]).map(drop)
    }
}
