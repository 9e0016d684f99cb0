//! Makes call ids for an agent whose hooks have none.
//!
//! A start gets its own event id. An end, and an ending from a history, go to the oldest start with
//! the same tool and input that has not had one. Identical parallel calls cannot be told apart, so
//! their times may be swapped, but each of them counts once.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::event::{Kind, closing_id};
use crate::queue::push_bounded;
use crate::record::{Field, Record};

const REMEMBERED_CALLS: usize = 128;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MadeCallIds {
    latest: VecDeque<MadeId>,
}

#[derive(Debug, Serialize, Deserialize)]
struct MadeId {
    id: String,
    fingerprint: String,
    has_end: bool,
    has_ending: bool,
}

impl MadeCallIds {
    pub fn name_event(&mut self, kind: Kind, record: &mut Record) {
        match kind {
            Kind::CallStarted(_) => self.make(record),
            Kind::CallEnded { .. } => {
                let fingerprint = record.str(Field::Fingerprint);
                let mut unended = self.latest.iter_mut().filter(|made| !made.has_end);
                match unended.find(|made| made.fingerprint == fingerprint) {
                    Some(made) => {
                        made.has_end = true;
                        record.set(Field::ToolUseId, made.id.as_str());
                    }
                    None => self.make(record),
                }
                record.set(Field::EventId, closing_id(record));
            }
            _ => {}
        }
    }

    /// Replaces the id that a history has for a call, which no hook repeats.
    pub fn name_ending(&mut self, ending: &mut Record) {
        let fingerprint = ending.str(Field::Fingerprint);
        let mut untold = self.latest.iter_mut().filter(|made| !made.has_ending);
        if let Some(made) = untold.find(|made| made.fingerprint == fingerprint) {
            made.has_ending = true;
            ending.set(Field::ToolUseId, made.id.as_str());
        }
    }

    /// Takes note that a call is closed. One that never got its end must not take a later call's.
    pub fn note_closed(&mut self, tool_use_id: &str) {
        if let Some(made) = self.latest.iter_mut().find(|made| made.id == tool_use_id) {
            made.has_end = true;
        }
    }

    fn make(&mut self, record: &mut Record) {
        let id = record.str(Field::EventId).to_owned();
        record.set(Field::ToolUseId, id.as_str());
        let fingerprint = record.str(Field::Fingerprint).to_owned();
        let made = MadeId { id, fingerprint, has_end: record.closes_call(), has_ending: false };
        push_bounded(&mut self.latest, REMEMBERED_CALLS, made);
    }
}
