//! Tells a second call with a used `tool_use_id` from a repeated report of the first.
//!
//! Some providers number their calls anew in each reply. A hook that is registered twice, or that
//! was overtaken by a later one, also brings an id that is already known, and must not count again.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::event::Ending;
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Outcome, Record};
use crate::system::queue::push_bounded;

const REMEMBERED_CALLS: usize = 32;
const REMEMBERED_ENDINGS: usize = 8;

/// How a call stands to earlier ones with its id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum IdUse {
    #[default]
    First,
    Again,
    /// Its start looks just like the earlier call's, so it counts only if it is seen to end.
    PerhapsAgain,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClosedCalls {
    latest: VecDeque<ClosedCall>,
    /// Endings for ids that are closed. A transcript can be read ahead of the next call's hook.
    endings: VecDeque<Ending>,
}

#[derive(Debug, Serialize, Deserialize)]
struct ClosedCall {
    id: i64,
    input: i64,
    turn: i64,
    at: Nanos,
    had_start: bool,
    was_abandoned: bool,
}

fn hash_of(record: &Record, fields: &[Field]) -> i64 {
    let parts: Vec<&str> = fields.iter().map(|field| record.str(*field)).collect();
    EventId::derived(&parts).head()
}

/// Equal for the records of one call, even if it is put off and started again in a later turn.
pub fn input_of(record: &Record) -> i64 {
    hash_of(record, &[Field::Fingerprint])
}

impl ClosedCall {
    fn is_same_call_as(&self, record: &Record) -> bool {
        self.id == hash_of(record, &[Field::ToolUseId])
            && self.input == input_of(record)
            && self.turn == hash_of(record, &[Field::TurnId])
    }
}

impl ClosedCalls {
    pub fn forget_endings(&mut self) {
        self.endings.clear();
    }

    /// `input` is that of the call's first record, since another hook can change a call's input.
    pub fn note(&mut self, closing: &Record, input: i64, had_start: bool) {
        let call = ClosedCall {
            id: hash_of(closing, &[Field::ToolUseId]),
            input,
            turn: hash_of(closing, &[Field::TurnId]),
            at: closing.time,
            had_start,
            was_abandoned: closing.outcome() == Some(Outcome::Abandoned),
        };
        push_bounded(&mut self.latest, REMEMBERED_CALLS, call);
    }

    fn last_use(&self, record: &Record) -> Option<&ClosedCall> {
        let id = hash_of(record, &[Field::ToolUseId]);
        self.latest.iter().rfind(|closed| closed.id == id)
    }

    /// Judges a start whose id is closed. Gives `None` if it belongs to the closed call.
    pub fn judge_start(&self, start: &Record) -> Option<IdUse> {
        match self.last_use(start) {
            Some(closed) if start.time <= closed.at => None,
            Some(closed) if closed.input != input_of(start) => Some(IdUse::Again),
            Some(closed) if closed.was_abandoned => None,
            Some(closed) if !closed.had_start && closed.is_same_call_as(start) => None,
            _ => Some(IdUse::PerhapsAgain),
        }
    }

    /// Whether a Post with no start is another call's. That needs a sender that sends no starts.
    pub fn is_new_post(&self, post: &Record) -> bool {
        let is_known = self.latest.iter().any(|closed| closed.is_same_call_as(post));
        !is_known && self.last_use(post).is_some_and(|closed| !closed.had_start)
    }

    pub fn keep_ending(&mut self, ending: Ending) {
        push_bounded(&mut self.endings, REMEMBERED_ENDINGS, ending);
    }

    /// The first of the kept endings that can belong to a call with this start.
    pub fn take_ending(&mut self, start: &Record) -> Option<Ending> {
        let fits = |ending: &Ending| {
            ending.record.get(Field::ToolUseId) == start.get(Field::ToolUseId)
                && ending.record.time > start.time
        };
        self.endings.remove(self.endings.iter().position(fits)?)
    }
}
