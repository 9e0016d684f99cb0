//! Settling: observations and a clock go in, finished records come out. No I/O happens here.
//!
//! A [`Session`] holds what cannot be said yet: calls without an outcome, requests that another source may still
//! describe, turns still running. Its host stores it in the same transaction as its output, so a restart resumes
//! exactly. Each settled record has a derived id, so the store refuses a second one even when this memory has forgotten.

mod call;
mod calls;
pub mod check;
mod requests;
mod reuse;
pub mod summary;
mod turn_ids;
mod turns;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

pub use requests::{add_row, prompt_size};

use crate::agents::observation::{Fact, Observation};
use crate::agents::transcript::Cursor;
use crate::queue::push_bounded;
use crate::record::time::{MILLI, MINUTE, Nanos, SECOND};
use crate::record::{EventId, Field, Record, Source, event};

/// How long a notify payload waits for the hook that reports the same turn.
const NOTIFY_WAIT: Nanos = 2 * SECOND;
/// How long a call waits for a hook that may have been overtaken by a later one.
const GRACE: Nanos = 500 * MILLI;
/// The bounds of the pause between two looks at transcripts that owe a turn's end.
const LOOK_PAUSES: std::ops::Range<Nanos> = 500 * MILLI..5 * MINUTE;
const REMEMBERED: usize = 256;

