//! Follows turns, and says when one is over: when it has stopped, its subagents are done, and no
//! request of it is pending.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::call_ids::SLACK;
use super::deadline::Deadline;
use super::forgetting::IsForgotten;
use super::{Output, Session, Transcripts};
use crate::model::event::{Kind, TurnEnd, beside, closing_id, id_in_session};
use crate::model::record::time::{DAY, MILLI, MINUTE, Nanos, SECOND};
use crate::model::record::{EventId, Field, Outcome, Record, Source, event_type};
use crate::model::summary;
use crate::system::queue::{push_bounded, remember, take_first};

/// How long a stopped turn must stay quiet: its transcript lags, and a Stop hook can send the agent
/// back to work.
pub(super) const QUIET: Nanos = 3 * SECOND;
/// The agents give a Stop hook ten minutes, unless it asks for more.
const STOP_HOOK_WAIT: Nanos = 11 * MINUTE;
const REMEMBERED_TRACES: usize = 16;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Turns {
    open: Vec<Turn>,
    pub subagents: Vec<Subagent>,
    /// Links that may come before the turn or subagent that they are about.
    traces: VecDeque<(String, String)>,
    pub dispatches: VecDeque<(String, String)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// The summary so far. Its time is the turn's start.
    summary: Record,
    opened_by: String,
    pub last: Nanos,
    prompted: bool,
    /// Its first event was the end of something, so it had begun at some earlier time.
    began_unseen: bool,
    /// Its latest model request failed.
    failing: bool,
    outcome: Option<Outcome>,
    /// Its history says that it failed, which its agent's Stop does not tell from a good end.
    has_reported_failure: bool,
    /// No Stop hook can send the agent back any more.
    is_closed: bool,
    pub deadline: Deadline,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Subagent {
    /// Where and when it started, with its type.
    pub start: Record,
    pub root_turn: String,
    pub running: bool,
    /// When its transcript showed its final answer.
    pub answered: Option<Nanos>,
}

impl Turn {
    fn id(&self) -> &str {
        self.summary.str(Field::TurnId)
    }

    fn end(&mut self, outcome: Outcome, now: Nanos) {
        self.outcome = Some(outcome);
        self.deadline = Deadline::At(now + QUIET);
    }

    /// Takes an event of the main thread.
    fn follow(&mut self, kind: Kind, record: &Record) {
        let now = record.time;
        self.summary.time = self.summary.time.min(now);
        self.summary.set_some(Field::Model, record.text(Field::Model));
        match kind {
            Kind::TurnStarted if !self.prompted => {
                self.prompted = true;
                self.summary
                    .fill_from(record, &[Field::Trigger, Field::Summary, Field::AgentTrace]);
            }
            Kind::TurnEnded(TurnEnd::Finished) if self.has_reported_failure => {
                self.end(Outcome::Error, now)
            }
            Kind::TurnEnded(TurnEnd::Finished) => self.end(Outcome::Ok, now),
            Kind::TurnEnded(TurnEnd::Failed) => self.end(Outcome::Error, now),
            Kind::TurnEnded(TurnEnd::Interrupted | TurnEnd::Refused) => {
                self.end(Outcome::Interrupted, now)
            }
            _ if kind.is_work() => {
                self.outcome = None;
                self.has_reported_failure = false;
            }
            _ if self.outcome.is_some() => return,
            _ => {}
        }
        self.last = self.last.max(now);
    }

    /// Ends a turn for which no Stop came.
    fn give_up(&mut self, otherwise: Outcome, now: Nanos) {
        self.is_closed = true;
        match self.outcome {
            Some(_) => {}
            None if self.failing => self.end(Outcome::Error, now),
            None if self.prompted => self.end(otherwise, now),
            None => self.end(Outcome::Unknown, now),
        }
    }
}

impl Subagent {
    pub fn id(&self) -> &str {
        self.start.str(Field::AgentId)
    }
}

pub fn take_link(links: &mut VecDeque<(String, String)>, key: &str) -> Option<String> {
    take_first(links, |(known, _)| known == key).map(|(_, value)| value)
}

impl Turns {
    pub fn find(&mut self, turn_id: &str) -> Option<&mut Turn> {
        self.open.iter_mut().rfind(|turn| turn.id() == turn_id)
    }

    pub fn subagent(&self, agent_id: &str) -> Option<&Subagent> {
        self.subagents.iter().find(|subagent| subagent.id() == agent_id)
    }

    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.open.retain(|turn| !is_forgotten(&turn.summary));
        self.subagents.retain(|subagent| !is_forgotten(&subagent.start));
    }

    pub fn has(&self, turn_id: &str) -> bool {
        self.open.iter().rev().any(|turn| turn.id() == turn_id)
    }

    pub fn current(&self) -> Option<&str> {
        self.open.last().map(Turn::id)
    }

    pub fn any_running(&self) -> bool {
        self.any_open_without_outcome() || self.subagents.iter().any(|subagent| subagent.running)
    }

    pub fn any_open_without_outcome(&self) -> bool {
        self.open.iter().any(|turn| turn.outcome.is_none())
    }

    /// Whether the thread that `record` came from is still at work.
    pub fn is_running(&self, record: &Record) -> bool {
        match record.text(Field::AgentId) {
            Some(agent_id) => self.subagent(agent_id).is_some_and(|subagent| subagent.running),
            None => self
                .open
                .iter()
                .any(|turn| turn.outcome.is_none() && turn.id() == record.str(Field::TurnId)),
        }
    }

    /// Ties a subagent's record to its type and to the turn that started it.
    pub fn attribute(&self, record: &mut Record) {
        let Some(subagent) = record.text(Field::AgentId).and_then(|id| self.subagent(id)) else {
            return;
        };
        let is_boundary =
            matches!(record.event_type(), event_type::SUBAGENT_START | event_type::SUBAGENT_STOP);
        record.fill(
            if is_boundary { Field::SubagentType } else { Field::InSubagentType },
            subagent.start.text(Field::SubagentType),
        );
        if record.str(Field::TurnId) != subagent.root_turn {
            record.fill(Field::RootTurnId, Some(subagent.root_turn.as_str()));
        }
    }

    pub fn link_trace(&mut self, turn_id: String, trace: String) {
        if !self.traces.iter().any(|(known, _)| *known == turn_id) {
            push_bounded(&mut self.traces, REMEMBERED_TRACES, (turn_id, trace));
        }
    }

    pub fn link_subagent(&mut self, agent_id: String, tool_use_id: String) {
        take_link(&mut self.dispatches, &agent_id);
        if self.subagent(&agent_id).is_none_or(|subagent| subagent.running) {
            remember(&mut self.dispatches, (agent_id, tool_use_id));
        }
    }

    pub fn note_answer(&mut self, agent_id: &str, at: Nanos, now: Nanos) {
        let mut running = self.subagents.iter_mut().filter(|subagent| subagent.running);
        let Some(subagent) = running.find(|subagent| subagent.id() == agent_id) else { return };
        subagent.answered = Some(at);
        let root_turn = subagent.root_turn.clone();
        // Its SubagentStop hook may be about to come.
        if let Some(turn) = self.find(&root_turn) {
            turn.deadline = Deadline::At(now + QUIET);
        }
    }

    fn is_delegating(&self, turn: &Turn) -> bool {
        let at_work = |subagent: &&Subagent| subagent.running && subagent.answered.is_none();
        self.subagents.iter().filter(at_work).any(|subagent| subagent.root_turn == turn.id())
    }

    fn give_up_all(&mut self, outcome: Outcome, now: Nanos) {
        for turn in &mut self.open {
            turn.give_up(outcome, now);
        }
    }

    pub fn stop_waiting(&mut self, is_ready: impl Fn(&str) -> bool) {
        for turn in self.open.iter_mut().filter(|turn| is_ready(turn.id())) {
            turn.deadline = Deadline::Now;
            turn.is_closed |= turn.outcome.is_some();
        }
    }

    /// The last event of the latest turn that has stopped and has no summary yet.
    pub fn last_stop(&self) -> Option<Nanos> {
        self.open.iter().filter(|turn| turn.outcome.is_some()).map(|turn| turn.last).max()
    }
}

