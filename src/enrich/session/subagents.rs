//! Follows a session's subagents from their first work to their end.

use super::deadline::Deadline;
use super::turns::{QUIET, Subagent, take_link};
use super::{Output, Session};
use crate::model::event::{Kind, beside, id_in_session};
use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Outcome, Record, Source, event_type};
use crate::system::queue::remember;

/// Past this many, those that have stopped are forgotten.
const MAX_SUBAGENTS: usize = 64;

impl Session {
    pub(super) fn follow_subagent(&mut self, kind: Kind, record: &mut Record) {
        let Some(agent_id) = record.text(Field::AgentId) else { return };
        let mut subagents = self.turns.subagents.iter_mut();
        match subagents.find(|known| known.running && known.id() == agent_id) {
            Some(_) if kind == Kind::SubagentEnded => self.stop_subagent(record),
            Some(subagent) if kind.is_work() => subagent.answered = None,
            None if kind.is_work() => self.start_subagent(record),
            _ => {}
        }
    }

    fn start_subagent(&mut self, work: &Record) {
        let agent_id = work.str(Field::AgentId);
        let own_turn =
            work.root_turn().filter(|turn| self.turns.has(turn) || work.has(Field::RootTurnId));
        let root_turn = own_turn.or(self.turns.current()).or(work.root_turn());
        let root_turn = root_turn.unwrap_or_default().to_owned();
        let mut start = beside(work, event_type::SUBAGENT_STOP, Source::Derived);
        let subagent_type = work.text(Field::SubagentType).or(work.text(Field::InSubagentType));
        let asked_for = self.calls.dispatched_type().filter(|_| self.naming.is_in_use);
        start.set_some(Field::SubagentType, subagent_type.or(asked_for));
        start.remove(Field::InSubagentType);
        let is_linked = self.turns.dispatches.iter().any(|(id, _)| id == agent_id);
        if !is_linked && let Some(call) = self.calls.sole_dispatcher() {
            remember(&mut self.turns.dispatches, (agent_id.to_owned(), call.to_owned()));
        }
        let subagents = &mut self.turns.subagents;
        let is_crowded = subagents.len() >= MAX_SUBAGENTS;
        subagents.retain(|known| known.id() != agent_id && (known.running || !is_crowded));
        subagents.push(Subagent { start, root_turn, running: true, answered: None });
        self.output.push(Output::Thread(agent_id.to_owned()));
    }

    /// Stops subagents for which no SubagentStop will come, so that their work keeps its span.
    /// Gives their ids.
    pub(super) fn force_subagents(
        &mut self,
        is_chosen: impl Fn(&Session, &Subagent) -> bool,
        outcome: Outcome,
        at: Nanos,
    ) -> Vec<String> {
        let running = self.turns.subagents.iter().filter(|subagent| subagent.running);
        let chosen = running.filter(|subagent| is_chosen(self, subagent));
        let starts: Vec<_> = chosen.map(|it| (it.start.clone(), it.answered)).collect();
        let mut stopped = Vec::new();
        for (mut stop, answered) in starts {
            let agent_id = stop.str(Field::AgentId).to_owned();
            let key = format!("{agent_id} {}", stop.time);
            stop.set(Field::EventId, id_in_session(&stop, "subagent", &key));
            stop.time = answered.unwrap_or(at).max(stop.time);
            stop.set(Field::Outcome, if answered.is_some() { Outcome::Ok } else { outcome });
            self.stop_subagent(&mut stop);
            self.emit(stop);
            stopped.push(agent_id);
        }
        stopped
    }

    fn stop_subagent(&mut self, stop: &mut Record) {
        let Some(subagent) =
            self.turns.subagents.iter_mut().find(|known| known.id() == stop.str(Field::AgentId))
        else {
            return;
        };
        subagent.running = false;
        stop.set(Field::DurationMs, (stop.time - subagent.start.time).max(0) / MILLI);
        stop.set_some(Field::ParentToolUseId, take_link(&mut self.turns.dispatches, subagent.id()));
        let root_turn = subagent.root_turn.clone();
        if let Some(turn) = self.turns.find(&root_turn) {
            turn.last = turn.last.max(stop.time);
            turn.deadline = Deadline::At(stop.time + QUIET);
        }
    }

    /// Where hooks have no ids, none need say that a subagent has ended. Its call's end does.
    pub(super) fn stop_subagents_of(&mut self, closing: &Record) {
        if !self.naming.is_in_use || closing.has(Field::Background) {
            return;
        }
        let is_its_own = |session: &Session, subagent: &Subagent| {
            let mut dispatches = session.turns.dispatches.iter();
            dispatches
                .any(|(id, call)| id == subagent.id() && call == closing.str(Field::ToolUseId))
        };
        let outcome = closing.outcome().unwrap_or(Outcome::Unknown);
        self.force_subagents(is_its_own, outcome, closing.time);
    }

    /// An interrupt takes with it the subagents that a call is waiting for, and not those in the
    /// background.
    pub(super) fn interrupt_subagents(&mut self, interrupt: &Record) -> Vec<String> {
        let awaited = |session: &Session, subagent: &Subagent| {
            let dispatch = session.turns.dispatches.iter().find(|(id, _)| id == subagent.id());
            match interrupt.text(Field::AgentId) {
                Some(agent_id) => agent_id == subagent.id(),
                None => dispatch.is_some_and(|(_, call)| session.calls.is_open(call)),
            }
        };
        self.force_subagents(awaited, Outcome::Interrupted, interrupt.time)
    }

    /// Whether a subagent's transcript can still have anything that a turn waits for.
    pub fn is_subagent_of_interest(&self, agent_id: &str) -> bool {
        self.turns.subagent(agent_id).is_some_and(|it| it.running || self.turns.has(&it.root_turn))
    }
}
