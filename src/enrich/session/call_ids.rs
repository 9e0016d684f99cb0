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
use crate::model::event::{CallAccount, CallId, Clues, Note, Place, prefer};
use crate::model::record::Field;
use crate::model::record::time::{Nanos, SECOND};
use crate::system::queue::remember;

/// How much earlier than a hook the history can date the same moment.
pub const SLACK: Nanos = 2 * SECOND;

/// The details in which the history's account of a call is better than a hook's.
const TOLD_BY_HISTORY: &[Field] = &[Field::McpTool, Field::Skill, Field::Trigger];

/// Which of a call's two hooks one is.
#[derive(Clone, Copy, PartialEq)]
pub enum CallHook {
    Start,
    End,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallIds {
    /// The calls of which a hook or the history has yet to tell the end.
    unfinished: VecDeque<KnownCall>,
}

#[derive(Debug, Serialize, Deserialize)]
struct KnownCall {
    /// The first account that described it, with the id that all its records get.
    first: CallAccount,
    input: String,
    history_id: Option<CallId>,
    has_start_hook: bool,
    has_end_hook: bool,
    has_ending: bool,
    /// The first time at which any source said that it had ended.
    ended_at: Option<Nanos>,
}

impl KnownCall {
    fn new(first: CallAccount, input: String, history_id: Option<CallId>) -> KnownCall {
        KnownCall {
            first,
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
    fn awaits(&self, kind: CallHook, sent_at: Nanos) -> bool {
        let has_had_it = self.has_end_hook || kind == CallHook::Start && self.has_start_hook;
        !has_had_it && !self.ended_before(sent_at)
    }
}

/// As much of a hook as the call's other hooks take over. It leaves out the hook's content.
fn outline_of(hook: &CallAccount) -> CallAccount {
    let Place { time, turn, subagent, .. } = hook.place.clone();
    let place = Place { time, turn, subagent, ..Place::default() };
    let details = hook.details.only(TOLD_BY_HISTORY);
    let note = Note { event_id: None, place, details, ..hook.note.clone() };
    CallAccount { id: hook.id.clone(), tool: hook.tool.clone(), ..CallAccount::of(note) }
}

impl CallIds {
    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.unfinished.retain(|call| !is_forgotten(&call.first.place));
    }

    /// Takes the history's word that a call has begun.
    pub fn announce(&mut self, told: CallAccount, input: String) {
        let history_id = told.id.clone();
        let is_known = |call: &KnownCall| call.history_id == history_id && !call.has_ending;
        if self.unfinished.iter().any(is_known) {
            return;
        }
        let mut made = self.unfinished.iter_mut().filter(|call| call.history_id.is_none());
        match made.find(|call| call.input == input) {
            Some(call) => call.history_id = history_id,
            None => remember(&mut self.unfinished, KnownCall::new(told, input, history_id)),
        }
    }

    /// Whether a call is known that has this hook's input and awaits it.
    pub fn can_name(&self, kind: CallHook, clues: &Clues) -> bool {
        let mut awaiting = self.unfinished.iter().filter(|call| call.awaits(kind, clues.sent_at));
        awaiting.any(|call| call.input == clues.input)
    }

    /// Gives a call's start or end its id, and what else the history knows better.
    pub fn name_hook(&mut self, kind: CallHook, clues: &Clues, hook: &mut CallAccount) {
        if self.best_fit(kind, clues, hook).is_none() {
            hook.id = Some(hook.event_key().as_str().into());
            let made = KnownCall::new(outline_of(hook), clues.input.clone(), None);
            remember(&mut self.unfinished, made);
        }
        let Some(place) = self.best_fit(kind, clues, hook) else { return };
        let call = &mut self.unfinished[place];
        prefer(&mut hook.id, &call.first.id);
        prefer(&mut hook.place.turn, &call.first.place.turn);
        prefer(&mut hook.place.subagent, &call.first.place.subagent);
        hook.tool.prefer(&call.first.tool);
        hook.details.overlay(&call.first.details.only(TOLD_BY_HISTORY));
        match kind {
            CallHook::Start => call.has_start_hook = true,
            CallHook::End => {
                call.has_end_hook = true;
                call.ended_at.get_or_insert(clues.sent_at);
                hook.event_id = Some(hook.closing_id());
            }
        }
        self.forget_finished();
    }

    /// Another hook can change a call's input, so the same tool is enough if no call has the same
    /// input.
    fn best_fit(&self, kind: CallHook, clues: &Clues, hook: &CallAccount) -> Option<usize> {
        let is_same_tool = |call: &KnownCall| call.first.tool.name == hook.tool.name;
        let possible = self.unfinished.iter().enumerate().filter(|(_, call)| {
            let is_alike = call.input == clues.input || is_same_tool(call);
            is_alike && call.awaits(kind, clues.sent_at)
        });
        let best = possible.max_by_key(|(place, call)| {
            let has_same_input = call.input == clues.input;
            let is_in_same_thread =
                hook.place.is_on_main_thread() || call.first.place.subagent == hook.place.subagent;
            let is_same_tool = is_same_tool(call);
            (has_same_input, call.has_start_hook, is_in_same_thread, is_same_tool, Reverse(*place))
        });
        best.map(|(place, _)| place)
    }

    /// Gives the history's ending of an announced call that call's id and description. Says whether
    /// the call was announced.
    pub fn name_ending(&mut self, told: &mut CallAccount) -> bool {
        let mut untold = self.unfinished.iter_mut().filter(|call| !call.has_ending);
        let Some(call) = untold.find(|call| told.id.is_some() && call.history_id == told.id) else {
            return false;
        };
        call.has_ending = true;
        call.ended_at.get_or_insert(told.place.time);
        prefer(&mut told.id, &call.first.id);
        told.fill_from(&call.first);
        self.forget_finished();
        true
    }

    /// Takes note that a call is closed, so that it does not take the hooks of a later one.
    pub fn note_closed(&mut self, closing: &CallAccount) {
        for call in self.unfinished.iter_mut().filter(|call| call.first.id == closing.id) {
            call.ended_at.get_or_insert(closing.place.time);
        }
    }

    /// Forgets the calls from before a prompt that no longer run, or never ran.
    pub fn forget_before(&mut self, prompted_at: Nanos) {
        self.unfinished.retain(|call| {
            let never_ran = !call.has_start_hook && call.first.place.time < prompted_at - SLACK;
            !never_ran && !call.ended_before(prompted_at)
        });
    }

    fn forget_finished(&mut self) {
        self.unfinished.retain(|call| !(call.has_end_hook && call.has_ending));
    }
}