impl Session {
    pub(super) fn follow_turn(&mut self, kind: Kind, record: &Record) {
        let Some(turn_id) = record.root_turn().filter(|_| kind != Kind::SessionEnded) else {
            return;
        };
        let is_on_main_thread = !record.has(Field::AgentId);
        if is_on_main_thread && !self.turns.has(turn_id) {
            self.open_turn(turn_id, kind, record);
        }
        let Some(turn) = self.turns.find(turn_id) else { return };
        if is_on_main_thread {
            turn.follow(kind, record);
        } else {
            turn.last = turn.last.max(record.time);
        }
    }

    /// Opens a turn, unless it has had its summary and this event is no new work in it.
    fn open_turn(&mut self, turn_id: &str, kind: Kind, first: &Record) {
        let mut summary = beside(first, event_type::TURN_SUMMARY, Source::Derived);
        let mut id = id_in_session(first, "turn", turn_id);
        if self.is_done(Some(id)) {
            if !kind.is_work() || kind == Kind::TurnStarted || self.is_done(Some(closing_id(first)))
            {
                return;
            }
            // A slow Stop hook sent the agent back. The stored summary is frozen, so the rest gets
            // its own.
            id = id_in_session(first, "turn", &format!("{turn_id} {}", first.str(Field::EventId)));
            summary.set(Field::Trigger, summary::CONTINUED);
        }
        if kind == Kind::TurnStarted {
            self.turns.give_up_all(Outcome::Unknown, first.time);
            self.end_thread(None, first.time);
        }
        summary.set(Field::EventId, id);
        summary.set_some(Field::AgentTrace, take_link(&mut self.turns.traces, turn_id));
        let opened_by = first.str(Field::EventId).to_owned();
        let began_unseen = matches!(kind, Kind::CallEnded { .. }) || first.has(Field::DurationMs);
        let turn = Turn { summary, opened_by, began_unseen, last: first.time, ..Turn::default() };
        self.turns.open.push(turn);
    }

