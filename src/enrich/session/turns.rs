//! Follows turns, and says when one is over: when it has stopped, its subagents are done, and no
//! request of it is pending.

use super::call_ids::SLACK;
use super::deadline::Deadline;
use super::open_turns::Subagent;
use super::turn::Turn;
use super::{Mode, Output, Session, Transcripts};
use crate::model::event::{Event, Note, Place, Request, TurnEnd, TurnId, fill};
use crate::model::record::time::{DAY, MINUTE, Nanos, SECOND};
use crate::model::record::{Field, Outcome, Source, event_type};
use crate::model::summary;

/// The agents give a Stop hook ten minutes, unless it asks for more.
const STOP_HOOK_WAIT: Nanos = 11 * MINUTE;

impl Session {
    pub(super) fn follow_turn(&mut self, event: &Event) {
        let place = event.place();
        let Some(id) = place.users_turn() else { return };
        if place.is_on_main_thread() && !self.turns.has(id) {
            self.open_turn(id, event);
        }
        match self.turns.find(id) {
            Some(turn) if place.is_on_main_thread() => turn.follow(event),
            Some(turn) => turn.last = turn.last.max(place.time),
            None => {}
        }
    }

    fn open_turn(&mut self, id: &TurnId, first: &Event) {
        let Some(mut summary) = self.new_summary(id, first) else { return };
        if let Event::TurnStarted(prompt) = first {
            self.turns.give_up_all(Outcome::Unknown, prompt.place.time);
            self.end_thread(None, prompt.place.time);
        }
        summary.details.set_some(Field::AgentTrace, self.turns.take_trace(id).as_deref());
        self.turns.open.push(Turn::new(id.clone(), summary, first));
    }

    /// Gives `None` if the turn has had its summary, and this event is no new work in it.
    fn new_summary(&self, id: &TurnId, first: &Event) -> Option<Note> {
        let place = first.place();
        let mut summary = Note::beside(place, event_type::TURN_SUMMARY, Source::Derived);
        summary.place.subagent_type = None;
        let mut event_id = place.id_in_session("turn", id);
        if self.is_done(event_id) {
            let is_new_work = match first {
                Event::TurnStarted(_) => false,
                Event::CallStarted(call, _) => !self.is_done(call.closing_id()),
                other => other.is_work(),
            };
            if !is_new_work {
                return None;
            }
            // A slow Stop hook sent the agent back. The stored summary is frozen, so the rest gets
            // its own.
            let key = format!("{} {}", &**id, first.note().event_key());
            event_id = place.id_in_session("turn", &key);
            summary.details.set(Field::Trigger, summary::CONTINUED);
        }
        summary.event_id = Some(event_id);
        Some(summary)
    }

    /// A turn whose request fails may get no Stop. Its transcript says a moment later whether it
    /// gave up.
    pub(super) fn note_request(&mut self, request: &Request, now: Nanos) {
        let place = &request.place;
        let own_turn = place.turn.as_ref().filter(|_| place.is_on_main_thread());
        let Some(turn) = own_turn.and_then(|id| self.turns.find(id)) else { return };
        fill(&mut turn.summary.place.model, &place.model);
        turn.failing = request.outcome == Some(Outcome::Error);
        if turn.is_running() {
            turn.last = turn.last.max(place.time);
            self.look_again = self.look_again.or(turn.failing.then_some(now + SECOND));
        }
    }

    /// A history says that a turn ended at `at`.
    pub(super) fn end_reported_turn(
        &mut self,
        id: &TurnId,
        at: Nanos,
        outcome: Outcome,
        now: Nanos,
    ) {
        // Some hooks report a failure as a Stop, which can come before the failure's row is read.
        let overrules_stop = outcome == Outcome::Error && self.lacks.failure_hooks;
        let slack = if overrules_stop { SLACK } else { 0 };
        // In a transcript alone, what looks like a turn's end can be followed by its real one.
        let may_end_again = self.mode == Mode::Import || overrules_stop;
        let Some(turn) = self.turns.find(id) else { return };
        let has_gone_on = at < turn.last - slack;
        let has_ended = !matches!(turn.outcome, None | Some(Outcome::Unknown));
        if has_gone_on || has_ended && !may_end_again {
            return;
        }
        turn.last = turn.last.max(at);
        turn.has_reported_failure = overrules_stop;
        turn.end(outcome, now);
        if self.turns.current() != Some(id) {
            return;
        }
        if !has_ended {
            self.attention.end_turn(at);
        }
        if outcome == Outcome::Interrupted {
            let place = Place { time: at, ..Place::default() };
            let interrupt = Note::new(event_type::INTERRUPT, Source::Transcript, place);
            self.interrupt_thread(&interrupt, TurnEnd::Interrupted);
        } else {
            self.end_thread(None, now);
        }
    }

