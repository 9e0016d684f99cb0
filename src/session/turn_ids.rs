//! Makes turn ids for versions of an agent whose hooks have none.
//!
//! Transcripts and native telemetry may have ids of their own, which no hook repeats. So in such a
//! session everything belongs to the turn in which it happened.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::queue::push_bounded;
use crate::record::time::Nanos;
use crate::record::{Field, Record};

const REMEMBERED_TURNS: usize = 8;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MadeTurnIds {
    /// The start and the id of the latest turns.
    latest: VecDeque<(Nanos, String)>,
}

impl MadeTurnIds {
    pub fn are_in_use(&self) -> bool {
        !self.latest.is_empty()
    }

    /// The turn takes its prompt's event id.
    pub fn begin(&mut self, prompt: &Record) {
        let turn = (prompt.time, prompt.str(Field::EventId).to_owned());
        push_bounded(&mut self.latest, REMEMBERED_TURNS, turn);
    }

    /// The turn that was the latest at a time, or else the oldest that is remembered.
    pub fn at(&self, time: Nanos) -> Option<&str> {
        let begun = self.latest.iter().rfind(|(start, _)| *start <= time);
        begun.or(self.latest.front()).map(|(_, id)| id.as_str())
    }

    pub fn name(&self, record: &mut Record) {
        record.set_some(Field::TurnId, self.at(record.time));
    }
}