    /// A turn whose request fails may get no Stop. Its transcript says a moment later whether it
    /// gave up.
    pub(super) fn note_request(&mut self, request: &Record, now: Nanos) {
        let Some(turn) =
            self.turns.find(request.str(Field::TurnId)).filter(|_| !request.has(Field::AgentId))
        else {
            return;
        };
        turn.summary.fill_from(request, &[Field::Model]);
        turn.failing = request.outcome() == Some(Outcome::Error);
        if turn.outcome.is_none() {
            turn.last = turn.last.max(request.time);
            self.look_again = self.look_again.or(turn.failing.then_some(now + SECOND));
        }
    }

    pub(super) fn end_reported_turn(
        &mut self,
        turn_id: &str,
        at: Nanos,
        outcome: Outcome,
        now: Nanos,
    ) {
        let is_imported = self.imported;
        // The hooks of an agent without ids can report a failure as a Stop, before its row is read.
        let overrules_stop = outcome == Outcome::Error && self.naming.is_in_use;
        let slack = if overrules_stop { SLACK } else { 0 };
        let is_not_overtaken = |turn: &&mut Turn| at >= turn.last - slack;
        let Some(turn) = self.turns.find(turn_id).filter(is_not_overtaken) else { return };
        // In a transcript alone, what looks like a turn's end can be followed by its real one.
        let may_end_again = is_imported || overrules_stop;
        if !may_end_again && !matches!(turn.outcome, None | Some(Outcome::Unknown)) {
            return;
        }
        turn.last = turn.last.max(at);
        turn.has_reported_failure = overrules_stop;
        turn.end(outcome, now);
        let is_latest = self.turns.current() == Some(turn_id);
        if outcome == Outcome::Interrupted && is_latest {
            self.interrupt_calls(
                &Record::new(event_type::INTERRUPT, Source::Transcript, at),
                TurnEnd::Interrupted,
            );
        } else if is_latest {
            self.end_thread(None, now);
        }
    }

