//! Bounds a batch of logs, so that sending it a second time does little harm.
//!
//! A batch whose answer is lost is sent again, though Loki may have stored it. Loki drops a
//! repeated entry only while the first copy is in its stream's open block, which it closes at 256
//! KB. It also refuses an entry that is an hour behind the stream's newest, even one that it has.

use prost::Message;

use super::Batch;
use crate::model::record::time::{MINUTE, Nanos};

/// A quarter of Loki's block.
const MAX_BYTES: usize = 64 << 10;
/// Half of Loki's window.
const MAX_SPAN: Nanos = 30 * MINUTE;
/// What one item of structured metadata adds to a block, whatever its text.
const METADATA_ITEM_BYTES: usize = 8;

/// How much of Loki's block and window a batch may take.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowance {
    /// It may have to be sent again as it is.
    Small,
    /// Loki can be asked which entries from this time on it has. A batch of only those may exceed a
    /// block.
    LargeSince(Nanos),
    /// It never reaches Loki.
    Unlimited,
}

/// The room that some log entries take in Loki's open block, and the times that they span.
#[derive(Clone, Copy)]
pub struct Footprint {
    bytes: usize,
    /// There is none without an entry.
    period: Option<Period>,
}

#[derive(Clone, Copy)]
struct Period {
    oldest: Nanos,
    newest: Nanos,
}

impl Footprint {
    pub const EMPTY: Footprint = Footprint { bytes: 0, period: None };

    pub fn of_entry(line_bytes: usize, metadata_items: usize, time: Nanos) -> Footprint {
        let bytes = line_bytes + metadata_items * METADATA_ITEM_BYTES;
        Footprint { bytes, period: Some(Period { oldest: time, newest: time }) }
    }

    /// Spans and metrics do not go to Loki, and have none.
    pub fn of_batch(batch: &Batch) -> Footprint {
        let mut total = Footprint::EMPTY;
        let Batch::Logs(logs) = batch else { return total };
        for stream in &logs.resource_logs {
            let shared_items = stream.resource.as_ref().map_or(0, |it| it.attributes.len());
            for log in stream.scope_logs.iter().flat_map(|scope| &scope.log_records) {
                let line_bytes = log.body.as_ref().map_or(0, Message::encoded_len);
                let items = shared_items + log.attributes.len();
                let time = Nanos::try_from(log.time_unix_nano).unwrap_or(Nanos::MAX);
                total = total.plus(Footprint::of_entry(line_bytes, items, time));
            }
        }
        total
    }

    fn plus(self, other: Footprint) -> Footprint {
        let period = match (self.period, other.period) {
            (Some(one), Some(other)) => Some(Period {
                oldest: one.oldest.min(other.oldest),
                newest: one.newest.max(other.newest),
            }),
            (one, other) => one.or(other),
        };
        Footprint { bytes: self.bytes + other.bytes, period }
    }

    pub fn fits(self, allowance: Allowance) -> bool {
        let Some(Period { oldest, newest }) = self.period else { return true };
        let is_short = newest.saturating_sub(oldest) <= MAX_SPAN;
        match allowance {
            Allowance::Unlimited => true,
            Allowance::LargeSince(time) if oldest >= time => is_short,
            Allowance::LargeSince(_) | Allowance::Small => is_short && self.bytes <= MAX_BYTES,
        }
    }

    /// Adds more entries if the whole still fits one batch, and says whether it did. The first are
    /// always added, since they have to be sent somehow.
    pub fn try_add(&mut self, more: Footprint, allowance: Allowance) -> bool {
        let whole = self.plus(more);
        let is_added = self.bytes == 0 || whole.fits(allowance);
        if is_added {
            *self = whole;
        }
        is_added
    }
}