    /// A history says that the turn's Stop hooks have let it end.
    pub(super) fn close_turn(&mut self, id: &TurnId, at: Nanos, now: Nanos) {
        let Some(turn) = self.turns.find(id) else { return };
        turn.is_closed = true;
        // No Stop hook says so in an import, and old versions leave out why a reply ended.
        if self.mode == Mode::Import && turn.is_running() {
            self.end_reported_turn(id, at, Outcome::Ok, now);
        }
        let is_its_own = |request: &Request| {
            request.place.is_on_main_thread() && request.place.turn.as_ref() == Some(id)
        };
        self.requests.complete(is_its_own, now + self.patience());
    }

    /// Whether a Stop hook may yet continue a turn, and its transcript will tell.
    fn awaits_closing(&self, turn: &Turn) -> bool {
        turn.outcome == Some(Outcome::Ok)
            && !turn.is_closed
            && self.transcripts == Transcripts::BeingRead
            && !self.lacks.turn_closings
    }

    pub(super) fn awaits_transcripts(&self) -> bool {
        let mut stopped = self.turns.open.iter().filter(|turn| !turn.is_running());
        let awaits_turn =
            stopped.any(|turn| self.awaits_closing(turn) || self.turns.is_delegating(turn));
        // A subagent can be resumed after the turn that started it.
        let is_outside_turns = |it: &Subagent| it.is_at_work() && !self.turns.has_turn_of(it);
        let awaits_subagent = self.last_tick < self.last_seen + DAY
            && self.turns.subagents.iter().any(is_outside_turns);
        self.transcripts == Transcripts::BeingRead && (awaits_turn || awaits_subagent)
    }

    /// When a turn gets its summary. While one of its requests is pending, it gets none.
    pub(super) fn turn_due(&self, turn: &Turn) -> Option<Deadline> {
        if self.requests.any_in_turn(&turn.id) {
            None
        } else if turn.is_running() || self.turns.is_delegating(turn) {
            Some(Deadline::At(turn.last + DAY))
        } else if self.awaits_closing(turn) {
            Some(Deadline::At(turn.last + STOP_HOOK_WAIT))
        } else {
            Some(turn.deadline)
        }
    }

    pub(super) fn summarise_due_turns(&mut self, now: Nanos) {
        let is_due = |session: &Session, turn: &Turn| {
            session.turn_due(turn).is_some_and(|due| due.has_passed(now))
        };
        while let Some(at) = self.turns.open.iter().position(|turn| is_due(self, turn)) {
            self.summarise_turn(at, now);
        }
    }

    fn summarise_turn(&mut self, at: usize, now: Nanos) {
        let (id, last) = (self.turns.open[at].id.clone(), self.turns.open[at].last);
        self.close_unstarted_calls(&id);
        let is_its_own =
            |_: &Session, subagent: &Subagent| subagent.root_turn.as_ref() == Some(&id);
        self.force_subagents(is_its_own, Outcome::Abandoned, last);

        let mut turn = self.turns.open.remove(at);
        turn.give_up(Outcome::Abandoned, now);
        let opened_by = turn.opened_by;
        let mut summary = turn.into_summary();
        summary.details.fill(Field::AgentTrace, self.turns.take_trace(&id).as_deref());
        self.inherit(&mut summary.place);
        summary.event_id.into_iter().for_each(|id| self.mark_done(id));
        self.output.push(Output::TurnEnded { summary: summary.into(), opened_by });
    }
}
