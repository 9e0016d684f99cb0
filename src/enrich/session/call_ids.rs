//! Gives call ids to the hooks of an agent that sends none.
//!
//! A hook takes the id of the oldest call with the same input that has not had such a hook. That is
//! the history's id where the history has announced the call, and else one that is made here.
//! Identical parallel calls cannot be told apart, so their times may be swapped, but each of them
//! counts once.

use std::cmp::Reverse;
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::forgetting::IsForgotten;
use crate::model::event::{Clues, Kind, closing_id};
use crate::model::record::time::{Nanos, SECOND};
use crate::model::record::{Field, Record};
use crate::system::queue::remember;

/// How much earlier than a hook the history can date the same moment.
pub const SLACK: Nanos = 2 * SECOND;

/// The fields in which the history's account of a call is better than a hook's.
const TOLD_BY_HISTORY: &[Field] = &[
    Field::TurnId,
    Field::AgentId,
    Field::ToolName,
    Field::ToolType,
    Field::McpServer,
    Field::McpTool,
    Field::SubagentType,
    Field::Skill,
    Field::Trigger,
    Field::Fingerprint,
];

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallIds {
    /// The calls of which a hook or the history has yet to tell the end.
    unfinished: VecDeque<KnownCall>,
}

#[derive(Debug, Serialize, Deserialize)]
struct KnownCall {
    /// The first record that described it, with the id that all its records get.
    record: Record,
    input: String,
    history_id: Option<String>,
    has_start_hook: bool,
    has_end_hook: bool,
    has_ending: bool,
    /// The first time at which any source said that it had ended.
    ended_at: Option<Nanos>,
}

impl KnownCall {
    fn new(record: Record, input: String, history_id: Option<String>) -> KnownCall {
        KnownCall {
            record,
            input,
            history_id,
            has_start_hook: false,
            has_end_hook: false,
            has_ending: false,
            ended_at: None,
        }
    }

    fn ended_before(&self, time: Nanos) -> bool {
        self.ended_at.is_some_and(|end| end < time - SLACK)
    }

    /// Whether a hook of this kind, sent at this time, can still come for it.
    fn awaits(&self, kind: Kind, sent_at: Nanos) -> bool {
        let is_start = matches!(kind, Kind::CallStarted(_));
        let has_had_it = self.has_end_hook || is_start && self.has_start_hook;
        !has_had_it && !self.ended_before(sent_at)
    }
}

impl CallIds {
    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.unfinished.retain(|call| !is_forgotten(&call.record));
    }

    /// Takes the history's word that a call has begun.
    pub fn announce(&mut self, record: Record, input: String) {
        let history_id = record.text(Field::ToolUseId).map(str::to_owned);
        let is_known = |call: &KnownCall| call.history_id == history_id && !call.has_ending;
        if self.unfinished.iter().any(is_known) {
            return;
        }
        let mut made = self.unfinished.iter_mut().filter(|call| call.history_id.is_none());
        match made.find(|call| call.input == input) {
            Some(call) => call.history_id = history_id,
            None => remember(&mut self.unfinished, KnownCall::new(record, input, history_id)),
        }
    }

    /// Whether a call is known that has this hook's input and awaits it.
    pub fn can_name(&self, kind: Kind, clues: &Clues) -> bool {
        let mut awaiting = self.unfinished.iter().filter(|call| call.awaits(kind, clues.sent_at));
        awaiting.any(|call| call.input == clues.input)
    }

    /// Gives a call's start or end its id, and what else the history knows better.
    pub fn name_hook(&mut self, kind: Kind, clues: &Clues, hook: &mut Record) {
        if self.best_fit(kind, clues, hook).is_none() {
            hook.set(Field::ToolUseId, hook.str(Field::EventId).to_owned());
            let mut described = hook.clone();
            described.retain(|field| field == Field::ToolUseId || TOLD_BY_HISTORY.contains(&field));
            remember(&mut self.unfinished, KnownCall::new(described, clues.input.clone(), None));
        }
        let Some(place) = self.best_fit(kind, clues, hook) else { return };
        let call = &mut self.unfinished[place];
        for field in TOLD_BY_HISTORY.iter().chain([&Field::ToolUseId]) {
            hook.set_some(*field, call.record.get(*field).cloned());
        }
        if matches!(kind, Kind::CallStarted(_)) {
            call.has_start_hook = true;
        } else {
            call.has_end_hook = true;
            call.ended_at.get_or_insert(clues.sent_at);
            hook.set(Field::EventId, closing_id(hook));
        }
        self.forget_finished();
    }

    /// Another hook can change a call's input, so the same tool is enough if no call has the same
    /// input.
    fn best_fit(&self, kind: Kind, clues: &Clues, hook: &Record) -> Option<usize> {
        let shares = |call: &KnownCall, field| call.record.get(field) == hook.get(field);
        let possible = self.unfinished.iter().enumerate().filter(|(_, call)| {
            let is_alike = call.input == clues.input || shares(call, Field::ToolName);
            is_alike && call.awaits(kind, clues.sent_at)
        });
        let best = possible.max_by_key(|(place, call)| {
            let has_same_input = call.input == clues.input;
            let is_in_same_thread = !hook.has(Field::AgentId) || shares(call, Field::AgentId);
            let is_same_tool = shares(call, Field::ToolName);
            (has_same_input, call.has_start_hook, is_in_same_thread, is_same_tool, Reverse(*place))
        });
        best.map(|(place, _)| place)
    }

    /// Gives the history's ending of an announced call that call's id and description. Says whether
    /// the call was announced.
    pub fn name_ending(&mut self, ending: &mut Record) -> bool {
        let mut untold = self.unfinished.iter_mut().filter(|call| !call.has_ending);
        let history_id = ending.str(Field::ToolUseId);
        let Some(call) = untold.find(|call| call.history_id.as_deref() == Some(history_id)) else {
            return false;
        };
        call.has_ending = true;
        call.ended_at.get_or_insert(ending.time);
        ending.set(Field::ToolUseId, call.record.str(Field::ToolUseId));
        ending.fill_from(&call.record, Field::ALL);
        self.forget_finished();
        true
    }

    /// Takes note that a call is closed, so that it does not take the hooks of a later one.
    pub fn note_closed(&mut self, closing: &Record) {
        for call in &mut self.unfinished {
            if call.record.get(Field::ToolUseId) == closing.get(Field::ToolUseId) {
                call.ended_at.get_or_insert(closing.time);
            }
        }
    }

    /// Forgets the calls from before a prompt that no longer run, or never ran.
    pub fn forget_before(&mut self, prompted_at: Nanos) {
        self.unfinished.retain(|call| {
            let never_ran = !call.has_start_hook && call.record.time < prompted_at - SLACK;
            !never_ran && !call.ended_before(prompted_at)
        });
    }

    fn forget_finished(&mut self) {
        self.unfinished.retain(|call| !(call.has_end_hook && call.has_ending));
    }
}
