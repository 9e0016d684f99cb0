//! Tells a second call with a used `tool_use_id` from a repeated report of the first.
//!
//! Some providers number their calls anew in each reply. A hook that is registered twice, or that
//! was overtaken by a later one, also brings an id that is already known, and must not count again.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::event::{CallAccount, Ending, Learned};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Outcome};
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

fn hash_of(text: &str) -> i64 {
    EventId::derived(&[text]).head()
}

/// Equal for the accounts of one call, even if it is put off and started again in a later turn.
pub fn input_of(call: &CallAccount) -> i64 {
    hash_of(call.tool.fingerprint.or_empty())
}

impl ClosedCall {
    fn is_same_call_as(&self, call: &CallAccount) -> bool {
        self.id == hash_of(call.id.or_empty())
            && self.input == input_of(call)
            && self.turn == hash_of(call.place.turn.or_empty())
    }
}

impl ClosedCalls {
    pub fn forget_endings(&mut self) {
        self.endings.clear();
    }

    /// `input` is that of the call's first account, since another hook can change a call's input.
    pub fn note(&mut self, closing: &CallAccount, input: i64, had_start: bool) {
        let call = ClosedCall {
            id: hash_of(closing.id.or_empty()),
            input,
            turn: hash_of(closing.place.turn.or_empty()),
            at: closing.place.time,
            had_start,
            was_abandoned: closing.outcome == Some(Outcome::Abandoned),
        };
        push_bounded(&mut self.latest, REMEMBERED_CALLS, call);
    }

    fn last_use(&self, call: &CallAccount) -> Option<&ClosedCall> {
        let id = hash_of(call.id.or_empty());
        self.latest.iter().rfind(|closed| closed.id == id)
    }

    /// Judges a start whose id is closed. Gives `None` if it belongs to the closed call.
    pub fn judge_start(&self, start: &CallAccount) -> Option<IdUse> {
        match self.last_use(start) {
            Some(closed) if start.place.time <= closed.at => None,
            Some(closed) if closed.input != input_of(start) => Some(IdUse::Again),
            Some(closed) if closed.was_abandoned => None,
            Some(closed) if !closed.had_start && closed.is_same_call_as(start) => None,
            _ => Some(IdUse::PerhapsAgain),
        }
    }

    /// Whether a Post with no start is another call's. That needs a sender that sends no starts.
    pub fn is_new_post(&self, post: &CallAccount) -> bool {
        let is_known = self.latest.iter().any(|closed| closed.is_same_call_as(post));
        !is_known && self.last_use(post).is_some_and(|closed| !closed.had_start)
    }

    pub fn keep_ending(&mut self, ending: Ending) {
        push_bounded(&mut self.endings, REMEMBERED_ENDINGS, ending);
    }

    /// The first of the kept endings that can belong to a call with this start.
    pub fn take_ending(&mut self, start: &CallAccount) -> Option<Ending> {
        let fits = |ending: &Ending| {
            ending.call.id == start.id && ending.call.place.time > start.place.time
        };
        self.endings.remove(self.endings.iter().position(fits)?)
    }
}
