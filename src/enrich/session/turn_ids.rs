//! Gives turn ids to the hooks of an agent, or of a version, that sends none.
//!
//! A turn has the id that its history announced, or else one that is made here. No other source
//! repeats a made id, so everything then belongs to the turn in which it happened.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::event::{Note, Place, TurnId};
use crate::model::record::time::Nanos;
use crate::system::queue::push_bounded;

const REMEMBERED_TURNS: usize = 8;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MadeTurnIds {
    /// The start and the id of the latest turns.
    latest: VecDeque<(Nanos, TurnId)>,
    /// The latest turn has its history's id.
    is_announced: bool,
}

impl MadeTurnIds {
    pub fn are_in_use(&self) -> bool {
        !self.latest.is_empty()
    }

    /// A turn that was not announced takes its prompt's event id.
    pub fn begin(&mut self, prompt: &Note) {
        let announced = prompt.place.turn.clone();
        self.is_announced = announced.is_some();
        let turn = announced.unwrap_or_else(|| prompt.event_key().as_str().into());
        push_bounded(&mut self.latest, REMEMBERED_TURNS, (prompt.place.time, turn));
    }

    /// The turn that was the latest at a time, or else the oldest that is remembered.
    fn at(&self, time: Nanos) -> Option<TurnId> {
        let begun = self.latest.iter().rfind(|(start, _)| *start <= time);
        begun.or(self.latest.front()).map(|(_, id)| id.clone())
    }

    pub fn name(&self, place: &mut Place) {
        if !self.is_announced || place.turn.is_none() {
            place.turn = self.at(place.time).or(place.turn.take());
        }
    }

    /// The id that the session has for a turn which a history names at some time.
    pub fn translate(&self, in_history: Option<TurnId>, time: Nanos) -> Option<TurnId> {
        self.at(time).filter(|_| !self.is_announced).or(in_history)
    }
}