#[derive(Debug)]
pub enum Output {
    Record(Record),
    /// A `TurnSummary` that [`summary::complete`] fills in from the turn's records, none of which is older than `opened_by`.
    TurnEnded {
        summary: Record,
        opened_by: Option<EventId>,
    },
    /// A payload that makes no record, and why.
    Dropped(&'static str),
    /// Evidence for a call that was already closed without it.
    LateEvidence,
    /// A subagent's thread, by which other sources may name this session.
    Thread(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Running,
    Waiting,
    Stopped,
}

impl Activity {
    pub fn name(self) -> &'static str {
        match self {
            Activity::Running => "running",
            Activity::Waiting => "waiting",
            Activity::Stopped => "stopped",
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// The project, version and tags that later records inherit.
    context: Record,
    first_seen: Nanos,
    last_seen: Nanos,
    /// It was seen from its start, so its transcripts hold nothing from before capture.
    fresh: bool,
    /// It is rebuilt from transcripts alone, where no pause means that anything is over.
    #[serde(skip)]
    imported: bool,
    /// The agent's native telemetry reaches us.
    native: bool,
    /// It is a helper thread of the agent's interface.
    helper: bool,
    calls: calls::Calls,
    requests: requests::Requests,
    turns: turns::Turns,
    made_turn_ids: turn_ids::MadeTurnIds,
    checker: check::Checker,
    /// Notify payloads that wait for their hook.
    notices: Vec<Record>,
    /// The ids of the latest settled records.
    done: VecDeque<i64>,
    /// When to read the transcripts again although no hook has come.
    look_again: Option<Nanos>,
    last_tick: Nanos,
    pub transcripts: Vec<Cursor>,
    #[serde(skip)]
    output: Vec<Output>,
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    push_bounded(latest, REMEMBERED, item);
}

impl Session {
    /// A session that is rebuilt from its transcripts alone.
    pub fn imported() -> Self {
        Session { fresh: true, imported: true, ..Session::default() }
    }

    /// Takes a fact from an imported transcript's row, which was written at `now`.
    pub fn replay(&mut self, fact: Fact, now: Nanos) {
        self.calls.make_overdue_due(now);
        self.close_due_calls(Nanos::MIN);
        match fact {
            // An import has all the rows of a request before it, and joins them itself.
            Fact::Request(report) => self.note_request(&report.record, now),
            other => self.learn(other, now),
        }
    }

    pub fn observe(&mut self, observation: Observation) {
        let Observation { record, facts, helper_thread, .. } = observation;
        if helper_thread {
            self.helper = true;
            return self.output.push(Output::Dropped("title_thread"));
        }
        let id = record.event_id();
        let twin = self.notices.iter().position(|notice| notice.event_id() == id);
        if record.str(Field::Source) != Source::Notify.word() {
            if let Some(twin) = twin {
                self.notices.remove(twin);
                self.output.push(Output::Dropped("duplicate"));
            }
            self.accept(record, facts);
        } else if twin.is_some() || self.is_done(id) {
            self.output.push(Output::Dropped("duplicate"));
        } else {
            self.notices.push(record);
        }
    }

    fn accept(&mut self, mut record: Record, facts: Vec<Fact>) {
        let now = record.time;
        if self.first_seen == 0 {
            self.first_seen = now;
        }
        self.last_seen = self.last_seen.max(now);
        self.end_unnamed_commands(now);
        self.context.set_some(Field::Project, record.text(Field::Project));
        if record.event_type() == event::SESSION_START {
            // A session that is resumed is another run, which may have no tags.
            self.context.remove(Field::ResourceAttributes);
        }
        self.context.set_some(Field::ResourceAttributes, record.text(Field::ResourceAttributes));
        let has = |wanted: fn(&Fact) -> bool| facts.iter().any(wanted);
        self.name_turn(&mut record, has(|fact| matches!(fact, Fact::TurnUnnamed)));
        self.follow_subagent(&mut record);
        self.enrich(&mut record);
        // A command can end after its turn has, and that does not reopen the turn.
        if !has(|fact| matches!(fact, Fact::Restated)) {
            self.follow_turn(&record);
        }
        match record.event_type() {
            event::SESSION_START => {
                self.fresh |= matches!(record.str(Field::Trigger), "startup" | "clear")
            }
            event::PRE_TOOL => self.open_call(&record, &facts),
            event::PERMISSION_REQUEST => self.ask_permission(&mut record),
            event::INTERRUPT => self.interrupt_calls(&record),
            event::STOP | event::STOP_FAILURE | event::SUBAGENT_STOP => {
                self.mark_done(record.event_id());
                self.end_thread(record.text(Field::AgentId), now);
            }
            event::SESSION_END => self.abandon_all(now),
            _ => {}
        }
        if has(|fact| matches!(fact, Fact::RequestStarted)) {
            self.start_request(&record);
            self.resume_thread(record.text(Field::AgentId), now);
        }
        if record.closes_call() && record.has(Field::ToolUseId) {
            self.post_call(record, has(|fact| matches!(fact, Fact::AwaitsEnding)));
        } else {
            record.retain(|field| field != Field::Fingerprint);
            self.emit(record);
        }
        facts.into_iter().for_each(|fact| self.learn(fact, now));
    }

    fn name_turn(&mut self, record: &mut Record, starts_unnamed_turn: bool) {
        if record.has(Field::TurnId) {
            // The session was resumed with a version that has ids.
            if record.event_type() == event::PROMPT {
                self.made_turn_ids = Default::default();
            }
            return;
        }
        if starts_unnamed_turn && !record.has(Field::AgentId) {
            self.made_turn_ids.begin(record);
        }
        if record.event_type() != event::SESSION_START {
            self.made_turn_ids.name(record);
        }
    }

    pub fn makes_turn_ids(&self) -> bool {
        self.made_turn_ids.are_in_use()
    }

    /// Takes a fact from the agent's native telemetry.
    pub fn learn_native(&mut self, facts: Vec<Fact>, now: Nanos) {
        self.native = true;
        facts.into_iter().for_each(|fact| self.learn(fact, now));
    }

    /// Takes a fact from a transcript. What a resumed session did before capture began is left to `import`.
    pub fn learn_from_transcript(&mut self, mut fact: Fact, now: Nanos) {
        let began = self.first_seen - 5 * SECOND;
        let history = !self.fresh
            && fact.record_mut().is_some_and(|record| {
                record.time < began && !self.turns.has(record.str(Field::TurnId))
            });
        match fact {
            Fact::TokensStated { place, tokens } => {
                self.checker.note_statement(place.str(Field::AgentId), tokens, history)
            }
            _ if history => {}
            other => self.learn(other, now),
        }
    }

    fn learn(&mut self, mut fact: Fact, now: Nanos) {
        if let Some(record) = fact.record_mut() {
            self.made_turn_ids.name(record);
        }
        match fact {
            Fact::CallNeverStarted(ending) => self.end_unstarted_call(ending, now),
            Fact::ResultWillFollow { tool_use_id } => self.calls.expect_result(tool_use_id),
            Fact::CallRunsOn { tool_use_id } => self.calls.note_running_on(&tool_use_id),
            Fact::SubagentAnswered { agent_id, at } => self.turns.note_answer(&agent_id, at, now),
            Fact::NotUnderstood(shape) => self.checker.check.add_unknown(shape),
            Fact::TurnClosed { turn_id, at } => {
                let turn_id = self.made_turn_ids.at(at).map_or(turn_id, str::to_owned);
                self.close_turn(&turn_id, at, now)
            }
            Fact::CallEnded(ending) => self.end_call(ending, now),
            Fact::PermissionAnswered { tool_use_id, at } => {
                self.answer_permission(&tool_use_id, at)
            }
            Fact::Request(report) => self.take_request_report(report, now),
            Fact::Retried { at, attempts } => self.note_retry(at, attempts),
            Fact::Spawned { agent_id, tool_use_id } => {
                self.turns.link_subagent(agent_id, tool_use_id)
            }
            Fact::TurnTraced { turn_id, trace } => self.turns.link_trace(turn_id, trace),
            Fact::TurnEnded { turn_id, at, outcome } => {
                let turn_id = self.made_turn_ids.at(at).map_or(turn_id, str::to_owned);
                self.end_reported_turn(&turn_id, at, outcome, now)
            }
            Fact::Version(version) => self.context.set(Field::AgentVersion, version),
            Fact::Derived(record) => self.emit(record),
            Fact::Replayed(observation) => self.accept(observation.record, observation.facts),
            Fact::AwaitsEnding
            | Fact::FailsSilently
            | Fact::IdIsUsed
            | Fact::Restated
            | Fact::TurnUnnamed
            | Fact::TokensStated { .. }
            | Fact::RequestStarted => {}
        }
    }

    /// When [`Session::tick`] next has something to do.
    pub fn due(&self) -> Option<Nanos> {
        self.next_deadline().into_iter().chain(self.next_look()).min()
    }

    /// No hook comes when a transcript tells the end of a turn, so it is read at growing intervals.
    fn next_look(&self) -> Option<Nanos> {
        let latest = self.last_tick.max(self.last_seen);
        let pause = ((latest - self.last_seen) / 2).clamp(LOOK_PAUSES.start, LOOK_PAUSES.end);
        self.awaits_transcripts().then(|| latest.saturating_add(pause))
    }

    /// When something is next settled, with whatever evidence there is by then.
    pub fn next_deadline(&self) -> Option<Nanos> {
        let notices = self.notices.iter().map(|notice| notice.time + NOTIFY_WAIT);
        notices
            .chain(self.look_again)
            .chain(self.calls.due())
            .chain(self.requests.due())
            .chain(self.turns_due())
            .min()
    }

    /// Settles whatever has waited long enough.
    pub fn tick(&mut self, now: Nanos) {
        self.last_tick = now;
        self.look_again.take_if(|at| *at <= now);
        self.release_notices(now);
        self.end_unnamed_commands(now);
        self.close_due_calls(now);
        self.release_requests(now);
        self.summarise_turns(now);
    }

    /// Until when a flush should wait for evidence that is about to come: a call's outcome, or the
    /// last rows of a stopped turn's transcript. That is never more than a moment away.
    pub fn awaits_evidence_until(&self, now: Nanos) -> Option<Nanos> {
        let last_stop =
            self.turns.last_stop().filter(|at| *at <= now && !self.transcripts.is_empty());
        self.calls.closing_by(now).max(last_stop.map(|at| at + call::EVIDENCE_WAIT))
    }

    /// Settles what only waits for a second source to add to it. A call that may yet learn its
    /// outcome keeps its deadline, and so does its turn: a record cannot be corrected once it is
    /// stored.
    pub fn flush(&mut self, now: Nanos) {
        self.release_notices(Nanos::MAX);
        self.calls.make_distant_due(now);
        self.requests.stop_waiting();
        self.turns.stop_waiting(|turn_id| !self.calls.any_closing_in_turn(turn_id, now));
        self.tick(now);
    }

    /// Settles all that has ended, without waiting for evidence. Calls that are still open stay
    /// open.
    pub fn stop_waiting(&mut self, now: Nanos) {
        self.release_notices(Nanos::MAX);
        self.calls.stop_waiting();
        self.requests.stop_waiting();
        self.turns.stop_waiting(|_| true);
        self.tick(now);
    }

    /// Settles everything: no more will come.
    pub fn finish(&mut self, now: Nanos) {
        self.release_notices(Nanos::MAX);
        self.end_unnamed_commands(Nanos::MAX);
        self.abandon_all(now.min(self.last_seen));
        self.stop_waiting(now);
    }

    pub fn release_notices(&mut self, now: Nanos) {
        for notice in self
            .notices
            .extract_if(.., |notice| notice.time + NOTIFY_WAIT <= now)
            .collect::<Vec<_>>()
        {
            self.accept(notice, Vec::new());
        }
    }

    fn abandon_all(&mut self, at: Nanos) {
        self.abandon_calls(at);
        self.requests.complete(|_| true, at + self.patience());
        self.abandon_turns(at);
    }

    pub fn take_output(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.output)
    }

    /// Takes note of one of its records that the store did not have before.
    pub fn note_stored(&mut self, record: &Record) {
        self.checker.note_stored(record);
    }

    /// How well its agent was understood, if that has changed since the last call.
    pub fn take_changed_check(&mut self) -> Option<check::SessionCheck> {
        if self.requests.due().is_none() && !self.turns.any_running() {
            self.checker.compare_totals();
        }
        self.checker.check.agent_version =
            self.context.text(Field::AgentVersion).map(str::to_owned);
        self.checker.take_changed()
    }

    /// How many payloads wait here to become records.
    pub fn held(&self) -> usize {
        self.notices.len() + self.calls.held()
    }

    pub fn activity(&self) -> Activity {
        match self.turns.any_running() {
            true if self.calls.any_waiting() => Activity::Waiting,
            true => Activity::Running,
            false => Activity::Stopped,
        }
    }

    fn enrich(&self, record: &mut Record) {
        let inherited = [Field::Project, Field::AgentVersion, Field::ResourceAttributes];
        record.fill_from(&self.context, &inherited);
        self.turns.attribute(record);
        if self.helper {
            record.remove(Field::SessionId);
        }
    }

    fn emit(&mut self, mut record: Record) {
        self.enrich(&mut record);
        self.output.push(Output::Record(record));
    }

    fn is_done(&self, id: Option<EventId>) -> bool {
        id.is_some_and(|id| self.done.contains(&id.head()))
    }

    fn mark_done(&mut self, id: Option<EventId>) {
        if let Some(id) = id {
            remember(&mut self.done, id.head());
        }
    }
}

#[cfg(test)]
mod tests;
