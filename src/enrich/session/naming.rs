//! Holds the hooks of an agent that sends no ids until its history has given them.
//!
//! Such a hook then has the ids that an import gives the same thing. Hooks leave in the order in
//! which they came. One whose history stays silent leaves after a few seconds, with ids that the
//! session makes.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::call_ids::{CallHook, CallIds, SLACK};
use super::forgetting::IsForgotten;
use super::{Output, Session, Transcripts};
use crate::model::event::{Announcement, CallId, Clues, Event, MissingIds, SentEvent, TurnId};
use crate::model::record::Outcome;
use crate::model::record::time::{MILLI, Nanos, SECOND};
use crate::system::queue::{remember, take_first};

/// A prompt's row is written only when the agent is ready to ask its model.
const PROMPT_WAIT: Nanos = 10 * SECOND;
const ROW_WAIT: Nanos = 3 * SECOND;
/// A row that is on its way takes no longer than this to reach the disk.
const USUAL_DELAY: Nanos = 1200 * MILLI;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Naming {
    pub calls: CallIds,
    held: VecDeque<HeldHook>,
    turns: AnnouncedIds<TurnId>,
    /// The ids of the calls for which permission was asked.
    waits: AnnouncedIds<CallId>,
    /// In a backlog the history is read a little ahead, and can end a turn before its prompt's hook.
    early_ends: VecDeque<TurnEnding>,
    /// It can also give the answer to a wait before the hook of its call.
    early_answers: VecDeque<(CallId, Nanos)>,
}

#[derive(Debug, Serialize, Deserialize)]
struct TurnEnding {
    turn_id: TurnId,
    at: Nanos,
    outcome: Outcome,
}

#[derive(Debug, Serialize, Deserialize)]
struct HeldHook {
    event: Event,
    missing_ids: MissingIds,
}

impl HeldHook {
    fn deadline(&self) -> Nanos {
        let wait = match self.event {
            Event::TurnStarted(_) => PROMPT_WAIT,
            Event::SessionEnded(_) => USUAL_DELAY,
            _ => ROW_WAIT,
        };
        self.event.place().time.saturating_add(wait)
    }
}

/// Ids that no hook has taken yet, each with its time.
#[derive(Debug, Serialize, Deserialize)]
struct AnnouncedIds<Id>(VecDeque<(Nanos, Id)>);

impl<Id> Default for AnnouncedIds<Id> {
    fn default() -> Self {
        AnnouncedIds(VecDeque::new())
    }
}

impl<Id: PartialEq> AnnouncedIds<Id> {
    fn has(&self, id: &Id) -> bool {
        self.0.iter().any(|(_, announced)| announced == id)
    }

    fn place_for(&self, clues: &Clues) -> Option<usize> {
        self.0.iter().position(|(at, _)| *at >= clues.sent_at - SLACK)
    }

    /// Gives a hook the id that is due to it, and drops the older ones, whose hooks never came.
    fn give(&mut self, clues: &Clues, own: &mut Option<Id>) {
        if let Some(place) = self.place_for(clues) {
            *own = self.0.drain(..=place).next_back().map(|(_, id)| id);
        }
    }
}

impl Naming {
    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.held.retain(|hook| !is_forgotten(hook.event.place()));
        self.calls.forget(is_forgotten);
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn deadline(&self) -> Option<Nanos> {
        self.held.front().map(HeldHook::deadline)
    }

    pub fn keep_early_answer(&mut self, call: CallId, at: Nanos) {
        if self.waits.has(&call) {
            remember(&mut self.early_answers, (call, at));
        }
    }

    pub fn take_early_answer(&mut self, call: &CallId) -> Option<Nanos> {
        take_first(&mut self.early_answers, |(id, _)| id == call).map(|(_, at)| at)
    }

    /// By when the rows that the held hooks wait for are usually written.
    pub fn rows_expected_by(&self, now: Nanos) -> Option<Nanos> {
        self.held.back().map(|hook| hook.event.place().time.min(now) + USUAL_DELAY)
    }