    pub(super) fn close_turn(&mut self, turn_id: &str, at: Nanos, now: Nanos) {
        let is_imported = self.imported;
        let Some(turn) = self.turns.find(turn_id) else { return };
        turn.is_closed = true;
        // No Stop hook says so in an import, and old versions leave out why a reply ended.
        if is_imported && turn.outcome.is_none() {
            self.end_reported_turn(turn_id, at, Outcome::Ok, now);
        }
        let is_its_own = |request: &Record| {
            !request.has(Field::AgentId) && request.str(Field::TurnId) == turn_id
        };
        self.requests.complete(is_its_own, now + self.patience());
    }

    pub(super) fn give_up_turns(&mut self, outcome: Outcome, at: Nanos) {
        self.force_subagents(|_, _| true, outcome, at);
        self.turns.give_up_all(outcome, at);
    }

    /// Whether a Stop hook may yet continue a turn, and its transcript will tell.
    fn awaits_closing(&self, turn: &Turn) -> bool {
        turn.outcome == Some(Outcome::Ok)
            && !turn.is_closed
            && self.transcripts == Transcripts::BeingRead
            && !self.naming.is_in_use
    }

    pub(super) fn awaits_transcripts(&self) -> bool {
        let mut stopped = self.turns.open.iter().filter(|turn| turn.outcome.is_some());
        let awaits_turn =
            stopped.any(|turn| self.awaits_closing(turn) || self.turns.is_delegating(turn));
        // A subagent can be resumed after the turn that started it.
        let is_outside_turns = |subagent: &Subagent| {
            subagent.running && subagent.answered.is_none() && !self.turns.has(&subagent.root_turn)
        };
        let awaits_subagent = self.last_tick < self.last_seen + DAY
            && self.turns.subagents.iter().any(is_outside_turns);
        self.transcripts == Transcripts::BeingRead && (awaits_turn || awaits_subagent)
    }

    fn turn_due(&self, turn: &Turn) -> Option<Deadline> {
        match turn.outcome {
            _ if self.requests.any_in_turn(turn.id()) => None,
            Some(_) if self.turns.is_delegating(turn) => Some(Deadline::At(turn.last + DAY)),
            Some(_) if self.awaits_closing(turn) => Some(Deadline::At(turn.last + STOP_HOOK_WAIT)),
            Some(_) => Some(turn.deadline),
            None => Some(Deadline::At(turn.last + DAY)),
        }
    }

    pub(super) fn turns_due(&self) -> Option<Deadline> {
        self.turns.open.iter().filter_map(|turn| self.turn_due(turn)).min()
    }

    pub(super) fn summarise_turns(&mut self, now: Nanos) {
        while let Some(at) = self
            .turns
            .open
            .iter()
            .position(|turn| self.turn_due(turn).is_some_and(|due| due.has_passed(now)))
        {
            let (turn_id, last) = (self.turns.open[at].id().to_owned(), self.turns.open[at].last);
            self.close_unstarted_calls(&turn_id);
            self.force_subagents(
                |_, subagent| subagent.root_turn == turn_id,
                Outcome::Abandoned,
                last,
            );
            let mut turn = self.turns.open.remove(at);
            turn.give_up(Outcome::Abandoned, now);
            let mut summary = turn.summary;
            // Without a prompt or the start of any work, as when only notify reports a turn, its
            // start is not known.
            if turn.prompted || turn.last > summary.time && !turn.began_unseen {
                summary.set(Field::TurnWallMs, (turn.last - summary.time) / MILLI);
            }
            summary.time = turn.last;
            summary.set_some(Field::Outcome, turn.outcome);
            let trace = take_link(&mut self.turns.traces, summary.str(Field::TurnId));
            summary.fill(Field::AgentTrace, trace);
            self.enrich(&mut summary);
            self.mark_done(summary.event_id());
            self.output
                .push(Output::TurnEnded { summary, opened_by: EventId::parse(&turn.opened_by) });
        }
    }
}
