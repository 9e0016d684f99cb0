//! Lets logs go in large batches where none of them has to be sent twice.
//!
//! Loki would count most of a repeated large batch twice. So batches are large only once Loki has
//! shown that it can be asked for what it has just stored. The store learns of each such batch
//! before it is sent. After a failure or a restart, only those of its records are sent again that
//! Loki lacks.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::destination::Destination;
use super::loki::{EntryName, Loki, event_id_in};
use super::source::Outgoing;
use crate::model::record::time::{self, HOUR, Nanos};
use crate::model::record::{Field, event_type};
use crate::otlp::{self, Allowance};
use crate::store::{Handle, Reply, Stream};
use crate::system::config::Signal;

/// By default, Loki hides an entry that is over three hours old until it has flushed it.
const USUALLY_SHOWN_FOR: Nanos = 3 * HOUR;
/// Loki flushes a stream that is idle for half of this. So an entry of a large batch is flushed
/// before it is old enough to be hidden.
const AGE_MARGIN: Nanos = HOUR;
/// A request that was given up may still be stored for this long, which is the time that Loki
/// allows its ingesters.
const LANDING: Duration = Duration::from_secs(5);
/// A shorter backlog would be sent by the time that a trial paid off.
const LEAST_BACKLOG: i64 = 500;
const TRIAL_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_AFTER_HIDDEN: Duration = Duration::from_secs(5);
const PAUSE_AFTER_NO_RESULT: Duration = Duration::from_secs(600);

pub struct LargeBatches {
    reaches_loki: bool,
    url: String,
    loki: Option<Loki>,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    /// The sender has just started or failed, and the store must say what may have been in flight.
    Unknown,
    /// Loki may have the records up to `through`.
    InDoubt {
        through: i64,
        landed: Instant,
    },
    Unproven {
        next_trial: Instant,
    },
    /// Loki shows records up to this age.
    Proven {
        max_age: Nanos,
    },
}

impl LargeBatches {
    pub fn new(to: &Destination, stream: Stream) -> LargeBatches {
        LargeBatches {
            reaches_loki: to.exporter.reaches_loki,
            url: to.exporter.shown_url(Signal::Logs),
            // Native logs have no ids to ask for.
            loki: Loki::behind(to).filter(|_| stream == Stream::LOGS && to.exporter.reaches_loki),
            stage: Stage::Unknown,
        }
    }

    pub fn allowance(&self) -> Allowance {
        match self.stage {
            _ if !self.reaches_loki => Allowance::Unlimited,
            Stage::Proven { max_age } => Allowance::LargeSince(time::now() - max_age),
            _ => Allowance::Small,
        }
    }

    pub fn note_failure(&mut self) {
        self.stage = Stage::Unknown;
    }

    /// Learns which records are in doubt, if that is not known.
    pub async fn recover(&mut self, store: &Handle) -> Result<()> {
        if self.loki.is_some() && matches!(self.stage, Stage::Unknown) {
            let url = self.url.clone();
            let through = store.read(move |store| store.end_of_large_batches(&url)).await?;
            self.stage = Stage::InDoubt { through, landed: Instant::now() + LANDING };
        }
        Ok(())
    }

    /// Takes the records that Loki already has out of a batch that is in doubt, and counts them as
    /// delivered. It fails if Loki cannot be asked.
    pub async fn drop_stored(&mut self, outgoing: &mut Outgoing) -> Result<()> {
        let Stage::InDoubt { through, landed } = self.stage else { return Ok(()) };
        if outgoing.done.after >= through {
            self.stage = Stage::Unproven { next_trial: Instant::now() };
            return Ok(());
        }
        let Some((loki, batch)) = self.loki.as_ref().zip(outgoing.batch.as_mut()) else {
            return Ok(());
        };
        tokio::time::sleep_until(landed).await;
        let stored = loki.find(&EntryName::all_in(batch)).await?;
        batch.retain_items(|item| {
            let is_stored = stored.contains(event_id_in(item.attributes));
            let event = otlp::text(item.attributes, Field::EventType.name());
            if is_stored && event != Some(event_type::CANARY) {
                outgoing.units -= 1;
                outgoing.done.delivered += 1;
            }
            !is_stored
        });
        if batch.items() == 0 {
            let message = "Loki already has the batch whose answer was lost".to_owned();
            outgoing.batch = None;
            outgoing.done.reply =
                Some(Reply { time: time::now(), ok: true, message, fix: None, hold: None });
        }
        Ok(())
    }

    /// The entry to ask for once a batch is delivered, if a trial is due.
    pub fn entry_for_trial(&self, outgoing: &Outgoing) -> Option<EntryName> {
        let Stage::Unproven { next_trial } = self.stage else { return None };
        let is_due = outgoing.ids_behind >= LEAST_BACKLOG && Instant::now() >= next_trial;
        EntryName::all_in(outgoing.batch.as_ref().filter(|_| is_due)?).pop()
    }

    /// Tries whether Loki shows an entry that it has just accepted.
    pub async fn run_trial(&mut self, entry: EntryName) {
        let Some(loki) = &self.loki else { return };
        let asking = loki.find(std::slice::from_ref(&entry));
        self.stage = match tokio::time::timeout(TRIAL_TIMEOUT, asking).await {
            Ok(Ok(found)) if found.contains(&entry.event_id) => {
                let age = time::now() - entry.stamp.cast_signed();
                Stage::Proven { max_age: age.max(USUALLY_SHOWN_FOR) - AGE_MARGIN }
            }
            Ok(Ok(_)) => Stage::Unproven { next_trial: Instant::now() + PAUSE_AFTER_HIDDEN },
            _ => Stage::Unproven { next_trial: Instant::now() + PAUSE_AFTER_NO_RESULT },
        };
    }
}
