//! Gives turn ids to the hooks of an agent, or of a version, that sends none.
//!
//! A turn has the id that its history announced, or else one that is made here. No other source
//! repeats a made id, so everything then belongs to the turn in which it happened.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::record::time::Nanos;
use crate::model::record::{Field, Record};
use crate::system::queue::push_bounded;

const REMEMBERED_TURNS: usize = 8;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MadeTurnIds {
    /// The start and the id of the latest turns.
    latest: VecDeque<(Nanos, String)>,
    /// The latest turn has its history's id.
    is_announced: bool,
}

impl MadeTurnIds {
    pub fn are_in_use(&self) -> bool {
        !self.latest.is_empty()
    }

    /// A turn that was not announced takes its prompt's event id.
    pub fn begin(&mut self, prompt: &Record) {
        let announced = prompt.text(Field::TurnId);
        self.is_announced = announced.is_some();
        let turn_id = announced.unwrap_or(prompt.str(Field::EventId));
        push_bounded(&mut self.latest, REMEMBERED_TURNS, (prompt.time, turn_id.to_owned()));
    }

    /// The turn that was the latest at a time, or else the oldest that is remembered.
    fn at(&self, time: Nanos) -> Option<&str> {
        let begun = self.latest.iter().rfind(|(start, _)| *start <= time);
        begun.or(self.latest.front()).map(|(_, id)| id.as_str())
    }

    pub fn name(&self, record: &mut Record) {
        if !self.is_announced || !record.has(Field::TurnId) {
            record.set_some(Field::TurnId, self.at(record.time));
        }
    }

    /// The id that the session has for a turn which a history names at some time.
    pub fn translate(&self, history_id: String, time: Nanos) -> String {
        let made = self.at(time).filter(|_| !self.is_announced);
        made.map_or(history_id, str::to_owned)
    }
}
