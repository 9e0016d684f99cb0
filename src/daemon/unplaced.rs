//! Holds a session's native telemetry back until a hook has named the session's folder.
//!
//! Native telemetry names no folder, and can come before the first hook. While there are capture
//! rules it is passed on only for a session that they keep. What no hook ever places is dropped.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::pipeline::Pipeline;
use crate::agents;
use crate::model::record::time::{self, MINUTE, Nanos};
use crate::otlp::Batch;
use crate::otlp::gateway::{Delivery, NativeEvent, Origin};
use crate::store::{Counter, NativeCount, Placement, Unplaced};
use crate::system::config::Signal;

/// An agent may send its first hook only with the first prompt.
const LONGEST_WAIT: Nanos = 30 * MINUTE;

/// A [`Delivery`] in the form in which it waits.
#[derive(Serialize, Deserialize)]
struct Saved {
    thread: String,
    events: Vec<SavedEvent>,
    batch_in_hex: String,
    digest: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct SavedEvent {
    agent_tool: String,
    thread: String,
    version: String,
    time: Nanos,
    attributes: Value,
}

impl SavedEvent {
    fn of(event: NativeEvent) -> SavedEvent {
        let NativeEvent { agent, thread, version, time, attributes, .. } = event;
        SavedEvent { agent_tool: agent.tool.to_owned(), thread, version, time, attributes }
    }

    fn restore(self) -> Option<NativeEvent> {
        let SavedEvent { agent_tool, thread, version, time, attributes } = self;
        let agent = agents::named(&agent_tool)?;
        let native = agent.native.as_ref()?;
        Some(NativeEvent { agent, native, thread, version, time, attributes })
    }
}

impl Pipeline {
    /// Passes native telemetry on, drops it or lets it wait.
    pub fn admit_native(&mut self, delivery: Delivery) -> Result<()> {
        let (signal, items) = (delivery.batch.signal(), delivery.received);
        match delivery.origin.clone() {
            _ if !self.rules.are_set() => return self.take_native(delivery),
            Origin::NoAgent => return self.take_native(delivery),
            Origin::Unknown => self.drop_native(signal, items, Counter::NativeUnplaced),
            Origin::Thread(thread) => match self.placement_of(&thread)? {
                Some(Placement::Kept(_)) => return self.take_native(delivery),
                Some(Placement::LeftOut(_)) => {
                    self.drop_native(signal, items, Counter::NativeLeftOut)
                }
                None => return self.let_wait(thread, delivery),
            },
        }
        Ok(())
    }

    fn let_wait(&mut self, thread: String, delivery: Delivery) -> Result<()> {
        let Delivery { events, batch, received, digest, .. } = delivery;
        let events = events.into_iter().map(SavedEvent::of).collect();
        let saved = Saved { thread, events, batch_in_hex: hex::encode(batch.encode()), digest };
        let sealed = self.seal.encrypt(&serde_json::to_vec(&saved)?)?;
        let part = Unplaced { signal: batch.signal(), items: received, sealed };
        self.unplaced_since.get_or_insert(time::now());
        let displaced = self.writer.keep_unplaced(&saved.thread, &part)?;
        displaced.into_iter().for_each(|part| self.drop_unplaced(&part));
        Ok(())
    }

    /// Deals with what has waited for a session that a hook has just placed.
    pub fn release_native_of(&mut self, thread_id: &str) -> Result<()> {
        for part in self.writer.take_unplaced_of(thread_id)? {
            match self.restore(&part) {
                Some(delivery) => self.admit_native(delivery)?,
                None => self.drop_unplaced(&part),
            }
        }
        Ok(())
    }

    pub fn drop_native_of(&mut self, thread_id: &str) -> Result<()> {
        for part in self.writer.take_unplaced_of(thread_id)? {
            self.drop_unplaced(&part);
        }
        Ok(())
    }

    /// When the native telemetry that has waited longest is given up.
    pub fn unplaced_deadline(&self) -> Option<Nanos> {
        self.unplaced_since.map(|since| since.saturating_add(LONGEST_WAIT))
    }

    pub fn drop_overdue_native(&mut self, now: Nanos) -> Result<()> {
        match self.unplaced_deadline() {
            Some(deadline) if deadline <= now => self.drop_native_before(now - LONGEST_WAIT),
            _ => Ok(()),
        }
    }

    /// Drops all that has been waiting since a time or longer.
    pub fn drop_native_before(&mut self, time: Nanos) -> Result<()> {
        for part in self.writer.take_unplaced_before(time)? {
            self.drop_unplaced(&part);
        }
        self.unplaced_since = self.writer.unplaced_since()?;
        Ok(())
    }

    fn restore(&self, part: &Unplaced) -> Option<Delivery> {
        let saved: Saved = serde_json::from_slice(&self.seal.decrypt(part.sealed.clone())?).ok()?;
        Some(Delivery {
            origin: Origin::Thread(saved.thread),
            events: saved.events.into_iter().filter_map(SavedEvent::restore).collect(),
            batch: Batch::decode(part.signal, &hex::decode(saved.batch_in_hex).ok()?).ok()?,
            received: part.items,
            digest: saved.digest,
        })
    }

    fn drop_unplaced(&mut self, part: &Unplaced) {
        self.drop_native(part.signal, part.items, Counter::NativeUnplaced);
    }

    fn drop_native(&mut self, signal: Signal, items: usize, reason: Counter) {
        let accounts = [NativeCount::Received, NativeCount::Dropped];
        for counter in accounts.map(|it| Counter::Native(signal, it)).into_iter().chain([reason]) {
            self.writer.count(counter, items as i64);
        }
    }
}
