//! Lists the store's counters. Their names are stored, and `status` shows the grouped ones by them.

use std::collections::BTreeMap;

use anyhow::Result;
use strum::Display;

use super::Store;
use crate::model::dropped::Dropped;
use crate::model::trouble::Trouble;
use crate::system::config::Signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
#[strum(serialize_all = "snake_case")]
pub enum Counter {
    /// When the store was made.
    Created,
    /// The highest id ever given to a record, and the latest OTLP timestamp.
    LastId,
    NewestStamp,
    /// The last record that the table of event ids covers.
    IdsIndexedThrough,
    /// What has been taken from the spool. This one is text.
    SpoolProgress,
    /// The records ever stored, canaries aside.
    Records,
    /// The rows that retention has removed, the empty ones of forgotten records included.
    RecordsExpired,
    /// No captured record with this id or a lower one is left.
    RemovedThroughId,
    /// The time of the latest event that retention has removed.
    RemovedUpTo,
    RecordsForgotten,
    /// Those of the removed rows that a salvage could not read.
    RecordsLost,
    /// It is 1 while the store's files may still hold bytes of what was forgotten.
    OwesRewrite,
    #[strum(to_string = "payloads.received")]
    PayloadsReceived,
    #[strum(to_string = "payloads.stored")]
    PayloadsStored,
    #[strum(to_string = "payloads.dropped.{0}")]
    PayloadsDropped(Dropped),
    Unparsed,
    HttpPayloads,
    LateEvidence,
    /// The sessions that the capture rules have left out.
    SessionsLeftOut,
    /// Native items that were dropped, because their session is left out or was never placed.
    NativeLeftOut,
    NativeUnplaced,
    #[strum(to_string = "transcripts.{0}")]
    Transcripts(Trouble),
    #[strum(to_string = "native.{0}.{1}")]
    Native(Signal, NativeCount),
}

/// `Received` is the sum of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
#[strum(serialize_all = "snake_case")]
pub enum NativeCount {
    Received,
    Dropped,
    Queued,
    NoExporter,
}

/// The counters whose names start alike.
#[derive(Clone, Copy, Display)]
pub enum CounterGroup {
    #[strum(to_string = "payloads.dropped.")]
    PayloadsDropped,
    #[strum(to_string = "transcripts.")]
    Transcripts,
    #[strum(to_string = "native.")]
    Native,
}

impl Store {
    pub fn counter(&self, counter: Counter) -> Result<i64> {
        let sql = "SELECT CAST(value AS INTEGER) FROM counters WHERE name = ?";
        Ok(self.one(sql, [counter.to_string()])?.unwrap_or(0))
    }

    /// A group's counters, each under the rest of its name.
    pub fn counters(&self, group: CounterGroup) -> Result<BTreeMap<String, i64>> {
        let sql = "SELECT substr(name, length(?1) + 1), CAST(value AS INTEGER) FROM counters
                   WHERE substr(name, 1, length(?1)) = ?1";
        let found = self.all(sql, [group.to_string()], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(found.into_iter().collect())
    }
}
