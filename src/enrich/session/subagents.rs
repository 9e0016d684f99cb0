//! Follows a session's subagents from their first work to their end.

use super::deadline::Deadline;
use super::open_turns::Subagent;
use super::turn::QUIET;
use super::{Output, Session};
use crate::model::event::{CallAccount, Event, Note, Place, SubagentId, fill};
use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Outcome, Source, event_type};

/// Past this many, those that have stopped are forgotten.
const MAX_SUBAGENTS: usize = 64;

impl Session {
    pub(super) fn follow_subagent(&mut self, event: &mut Event) {
        let Some(id) = event.place().subagent.clone() else { return };
        let running = self.turns.subagents.iter_mut().find(|it| it.running && it.id == id);
        match (running, event) {
            (Some(_), Event::SubagentEnded(stop)) => self.stop_subagent(&id, stop),
            (Some(subagent), event) if event.is_work() => subagent.answered = None,
            (None, event) if event.is_work() => self.start_subagent(id, event.place()),
            _ => {}
        }
    }

    fn start_subagent(&mut self, id: SubagentId, work: &Place) {
        let own_turn =
            work.users_turn().filter(|turn| self.turns.has(turn) || work.root_turn.is_some());
        let root_turn = own_turn.or(self.turns.current()).or(work.users_turn()).cloned();
        let mut start = Note::beside(work, event_type::SUBAGENT_STOP, Source::Derived);
        if self.lacks.subagent_hooks {
            fill(&mut start.place.subagent_type, &self.calls.dispatched_type().cloned());
        }
        let subagents = &mut self.turns.subagents;
        let is_crowded = subagents.len() >= MAX_SUBAGENTS;
        subagents.retain(|known| known.id != id && (known.running || !is_crowded));
        subagents.push(Subagent {
            id: id.clone(),
            start,
            root_turn,
            running: true,
            answered: None,
        });
        if self.turns.dispatch_of(&id).is_none()
            && let Some(call) = self.calls.sole_dispatcher()
        {
            self.turns.link_subagent(id.clone(), call.clone());
        }
        self.output.push(Output::Thread(id));
    }

    /// Stops subagents for which no SubagentStop will come, so that their work keeps its span.
    /// Gives their ids.
    pub(super) fn force_subagents(
        &mut self,
        is_chosen: impl Fn(&Session, &Subagent) -> bool,
        outcome: Outcome,
        at: Nanos,
    ) -> Vec<SubagentId> {
        let running = self.turns.subagents.iter().filter(|subagent| subagent.running);
        let chosen = running.filter(|subagent| is_chosen(self, subagent));
        let starts =
            Vec::from_iter(chosen.map(|it| (it.id.clone(), it.start.clone(), it.answered)));
        let mut stopped = Vec::new();
        for (id, mut stop, answered) in starts {
            let started = stop.place.time;
            let key = format!("{} {started}", &*id);
            stop.event_id = Some(stop.place.id_in_session("subagent", &key));
            stop.place.time = answered.unwrap_or(at).max(started);
            stop.details
                .set(Field::Outcome, if answered.is_some() { Outcome::Ok } else { outcome });
            self.stop_subagent(&id, &mut stop);
            self.emit(stop);
            stopped.push(id);
        }
        stopped
    }

    fn stop_subagent(&mut self, id: &SubagentId, stop: &mut Note) {
        let Some(subagent) = self.turns.subagents.iter_mut().find(|known| known.id == *id) else {
            return;
        };
        let now = stop.place.time;
        subagent.running = false;
        stop.details.set(Field::DurationMs, (now - subagent.start.place.time).max(0) / MILLI);
        if let Some(turn) = subagent.root_turn.clone().and_then(|turn| self.turns.find(&turn)) {
            turn.last = turn.last.max(now);
            turn.deadline = Deadline::At(now + QUIET);
        }
        stop.details.set_some(Field::ParentToolUseId, self.turns.take_dispatch(id).as_deref());
    }

    /// Where no hook need say that a subagent has ended, its call's end does.
    pub(super) fn stop_subagents_of(&mut self, closing: &CallAccount) {
        if !self.lacks.subagent_hooks || closing.details.has(Field::Background) {
            return;
        }
        let is_its_own = |session: &Session, subagent: &Subagent| {
            session
                .turns
                .dispatch_of(&subagent.id)
                .is_some_and(|it| closing.id.as_ref() == Some(it))
        };
        let outcome = closing.outcome.unwrap_or(Outcome::Unknown);
        self.force_subagents(is_its_own, outcome, closing.place.time);
    }

    /// An interrupt takes with it the subagents that a call is waiting for, and not those in the
    /// background.
    pub(super) fn interrupt_subagents(&mut self, interrupt: &Place) -> Vec<SubagentId> {
        let is_awaited = |session: &Session, subagent: &Subagent| {
            let dispatch = session.turns.dispatch_of(&subagent.id);
            match &interrupt.subagent {
                Some(id) => *id == subagent.id,
                None => dispatch.is_some_and(|call| session.calls.is_open(call)),
            }
        };
        self.force_subagents(is_awaited, Outcome::Interrupted, interrupt.time)
    }

    /// Whether a subagent's transcript can still have anything that a turn waits for.
    pub fn is_subagent_of_interest(&self, id: &SubagentId) -> bool {
        self.turns.subagent(id).is_some_and(|it| it.running || self.turns.has_turn_of(it))
    }
}