    fn name(&mut self, event: &mut Event, clues: &Clues) {
        match event {
            Event::TurnStarted(prompt) if prompt.place.is_on_main_thread() => {
                self.turns.give(clues, &mut prompt.place.turn);
                self.calls.forget_before(clues.sent_at);
            }
            Event::WaitStarted(call) => self.waits.give(clues, &mut call.id),
            Event::CallStarted(call, _) => self.calls.name_hook(CallHook::Start, clues, call),
            Event::CallEnded(call, _) => self.calls.name_hook(CallHook::End, clues, call),
            _ => {}
        }
    }
}

impl Session {
    pub(super) fn hold(&mut self, sent: SentEvent) {
        let SentEvent { event, evidence, missing_ids, .. } = sent;
        let now = event.place().time;
        if let MissingIds::All(clues) = &missing_ids {
            self.first_seen.get_or_insert(clues.sent_at.min(now));
        }
        self.last_seen = self.last_seen.max(now);
        if let Event::SubagentStarted(start) = &event {
            // Its own hooks may name no session, and can come while this one is held.
            self.output.extend(start.place.subagent.clone().map(Output::Thread));
        }
        self.naming.held.push_back(HeldHook { event, missing_ids });
        self.release_hooks(|_| false);
        for item in evidence {
            self.learn(item, now);
        }
    }

    pub(super) fn take_announcement(&mut self, announcement: Announcement) {
        let naming = &mut self.naming;
        match announcement {
            Announcement::Turn { turn, at } => remember(&mut naming.turns.0, (at, turn)),
            Announcement::Wait { call, at } => remember(&mut naming.waits.0, (at, call)),
            Announcement::Call { call, input } => {
                call.id.iter().for_each(|id| self.calls.expect_result(id.clone()));
                naming.calls.announce(call, input);
            }
        }
        self.release_hooks(|_| false);
    }

    /// Takes a history's word that a turn has ended, which is kept if its hook has not come yet.
    pub(super) fn take_turn_end(&mut self, turn: TurnId, at: Nanos, outcome: Outcome, now: Nanos) {
        if self.naming.turns.has(&turn) {
            remember(&mut self.naming.early_ends, TurnEnding { turn_id: turn, at, outcome });
        } else {
            self.end_reported_turn(&turn, at, outcome, now);
        }
    }

    fn apply_early_end(&mut self) {
        let has_begun = |ending: &TurnEnding| self.turns.has(&ending.turn_id);
        if let Some(ending) = take_first(&mut self.naming.early_ends, has_begun) {
            self.end_reported_turn(&ending.turn_id, ending.at, ending.outcome, ending.at);
        }
    }

    /// Lets go of the oldest hooks, as long as they need not wait or `is_overdue` for their
    /// deadline.
    pub(super) fn release_hooks(&mut self, is_overdue: impl Fn(Nanos) -> bool) {
        while let Some(first) = self.naming.held.front()
            && (is_overdue(first.deadline()) || !self.must_wait(first))
            && let Some(HeldHook { mut event, missing_ids }) = self.naming.held.pop_front()
        {
            if let MissingIds::All(clues) = &missing_ids {
                self.naming.name(&mut event, clues);
            }
            self.accept(event, &missing_ids);
            self.apply_early_end();
        }
    }

    fn must_wait(&self, hook: &HeldHook) -> bool {
        let MissingIds::All(clues) = &hook.missing_ids else { return false };
        let naming = &self.naming;
        match &hook.event {
            _ if self.transcripts == Transcripts::NoneNamed => false,
            Event::TurnStarted(prompt) if prompt.place.is_on_main_thread() => {
                naming.turns.place_for(clues).is_none()
            }
            Event::WaitStarted(_) => naming.waits.place_for(clues).is_none(),
            Event::CallStarted(..) => !naming.calls.can_name(CallHook::Start, clues),
            Event::CallEnded(..) => !naming.calls.can_name(CallHook::End, clues),
            // The history may yet say how the last turn ended.
            Event::SessionEnded(_) => self.turns.any_running(),
            _ => false,
        }
    }
}
