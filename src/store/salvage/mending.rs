//! Works out anew all that follows from the records of a salvaged store, and makes its accounts add
//! up again.

use std::ops::RangeInclusive;

use anyhow::Result;
use rusqlite::params;

use crate::model::record::{Field, Record};
use crate::store::{Counter, CounterGroup, Kind, Store, Stream, Writer};

const ROWS_AT_ONCE: usize = 2000;

pub struct Count {
    pub kept: i64,
    pub lost: i64,
}

struct Row {
    id: i64,
    /// It is what a forgotten or withdrawn record has left.
    is_empty: bool,
    record: Option<Record>,
}

impl Store {
    /// It also brings the last id in line with the records, in case the counters were lost.
    pub(super) fn index_all_event_ids(&self) -> Result<()> {
        let (last_id, indexed) = (Counter::LastId, Counter::IdsIndexedThrough);
        Ok(self.connection.execute_batch(&format!(
            "INSERT OR IGNORE INTO event_ids SELECT substr(event_id, 1, 8), id FROM records ORDER BY 1;
             INSERT OR REPLACE INTO counters SELECT column1, (SELECT coalesce(max(id), 0) FROM (
                 SELECT max(id) AS id FROM records
                 UNION ALL SELECT value FROM counters WHERE name = '{last_id}'
                 UNION ALL SELECT position FROM cursors WHERE stream NOT LIKE 'native%'))
             FROM (VALUES ('{last_id}'), ('{indexed}'))"
        ))?)
    }

    fn rows_after(&self, id: i64) -> Result<Vec<Row>> {
        let sql = "SELECT id, kind IN (?, ?), time, body FROM records WHERE id > ? LIMIT ?";
        let wanted = params![Kind::Withdrawn as i64, Kind::Forgotten as i64, id, ROWS_AT_ONCE];
        self.all(sql, wanted, |row| {
            let read = || anyhow::Ok(Record::from_body(row.get(2)?, row.get_ref(3)?.as_str()?)?);
            Ok(Row { id: row.get(0)?, is_empty: row.get(1)?, record: read().ok() })
        })
    }
}

impl Writer {
    pub(super) fn mend(&mut self) -> Result<Count> {
        self.run("DELETE FROM session_states WHERE key NOT IN (SELECT key FROM sessions)", [])?;
        // New native data must get ids that the cursors have yet to pass.
        self.run("DELETE FROM sqlite_sequence WHERE name = 'native'", [])?;
        let sql =
            "INSERT INTO sqlite_sequence SELECT 'native', coalesce(max(position), 0) FROM cursors
                   WHERE stream LIKE 'native%'";
        self.run(sql, [])?;

        let gaps = self.describe_records_anew()?;
        let lost_captured = self.write_off(&gaps)?;
        self.run("DELETE FROM unsendable", [])?;
        gaps.into_iter().try_for_each(|ids| self.note_unsendable_run(ids))?;

        let sql = "SELECT count(*) FROM records WHERE kind != ?";
        let rows: i64 = self.one(sql, [Kind::Canary as i64])?.unwrap_or(0);
        let expected = self.counter(Counter::Records)? - self.counter(Counter::RecordsExpired)?;
        let lost = lost_captured.max(expected - rows);
        self.count(Counter::RecordsLost, lost);
        self.balance_records(rows, lost)?;
        self.balance_payloads()?;
        Ok(Count { kept: rows - self.forgotten_rows()?, lost })
    }

    /// Gives the runs of ids that now have no captured record.
    fn describe_records_anew(&mut self) -> Result<Vec<RangeInclusive<i64>>> {
        let (mut gaps, mut last_captured, mut reached) = (Vec::new(), 0, 0);
        while let rows @ [.., last] = &self.rows_after(reached)?[..] {
            reached = last.id;
            for Row { id, is_empty, record } in rows {
                let is_captured = match record {
                    _ if *is_empty => self.unsendable_between(id - 1, *id)? == 0,
                    Some(record) => {
                        self.describe(record, *id)?;
                        !record.has(Field::Imported)
                    }
                    None => {
                        self.run("DELETE FROM records WHERE id = ?", [id])?;
                        false
                    }
                };
                if is_captured {
                    gaps.push(last_captured + 1..=id - 1);
                    last_captured = *id;
                }
                gaps.pop_if(|ids| ids.is_empty());
            }
        }
        gaps.extend(Some(last_captured + 1..=self.newest_id()).filter(|ids| !ids.is_empty()));
        Ok(gaps)
    }

