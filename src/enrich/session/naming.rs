//! Holds the hooks of an agent that sends no ids until its history has given them.
//!
//! Such a hook then has the ids that an import gives the same thing. Hooks leave in the order in
//! which they came. One whose history stays silent leaves after a few seconds, with ids that the
//! session makes.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::call_ids::{CallIds, SLACK};
use super::forgetting::IsForgotten;
use super::{Output, Session, Transcripts};
use crate::model::event::{Announcement, Clues, Event, Kind, MissingIds};
use crate::model::record::time::{MILLI, Nanos, SECOND};
use crate::model::record::{Field, Outcome, Record};
use crate::system::queue::{remember, take_first};

/// A prompt's row is written only when the agent is ready to ask its model.
const PROMPT_WAIT: Nanos = 10 * SECOND;
const ROW_WAIT: Nanos = 3 * SECOND;
/// A row that is on its way takes no longer than this to reach the disk.
const USUAL_DELAY: Nanos = 1200 * MILLI;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Naming {
    /// The session has had a hook without ids.
    pub is_in_use: bool,
    pub calls: CallIds,
    held: VecDeque<HeldHook>,
    turns: AnnouncedIds,
    /// The ids of the calls for which permission was asked.
    waits: AnnouncedIds,
    /// In a backlog the history is read a little ahead, and can end a turn before its prompt's hook.
    early_ends: VecDeque<TurnEnding>,
    /// It can also give the answer to a wait before the hook of its call, here by the call's id.
    early_answers: VecDeque<(String, Nanos)>,
}

#[derive(Debug, Serialize, Deserialize)]
struct TurnEnding {
    turn_id: String,
    at: Nanos,
    outcome: Outcome,
}

#[derive(Debug, Serialize, Deserialize)]
struct HeldHook {
    kind: Kind,
    record: Record,
    missing_ids: MissingIds,
}

impl HeldHook {
    fn deadline(&self) -> Nanos {
        let wait = match self.kind {
            Kind::TurnStarted => PROMPT_WAIT,
            Kind::SessionEnded => USUAL_DELAY,
            _ => ROW_WAIT,
        };
        self.record.time.saturating_add(wait)
    }

    fn starts_turn(&self) -> bool {
        self.kind == Kind::TurnStarted && !self.record.has(Field::AgentId)
    }
}

/// Ids that no hook has taken yet, each with its time.
#[derive(Debug, Default, Serialize, Deserialize)]
struct AnnouncedIds(VecDeque<(Nanos, String)>);

impl AnnouncedIds {
    fn place_for(&self, clues: &Clues) -> Option<usize> {
        self.0.iter().position(|(at, _)| *at >= clues.sent_at - SLACK)
    }

    /// Takes the id that is due to a hook, and drops the older ones, whose hooks never came.
    fn take(&mut self, clues: &Clues) -> Option<String> {
        let place = self.place_for(clues)?;
        self.0.drain(..=place).next_back().map(|(_, id)| id)
    }
}

impl Naming {
    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.held.retain(|hook| !is_forgotten(&hook.record));
        self.calls.forget(is_forgotten);
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn deadline(&self) -> Option<Nanos> {
        self.held.front().map(HeldHook::deadline)
    }

    pub fn keep_early_answer(&mut self, tool_use_id: &str, at: Nanos) {
        let is_announced = self.waits.0.iter().any(|(_, announced)| announced == tool_use_id);
        if is_announced {
            remember(&mut self.early_answers, (tool_use_id.to_owned(), at));
        }
    }

    pub fn take_early_answer(&mut self, tool_use_id: &str) -> Option<Nanos> {
        take_first(&mut self.early_answers, |(id, _)| id == tool_use_id).map(|(_, at)| at)
    }

    /// By when the rows that the held hooks wait for are usually written.
    pub fn rows_expected_by(&self, now: Nanos) -> Option<Nanos> {
        self.held.back().map(|hook| hook.record.time.min(now) + USUAL_DELAY)
    }
}

impl Session {
    pub(super) fn hold(&mut self, event: Event) {
        let Event { kind, record, evidence, missing_ids, .. } = event;
        let now = record.time;
        if let MissingIds::All(clues) = &missing_ids {
            self.naming.is_in_use = true;
            self.first_seen.get_or_insert(clues.sent_at.min(now));
        }
        self.last_seen = self.last_seen.max(now);
        if let Some(agent_id) =
            record.text(Field::AgentId).filter(|_| kind == Kind::SubagentStarted)
        {
            // Its own hooks may name no session, and can come while this one is held.
            self.output.push(Output::Thread(agent_id.to_owned()));
        }
        self.naming.held.push_back(HeldHook { kind, record, missing_ids });
        self.release_hooks(|_| false);
        for item in evidence {
            self.learn(item, now);
        }
    }

    pub(super) fn take_announcement(&mut self, announcement: Announcement) {
        let naming = &mut self.naming;
        match announcement {
            Announcement::Turn { turn_id, at } => remember(&mut naming.turns.0, (at, turn_id)),
            Announcement::Wait { tool_use_id, at } => {
                remember(&mut naming.waits.0, (at, tool_use_id))
            }
            Announcement::Call { record, input } => {
                self.calls.expect_result(record.str(Field::ToolUseId).to_owned());
                naming.calls.announce(record, input);
            }
        }
        self.release_hooks(|_| false);
    }

    /// Keeps the end of a turn whose hook has not come yet. Says whether it did.
    pub(super) fn keep_early_end(&mut self, turn_id: &str, at: Nanos, outcome: Outcome) -> bool {
        let is_early = self.naming.turns.0.iter().any(|(_, announced)| announced == turn_id);
        if is_early {
            let ending = TurnEnding { turn_id: turn_id.to_owned(), at, outcome };
            remember(&mut self.naming.early_ends, ending);
        }
        is_early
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
            && let Some(hook) = self.naming.held.pop_front()
        {
            let event = self.name_hook(hook);
            self.accept(event);
            self.apply_early_end();
        }
    }

    fn must_wait(&self, hook: &HeldHook) -> bool {
        let MissingIds::All(clues) = &hook.missing_ids else { return false };
        match hook.kind {
            _ if self.transcripts == Transcripts::NoneNamed => false,
            _ if hook.starts_turn() => self.naming.turns.place_for(clues).is_none(),
            Kind::WaitStarted => self.naming.waits.place_for(clues).is_none(),
            Kind::CallStarted(_) | Kind::CallEnded { .. } => {
                !self.naming.calls.can_name(hook.kind, clues)
            }
            // The history may yet say how the last turn ended.
            Kind::SessionEnded => self.turns.any_running(),
            _ => false,
        }
    }

    fn name_hook(&mut self, hook: HeldHook) -> Event {
        let starts_turn = hook.starts_turn();
        let HeldHook { kind, mut record, missing_ids } = hook;
        let naming = &mut self.naming;
        if let MissingIds::All(clues) = &missing_ids {
            match kind {
                _ if starts_turn => {
                    record.set_some(Field::TurnId, naming.turns.take(clues));
                    naming.calls.forget_before(clues.sent_at);
                }
                Kind::WaitStarted => record.set_some(Field::ToolUseId, naming.waits.take(clues)),
                Kind::CallStarted(_) | Kind::CallEnded { .. } => {
                    naming.calls.name_hook(kind, clues, &mut record)
                }
                _ => {}
            }
        }
        Event { kind, missing_ids, ..Event::of(record) }
    }
}
