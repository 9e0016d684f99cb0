//! Follows turns and the subagents that they start, and says when a turn is over.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Output, Session, remember, summary};
use crate::agents::observation::{beside, closing_id, id_in_session};
use crate::record::time::{DAY, MILLI, MINUTE, Nanos, SECOND};
use crate::record::{EventId, Field, Outcome, Record, Source, event};

/// How long a stopped turn must stay quiet: its transcript lags, and a Stop hook can send the agent back to work.
const QUIET: Nanos = 3 * SECOND;
/// The agents give a Stop hook ten minutes, unless it asks for more.
const STOP_HOOK_WAIT: Nanos = 11 * MINUTE;
const MAX_SUBAGENTS: usize = 64;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Turns {
    open: Vec<Turn>,
    subagents: Vec<Subagent>,
    /// Links that may come before the turn or subagent that they are about.
    traces: VecDeque<(String, String)>,
    dispatches: VecDeque<(String, String)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Turn {
    /// The summary so far. Its time is the turn's start.
    summary: Record,
    opened_by: String,
    last: Nanos,
    prompted: bool,
    /// Its latest model request failed.
    failing: bool,
    outcome: Option<Outcome>,
    /// No Stop hook can send the agent back any more.
    is_closed: bool,
    deadline: Nanos,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Subagent {
    /// Where and when it started, with its type.
    start: Record,
    root_turn: String,
    running: bool,
    /// When its transcript showed its final answer.
    answered: Option<Nanos>,
}

impl Turn {
    fn id(&self) -> &str {
        self.summary.str(Field::TurnId)
    }

    fn end(&mut self, outcome: Outcome, now: Nanos) {
        (self.outcome, self.deadline) = (Some(outcome), now + QUIET);
    }

    /// Ends a turn for which no Stop came.
    fn give_up(&mut self, otherwise: Outcome, now: Nanos) {
        self.is_closed = true;
        if self.outcome.is_none() {
            self.end(
                if self.failing {
                    Outcome::Error
                } else if self.prompted {
                    otherwise
                } else {
                    Outcome::Unknown
                },
                now,
            );
        }
    }
}

impl Subagent {
    fn id(&self) -> &str {
        self.start.str(Field::AgentId)
    }
}

fn take_link(links: &mut VecDeque<(String, String)>, key: &str) -> Option<String> {
    links.remove(links.iter().position(|(known, _)| known == key)?).map(|(_, value)| value)
}

fn is_work(record: &Record) -> bool {
    matches!(
        record.event_type(),
        event::PROMPT | event::PRE_TOOL | event::SUBAGENT_START | "PreModelRequest"
    )
}

impl Turns {
    fn find(&mut self, turn_id: &str) -> Option<&mut Turn> {
        self.open.iter_mut().rfind(|turn| turn.id() == turn_id)
    }

    fn subagent(&self, agent_id: &str) -> Option<&Subagent> {
        self.subagents.iter().find(|subagent| subagent.id() == agent_id)
    }

    pub fn has(&self, turn_id: &str) -> bool {
        self.open.iter().rev().any(|turn| turn.id() == turn_id)
    }

    pub fn current(&self) -> Option<&str> {
        self.open.last().map(Turn::id)
    }

    pub fn any_running(&self) -> bool {
        self.open.iter().any(|turn| turn.outcome.is_none())
            || self.subagents.iter().any(|subagent| subagent.running)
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
            matches!(record.event_type(), event::SUBAGENT_START | event::SUBAGENT_STOP);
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
            self.traces.drain(..self.traces.len().saturating_sub(15));
            self.traces.push_back((turn_id, trace));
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
            turn.deadline = now + QUIET;
        }
    }

    fn is_delegating(&self, turn: &Turn) -> bool {
        let at_work = |subagent: &&Subagent| subagent.running && subagent.answered.is_none();
        self.subagents.iter().filter(at_work).any(|subagent| subagent.root_turn == turn.id())
    }

    pub fn stop_waiting(&mut self, is_ready: impl Fn(&str) -> bool) {
        for turn in self.open.iter_mut().filter(|turn| is_ready(turn.id())) {
            turn.deadline = Nanos::MIN;
            turn.is_closed |= turn.outcome.is_some();
        }
    }

    /// The last event of the latest turn that has stopped and has no summary yet.
    pub fn last_stop(&self) -> Option<Nanos> {
        self.open.iter().filter(|turn| turn.outcome.is_some()).map(|turn| turn.last).max()
    }
}

impl Session {
    pub(super) fn follow_subagent(&mut self, record: &mut Record) {
        let Some(agent_id) = record.text(Field::AgentId).map(str::to_owned) else { return };
        let running = self.turns.subagent(&agent_id).is_some_and(|subagent| subagent.running);
        if record.event_type() == event::SUBAGENT_STOP && running {
            self.stop_subagent(record);
        } else if is_work(record) && !running {
            let own_turn = record
                .root_turn()
                .filter(|turn| self.turns.has(turn) || record.has(Field::RootTurnId));
            let root_turn = own_turn
                .or(self.turns.current())
                .or(record.root_turn())
                .unwrap_or_default()
                .to_owned();
            let mut start = beside(record, event::SUBAGENT_STOP, Source::Derived);
            start.set_some(
                Field::SubagentType,
                record.text(Field::SubagentType).or(record.text(Field::InSubagentType)),
            );
            start.remove(Field::InSubagentType);
            if let Some(call) = self
                .calls
                .sole_dispatcher()
                .filter(|_| !self.turns.dispatches.iter().any(|(id, _)| *id == agent_id))
            {
                remember(&mut self.turns.dispatches, (agent_id.clone(), call.to_owned()));
            }
            let subagents = &mut self.turns.subagents;
            let crowded = subagents.len() >= MAX_SUBAGENTS;
            subagents.retain(|known| known.id() != agent_id && (known.running || !crowded));
            subagents.push(Subagent { start, root_turn, running: true, answered: None });
            self.output.push(Output::Thread(agent_id));
        } else if is_work(record) {
            let same = self.turns.subagents.iter_mut().find(|known| known.id() == agent_id);
            if let Some(subagent) = same {
                subagent.answered = None;
            }
        }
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
            (turn.last, turn.deadline) = (turn.last.max(stop.time), stop.time + QUIET);
        }
    }

    /// Stops subagents for which no SubagentStop will come, so that their work keeps its span.
    fn force_subagents(
        &mut self,
        chosen: impl Fn(&Session, &Subagent) -> bool,
        outcome: Outcome,
        at: Nanos,
    ) -> Vec<String> {
        let running = self
            .turns
            .subagents
            .iter()
            .filter(|subagent| subagent.running && chosen(self, subagent));
        let starts: Vec<_> = running.map(|it| (it.start.clone(), it.answered)).collect();
        let stop = |(mut stop, answered): (Record, Option<Nanos>)| {
            let agent_id = stop.str(Field::AgentId).to_owned();
            stop.set(
                Field::EventId,
                id_in_session(&stop, "subagent", &format!("{agent_id} {}", stop.time)),
            );
            stop.time = answered.unwrap_or(at).max(stop.time);
            stop.set(Field::Outcome, if answered.is_some() { Outcome::Ok } else { outcome });
            self.stop_subagent(&mut stop);
            self.emit(stop);
            agent_id
        };
        starts.into_iter().map(stop).collect()
    }

    /// An interrupt takes with it the subagents that a call is waiting for, and not those in the background.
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

    fn is_new_work(&self, record: &Record) -> bool {
        is_work(record)
            && record.event_type() != event::PROMPT
            && !self.is_done(Some(closing_id(record)))
    }

    pub(super) fn follow_turn(&mut self, record: &Record) {
        let Some(turn_id) =
            record.root_turn().filter(|_| record.event_type() != event::SESSION_END)
        else {
            return;
        };
        let (now, on_main_thread) = (record.time, !record.has(Field::AgentId));
        if !self.turns.has(turn_id) {
            let mut id = id_in_session(record, "turn", turn_id);
            let summarised = self.is_done(Some(id));
            if !on_main_thread || summarised && !self.is_new_work(record) {
                return;
            }
            if record.event_type() == event::PROMPT {
                self.turns.open.iter_mut().for_each(|turn| turn.give_up(Outcome::Unknown, now));
                self.end_thread(None, now);
            }
            let mut summary = beside(record, event::TURN_SUMMARY, Source::Derived);
            if summarised {
                // A slow Stop hook sent the agent back. The stored summary is frozen, so the rest gets its own.
                id = id_in_session(
                    record,
                    "turn",
                    &format!("{turn_id} {}", record.str(Field::EventId)),
                );
                summary.set(Field::Trigger, summary::CONTINUED);
            }
            summary.set(Field::EventId, id);
            summary.set_some(Field::AgentTrace, take_link(&mut self.turns.traces, turn_id));
            self.turns.open.push(Turn {
                summary,
                opened_by: record.str(Field::EventId).to_owned(),
                last: now,
                ..Turn::default()
            });
        }
        let Some(turn) = self.turns.find(turn_id) else { return };
        if on_main_thread {
            turn.summary.time = turn.summary.time.min(now);
            turn.summary.set_some(Field::Model, record.text(Field::Model));
            match record.event_type() {
                event::PROMPT if !turn.prompted => {
                    turn.prompted = true;
                    turn.summary.fill_from(record, &[Field::Trigger, Field::Summary]);
                }
                event::STOP => turn.end(Outcome::Ok, now),
                event::STOP_FAILURE => turn.end(Outcome::Error, now),
                event::INTERRUPT => turn.end(Outcome::Interrupted, now),
                _ if is_work(record) => turn.outcome = None,
                _ if turn.outcome.is_some() => return,
                _ => {}
            }
        }
        turn.last = turn.last.max(now);
    }

    /// A turn whose request fails gets no Stop from Codex. Its transcript says a moment later whether it gave up.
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
        let Some(turn) = self.turns.find(turn_id).filter(|turn| at >= turn.last) else { return };
        // In a transcript alone, what looks like a turn's end can be followed by its real one.
        if !is_imported && !matches!(turn.outcome, None | Some(Outcome::Unknown)) {
            return;
        }
        turn.last = at;
        turn.end(outcome, now);
        let is_latest = self.turns.current() == Some(turn_id);
        if outcome == Outcome::Interrupted && is_latest {
            self.interrupt_calls(&Record::new(event::INTERRUPT, Source::Transcript, at));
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

    pub(super) fn abandon_turns(&mut self, at: Nanos) {
        self.force_subagents(|_, _| true, Outcome::Abandoned, at);
        self.turns.open.iter_mut().for_each(|turn| turn.give_up(Outcome::Abandoned, at));
    }

    fn has_read_a_transcript(&self) -> bool {
        self.transcripts.iter().any(|cursor| cursor.offset > 0 && !cursor.place.has(Field::AgentId))
    }

    /// Whether a Stop hook may yet continue a turn, and its transcript will tell.
    fn awaits_closing(&self, turn: &Turn) -> bool {
        turn.outcome == Some(Outcome::Ok) && !turn.is_closed && self.has_read_a_transcript()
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
        self.has_read_a_transcript() && (awaits_turn || awaits_subagent)
    }

    fn turn_due(&self, turn: &Turn) -> Option<Nanos> {
        match turn.outcome {
            _ if self.requests.any_in_turn(turn.id()) => None,
            Some(_) if self.turns.is_delegating(turn) => Some(turn.last + DAY),
            Some(_) if self.awaits_closing(turn) => Some(turn.last + STOP_HOOK_WAIT),
            Some(_) => Some(turn.deadline),
            _ => Some(turn.last + DAY),
        }
    }

    pub(super) fn turns_due(&self) -> Option<Nanos> {
        self.turns.open.iter().filter_map(|turn| self.turn_due(turn)).min()
    }

    pub(super) fn summarise_turns(&mut self, now: Nanos) {
        while let Some(at) = self
            .turns
            .open
            .iter()
            .position(|turn| self.turn_due(turn).is_some_and(|due| due <= now))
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
            // Without a prompt or any work, as when only notify reports a turn, its start is not known.
            summary.set_some(
                Field::TurnWallMs,
                (turn.prompted || turn.last > summary.time)
                    .then_some((turn.last - summary.time) / MILLI),
            );
            summary.time = turn.last;
            summary.set_some(Field::Outcome, turn.outcome);
            let trace = take_link(&mut self.turns.traces, summary.str(Field::TurnId));
            summary.fill(Field::AgentTrace, trace);
            self.enrich(&mut summary);
            self.mark_done(summary.event_id());
            self.output
                .push(Output::TurnEnded { summary, opened_by: EventId::parse(&turn.opened_by) });
            let stopped = |agent_id: &str| {
                !self
                    .turns
                    .subagent(agent_id)
                    .is_some_and(|it| it.running || self.turns.has(&it.root_turn))
            };
            self.transcripts
                .retain(|cursor| !cursor.place.text(Field::AgentId).is_some_and(stopped));
        }
    }
}