    /// Its session has a new key if that row was lost.
    fn describe(&mut self, record: &Record, id: i64) -> Result<()> {
        let session = self.session_key_of(record)?;
        let sql = "UPDATE records SET session = ?1 WHERE id = ?2 AND session IS NOT ?1";
        self.run(sql, params![session, id])?;
        self.add_to_timeline(record, id, session)?;
        self.add_to_session(record, id, session);
        Ok(())
    }

    /// Counts the captured records that are missing from the gaps, and charges each exporter with
    /// those that it still waited for.
    fn write_off(&self, gaps: &[RangeInclusive<i64>]) -> Result<i64> {
        let missing_after = |position: i64| {
            let mut missing = 0;
            for ids in gaps.iter().filter(|ids| *ids.end() > position) {
                let (after, through) = (position.max(ids.start() - 1), *ids.end());
                let sql = "SELECT count(*) FROM records WHERE id > ? AND id <= ?";
                let imported = self.one(sql, [after, through])?.unwrap_or(0);
                missing += through - after - self.unsendable_between(after, through)?.max(imported);
            }
            anyhow::Ok(missing)
        };
        let removed_through = self.counter(Counter::RemovedThroughId)?;
        for (exporter, stream, position) in self.cursors_over_records()? {
            if stream != Stream::TOTALS.name() {
                // The accounts count the ids of a gap as filtered.
                let sql = "UPDATE cursors SET expired = expired + ?1, filtered = filtered - ?1
                           WHERE exporter = ?2 AND stream = ?3";
                let unsent = missing_after(position.max(removed_through))?;
                self.run(sql, params![unsent, exporter, stream])?;
            }
        }
        missing_after(removed_through)
    }

    fn cursors_over_records(&self) -> Result<Vec<(String, String, i64)>> {
        let sql = "SELECT exporter, stream, position FROM cursors WHERE stream NOT LIKE 'native%'";
        self.all(sql, [], |row| Ok(row.try_into()?))
    }

    /// A lost canary now counts as a record, and lost counters are known only from older copies.
    fn balance_records(&self, rows: i64, lost: i64) -> Result<()> {
        let sql = "SELECT delivered + rejected + unconfirmed + filtered + expired FROM cursors
                   WHERE exporter = ? AND stream = ?";
        let mut sums = Vec::new();
        for (exporter, stream, position) in self.cursors_over_records()? {
            let passed: i64 = self.one(sql, [&exporter, &stream])?.unwrap_or(0);
            sums.push((passed + self.count_between(position, self.newest_id())?, exporter, stream));
        }
        let least = rows + lost + self.counter(Counter::RecordsExpired)?;
        let total = sums.iter().map(|(sum, ..)| *sum).fold(least, i64::max);
        for (sum, exporter, stream) in sums {
            let sql =
                "UPDATE cursors SET filtered = filtered + ? WHERE exporter = ? AND stream = ?";
            self.run(sql, params![total - sum, exporter, stream])?;
        }
        self.set_counter(Counter::Records, total)?;
        self.set_counter(Counter::RecordsExpired, total - rows)
    }

    fn balance_payloads(&mut self) -> Result<()> {
        let sql = "UPDATE sessions SET held = 0, due = NULL, state_changes = NULL
                   WHERE key NOT IN (SELECT key FROM session_states)";
        self.run(sql, [])?;
        let dropped: i64 = self.counters(CounterGroup::PayloadsDropped)?.values().sum();
        let known = self.counter(Counter::PayloadsStored)? + self.held_payloads()? + dropped;
        let received = self.counter(Counter::PayloadsReceived)?;
        let fate = Counter::PayloadsDropped(crate::model::dropped::Dropped::InternalFault);
        self.count(fate, (received - known).max(0));
        self.set_counter(Counter::PayloadsReceived, received.max(known))
    }
}
