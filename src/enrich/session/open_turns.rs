//! Holds a session's turns that have no summary yet, with their subagents.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::deadline::Deadline;
use super::forgetting::IsForgotten;
use super::turn::{QUIET, Turn};
use crate::model::event::{CallId, Name, Note, Place, SubagentId, TurnId, fill};
use crate::model::record::Outcome;
use crate::model::record::time::Nanos;
use crate::system::queue::{push_bounded, remember, take_first};

const REMEMBERED_TRACES: usize = 16;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Turns {
    pub open: Vec<Turn>,
    pub subagents: Vec<Subagent>,
    /// Links that may come before the turn or subagent that they are about.
    traces: VecDeque<(TurnId, Name)>,
    dispatches: VecDeque<(SubagentId, CallId)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Subagent {
    pub id: SubagentId,
    /// Where and when it started, with its type.
    pub start: Note,
    pub root_turn: Option<TurnId>,
    pub running: bool,
    /// When its transcript showed its final answer.
    pub answered: Option<Nanos>,
}

impl Subagent {
    pub fn is_at_work(&self) -> bool {
        self.running && self.answered.is_none()
    }
}

impl Turns {
    pub fn find(&mut self, id: &TurnId) -> Option<&mut Turn> {
        self.open.iter_mut().rfind(|turn| turn.id == *id)
    }

    pub fn has(&self, id: &TurnId) -> bool {
        self.open.iter().rev().any(|turn| turn.id == *id)
    }

    pub fn current(&self) -> Option<&TurnId> {
        self.open.last().map(|turn| &turn.id)
    }

    pub fn subagent(&self, id: &SubagentId) -> Option<&Subagent> {
        self.subagents.iter().find(|subagent| subagent.id == *id)
    }

    /// Whether the turn that started a subagent has yet to get its summary.
    pub fn has_turn_of(&self, subagent: &Subagent) -> bool {
        subagent.root_turn.as_ref().is_some_and(|turn| self.has(turn))
    }

    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.open.retain(|turn| !is_forgotten(&turn.summary.place));
        self.subagents.retain(|subagent| !is_forgotten(&subagent.start.place));
    }

    pub fn any_running(&self) -> bool {
        self.open.iter().any(Turn::is_running) || self.subagents.iter().any(|it| it.running)
    }

    /// Whether the thread of a place is still at work.
    pub fn is_running(&self, place: &Place) -> bool {
        let is_its_turn = |turn: &Turn| place.turn.as_ref() == Some(&turn.id);
        match &place.subagent {
            Some(id) => self.subagent(id).is_some_and(|subagent| subagent.running),
            None => self.open.iter().any(|turn| turn.is_running() && is_its_turn(turn)),
        }
    }

    pub fn is_delegating(&self, turn: &Turn) -> bool {
        let mut at_work = self.subagents.iter().filter(|subagent| subagent.is_at_work());
        at_work.any(|subagent| subagent.root_turn.as_ref() == Some(&turn.id))
    }

    /// Ties a place in a subagent to its type and to the turn that started it.
    pub fn attribute(&self, place: &mut Place) {
        let Some(subagent) = place.subagent.as_ref().and_then(|id| self.subagent(id)) else {
            return;
        };
        fill(&mut place.subagent_type, &subagent.start.place.subagent_type);
        if place.turn != subagent.root_turn {
            fill(&mut place.root_turn, &subagent.root_turn);
        }
    }

    pub fn link_trace(&mut self, turn: TurnId, trace: Name) {
        if !self.traces.iter().any(|(known, _)| *known == turn) {
            push_bounded(&mut self.traces, REMEMBERED_TRACES, (turn, trace));
        }
    }

    pub fn take_trace(&mut self, turn: &TurnId) -> Option<Name> {
        take_first(&mut self.traces, |(known, _)| known == turn).map(|(_, trace)| trace)
    }

    /// Takes note of the call that has started a subagent.
    pub fn link_subagent(&mut self, id: SubagentId, call: CallId) {
        self.take_dispatch(&id);
        if self.subagent(&id).is_none_or(|subagent| subagent.running) {
            remember(&mut self.dispatches, (id, call));
        }
    }

    pub fn dispatch_of(&self, id: &SubagentId) -> Option<&CallId> {
        self.dispatches.iter().find(|(known, _)| known == id).map(|(_, call)| call)
    }

    pub fn take_dispatch(&mut self, id: &SubagentId) -> Option<CallId> {
        take_first(&mut self.dispatches, |(known, _)| known == id).map(|(_, call)| call)
    }

    pub fn note_answer(&mut self, id: &SubagentId, at: Nanos, now: Nanos) {
        let mut running = self.subagents.iter_mut().filter(|subagent| subagent.running);
        let Some(subagent) = running.find(|subagent| subagent.id == *id) else { return };
        subagent.answered = Some(at);
        // Its SubagentStop hook may be about to come.
        if let Some(turn) = subagent.root_turn.clone().and_then(|turn| self.find(&turn)) {
            turn.deadline = Deadline::At(now + QUIET);
        }
    }

    pub fn give_up_all(&mut self, outcome: Outcome, now: Nanos) {
        for turn in &mut self.open {
            turn.give_up(outcome, now);
        }
    }

    pub fn stop_waiting(&mut self, is_ready: impl Fn(&TurnId) -> bool) {
        for turn in self.open.iter_mut().filter(|turn| is_ready(&turn.id)) {
            turn.deadline = Deadline::Now;
            turn.is_closed |= !turn.is_running();
        }
    }

    /// The last event of the latest turn that has stopped and has no summary yet.
    pub fn last_stop(&self) -> Option<Nanos> {
        self.open.iter().filter(|turn| !turn.is_running()).map(|turn| turn.last).max()
    }
}
