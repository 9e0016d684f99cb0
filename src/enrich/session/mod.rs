//! Settles a session: events, evidence and a clock go in, and finished records come out.
//!
//! A [`Session`] holds what cannot be said yet: calls without an outcome, requests that another
//! source may still describe, and turns that still run. It does no I/O and knows no agent.
//!
//! Its host saves it in the same transaction as its output, so a restart resumes exactly. Each
//! settled record has a derived id, so the store refuses a second one even when the session has
//! forgotten the first.

pub mod activity;
mod call;
mod call_ids;
mod calls;
mod checker;
mod closing;
mod deadline;
mod deliveries;
mod forgetting;
mod naming;
mod open_calls;
mod requests;
mod reuse;
mod subagents;
mod turn_ids;
mod turns;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

pub use deadline::Deadline;
pub use forgetting::IsForgotten;
pub use requests::{add_row, prompt_size};

use crate::model::check::SessionCheck;
use crate::model::dropped::Dropped;
use crate::model::event::{
    CallStart, Event, Evidence, Kind, MissingIds, TurnEnd, keep_proven_effects,
};
use crate::model::record::time::{MILLI, MINUTE, Nanos, SECOND};
use crate::model::record::{EventId, Field, Outcome, Record, Source};
use crate::system::queue::remember;

/// How much earlier than a session's first hook its transcript's rows can be, and still be of the
/// same run.
const CLOCK_SLACK: Nanos = 5 * SECOND;
/// How long a notify payload waits for the hook that reports the same turn.
const NOTIFY_WAIT: Nanos = 2 * SECOND;
/// The bounds of the pause between two looks at transcripts that owe a turn's end.
const LOOK_PAUSES: std::ops::Range<Nanos> = 500 * MILLI..5 * MINUTE;
/// The pause between two looks while a hook waits for its row.
const PAUSE_WHILE_HOLDING: Nanos = 150 * MILLI;
/// The shortest pause while a turn runs, in which every hook brings a look anyway.
const PAUSE_WHILE_RUNNING: Nanos = 2 * SECOND;

#[derive(Debug)]
pub enum Output {
    Record(Record),
    /// A `TurnSummary` that [`summary::complete`] fills in from the turn's records, none of which
    /// is older than `opened_by`.
    TurnEnded {
        summary: Record,
        opened_by: Option<EventId>,
    },
    /// A payload that makes no record, and why.
    Dropped(Dropped),
    /// Evidence for a call that was already closed without it.
    LateEvidence,
    /// A subagent's thread, by which other sources may name this session.
    Thread(String),
}

/// How far the host has come with the session's transcripts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Transcripts {
    #[default]
    NoneNamed,
    Named,
    /// The main thread's has been read from, so it can be relied on to tell a turn's end.
    BeingRead,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// The project, branch, version and tags that later records inherit.
    context: Record,
    first_seen: Option<Nanos>,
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
    calls: open_calls::Calls,
    requests: requests::Requests,
    turns: turns::Turns,
    made_turn_ids: turn_ids::MadeTurnIds,
    naming: naming::Naming,
    deliveries: deliveries::Deliveries,
    checker: checker::Checker,
    attention: activity::Attention,
    /// Notify payloads that wait for their hook.
    notices: Vec<Record>,
    /// The ids of the latest settled records.
    done: VecDeque<i64>,
    /// When to read the transcripts again although no hook has come.
    look_again: Option<Nanos>,
    last_tick: Nanos,
    #[serde(skip)]
    pub transcripts: Transcripts,
    /// All that it did before this time was forgotten, and its transcripts must not bring it back.
    #[serde(skip)]
    pub forgotten_until: Option<Nanos>,
    #[serde(skip)]
    output: Vec<Output>,
}

impl Session {
    /// A session that is rebuilt from its transcripts alone.
    pub fn imported() -> Self {
        Session { fresh: true, imported: true, ..Session::default() }
    }

    /// Takes an item from an imported transcript's row, which was written at `now`.
    pub fn replay(&mut self, item: Evidence, now: Nanos) {
        self.calls.make_overdue_due(now);
        self.close_ready_calls();
        match item {
            // An import has all the rows of a request before it, and joins them itself.
            Evidence::Request(report) => self.note_request(&report.record, now),
            other => self.learn(other, now),
        }
    }

    /// Reads a state that has no version, in which a time of 0 stood for none.
    pub fn from_unversioned(json: &[u8]) -> serde_json::Result<Session> {
        let mut session: Session = serde_json::from_slice(json)?;
        session.first_seen = session.first_seen.filter(|time| *time != 0);
        Ok(session)
    }

    pub fn observe(&mut self, mut event: Event) {
        if let Some(delivery) = event.delivery.take()
            && !self.deliveries.note(delivery, event.record.time)
        {
            return self.output.push(Output::Dropped(Dropped::Duplicate));
        }
        if self.naming.is_in_use || matches!(event.missing_ids, MissingIds::All(_)) {
            return self.hold(event);
        }
        if event.kind == Kind::InHelperThread {
            self.helper = true;
            return self.output.push(Output::Dropped(Dropped::TitleThread));
        }
        let id = event.record.event_id();
        let twin = self.notices.iter().position(|notice| notice.event_id() == id);
        if event.record.source() != Some(Source::Notify) {
            if let Some(twin) = twin {
                self.notices.remove(twin);
                self.output.push(Output::Dropped(Dropped::Duplicate));
            }
            self.accept(event);
        } else if twin.is_some() || self.is_done(id) {
            self.output.push(Output::Dropped(Dropped::Duplicate));
        } else {
            self.notices.push(event.record);
        }
    }

    fn accept(&mut self, event: Event) {
        let Event { kind, mut record, evidence, missing_ids, .. } = event;
        let now = record.time;
        self.first_seen.get_or_insert(now);
        self.last_seen = self.last_seen.max(now);
        self.end_unnamed_commands(now);
        self.note_context(kind, &record);
        self.name_turn(kind, &mut record, &missing_ids);
        self.follow_subagent(kind, &mut record);
        self.enrich(&mut record);
        // A command can end after its turn has, and that does not reopen the turn.
        if !matches!(kind, Kind::CallStarted(CallStart { is_rebuilt: true, .. })) {
            self.follow_turn(kind, &record);
        }
        self.attention.follow(kind, &record);
        self.act_on(kind, &mut record);
        match kind {
            Kind::CallEnded { awaits_evidence } if record.has(Field::ToolUseId) => {
                self.post_call(record, awaits_evidence)
            }
            _ => {
                record.remove(Field::Fingerprint);
                self.emit(record);
            }
        }
        for item in evidence {
            self.learn(item, now);
        }
    }

    fn note_context(&mut self, kind: Kind, record: &Record) {
        if matches!(kind, Kind::SessionStarted { .. }) {
            // A session that is resumed is another run, which may have no tags.
            self.context.remove(Field::ResourceAttributes);
        }
        if record.has(Field::Project) && !self.is_in_own_project(record) {
            self.context.remove(Field::GitBranch);
        }
        self.context.set_some(Field::Project, record.text(Field::Project));
        // A subagent can have a worktree of its own.
        if !record.has(Field::AgentId) {
            self.context.set_some(Field::GitBranch, record.text(Field::GitBranch));
        }
        self.context.set_some(Field::ResourceAttributes, record.text(Field::ResourceAttributes));
    }

    fn is_in_own_project(&self, record: &Record) -> bool {
        record.get(Field::Project) == self.context.get(Field::Project)
    }

    /// Starts and ends the calls and requests that an event bears on.
    fn act_on(&mut self, kind: Kind, record: &mut Record) {
        let now = record.time;
        match kind {
            Kind::SessionStarted { is_new } => self.fresh |= is_new,
            Kind::SessionEnded => self.give_up_all(Outcome::Abandoned, now),
            Kind::CallStarted(start) => self.open_call(record, start),
            Kind::WaitStarted => self.ask_permission(record),
            Kind::ServerAsked => self.calls.note_server_at_work(record),
            Kind::RequestStarted => {
                self.start_request(record);
                self.resume_thread(record.text(Field::AgentId), now);
            }
            Kind::TurnEnded(end @ (TurnEnd::Interrupted | TurnEnd::Refused)) => {
                self.interrupt_calls(record, end)
            }
            Kind::TurnEnded(TurnEnd::Finished | TurnEnd::Failed) | Kind::SubagentEnded => {
                self.mark_done(record.event_id());
                self.end_thread(record.text(Field::AgentId), now);
            }
            Kind::TurnStarted
            | Kind::CallEnded { .. }
            | Kind::ServerAnswered
            | Kind::SubagentStarted
            | Kind::InHelperThread
            | Kind::Other => {}
        }
    }

    fn name_turn(&mut self, kind: Kind, record: &mut Record, missing_ids: &MissingIds) {
        let lacks_id = !matches!(missing_ids, MissingIds::None);
        if lacks_id && kind == Kind::TurnStarted && !record.has(Field::AgentId) {
            self.made_turn_ids.begin(record);
        } else if record.has(Field::TurnId) {
            // The session was resumed with a version that has ids.
            if kind == Kind::TurnStarted {
                self.made_turn_ids = Default::default();
            }
            return;
        }
        if !matches!(kind, Kind::SessionStarted { .. }) {
            self.made_turn_ids.name(record);
        }
    }

    pub fn makes_turn_ids(&self) -> bool {
        self.made_turn_ids.are_in_use()
    }

    pub fn takes_ids_from_history(&self) -> bool {
        self.naming.is_in_use
    }

    /// Takes evidence from the agent's native telemetry.
    pub fn learn_native(&mut self, evidence: Vec<Evidence>, now: Nanos) {
        self.native = true;
        for item in evidence {
            self.learn(item, now);
        }
    }

    /// Takes evidence from a transcript. What a resumed session did before capture began is left to
    /// `import`.
    pub fn learn_from_transcript(&mut self, mut item: Evidence, now: Nanos) {
        let time = item.record_mut().map(|record| record.time);
        if time.zip(self.forgotten_until).is_some_and(|(time, until)| time < until) {
            return self.checker.give_up_totals();
        }
        let is_history = item.record_mut().is_some_and(|record| self.is_before_capture(record));
        match item {
            Evidence::TokensStated { place, tokens } => {
                self.checker.note_statement(place.str(Field::AgentId), tokens, is_history)
            }
            _ if is_history => {}
            other => self.learn(other, now),
        }
    }

    fn is_before_capture(&self, record: &Record) -> bool {
        let is_early = self.first_seen.is_some_and(|first| record.time < first - CLOCK_SLACK);
        !self.fresh && is_early && !self.turns.has(record.str(Field::TurnId))
    }

    fn learn(&mut self, mut item: Evidence, now: Nanos) {
        if let Some(record) = item.record_mut() {
            self.made_turn_ids.name(record);
        }
        match item {
            Evidence::Announced(announcement) => self.take_announcement(announcement),
            Evidence::ServedBy { tool_name, mcp_server } => {
                self.calls.note_server(tool_name, mcp_server)
            }
            Evidence::CallNeverStarted(ending) => self.end_unstarted_call(ending, now),
            Evidence::ResultWillFollow { tool_use_id } => self.calls.expect_result(tool_use_id),
            Evidence::CallRunsOn { tool_use_id } => self.calls.note_running_on(&tool_use_id),
            Evidence::SubagentAnswered { agent_id, at } => {
                self.turns.note_answer(&agent_id, at, now)
            }
            Evidence::NotUnderstood(shape) => self.checker.check.add_unknown(shape),
            Evidence::TurnClosed { turn_id, at } => {
                let turn_id = self.made_turn_ids.translate(turn_id, at);
                self.close_turn(&turn_id, at, now)
            }
            Evidence::CallEnded(ending) => self.end_reported_call(ending, now),
            Evidence::CommandEnded(ending) => self.calls.keep_unnamed_command(ending),
            Evidence::PermissionAnswered { tool_use_id, at } => {
                self.answer_permission(&tool_use_id, at)
            }
            Evidence::Request(report) => self.take_request_report(report, now),
            Evidence::Retried { at, attempts } => self.note_retry(at, attempts),
            Evidence::Spawned { agent_id, tool_use_id } => {
                self.turns.link_subagent(agent_id, tool_use_id)
            }
            Evidence::TurnTraced { turn_id, trace } => self.turns.link_trace(turn_id, trace),
            Evidence::TurnEnded { turn_id, at, outcome } => {
                let turn_id = self.made_turn_ids.translate(turn_id, at);
                if !self.keep_early_end(&turn_id, at, outcome) {
                    self.end_reported_turn(&turn_id, at, outcome, now)
                }
            }
            Evidence::Untimed => {}
            Evidence::Version(version) => self.context.set(Field::AgentVersion, version),
            Evidence::ContextWindow { model, tokens } => self.requests.note_window(model, tokens),
            Evidence::Derived(record) => self.emit(record),
            Evidence::Replayed(event) => self.accept(*event),
            Evidence::TokensStated { .. } => {}
        }
    }

    /// When [`Session::tick`] next has something to do.
    pub fn due(&self) -> Option<Deadline> {
        self.next_deadline().into_iter().chain(self.next_look().map(Deadline::At)).min()
    }

    /// No hook comes when a transcript tells the end of a turn, so it is read at growing intervals.
    fn next_look(&self) -> Option<Nanos> {
        let latest = self.last_tick.max(self.last_seen);
        let growing = ((latest - self.last_seen) / 2).clamp(LOOK_PAUSES.start, LOOK_PAUSES.end);
        let pause = if self.naming.held() > 0 {
            PAUSE_WHILE_HOLDING
        } else if self.awaits_transcripts() {
            growing
        } else if self.may_end_without_hook() {
            growing.max(PAUSE_WHILE_RUNNING)
        } else {
            return None;
        };
        Some(latest.saturating_add(pause))
    }

    /// An agent whose hooks have no ids also sends none for a denial, an interrupt or a failure.
    fn may_end_without_hook(&self) -> bool {
        self.naming.is_in_use
            && self.transcripts == Transcripts::BeingRead
            && self.turns.any_open_without_outcome()
    }

    /// When something is next settled, with whatever evidence there is by then.
    pub fn next_deadline(&self) -> Option<Deadline> {
        let notices = self.notices.iter().map(|notice| notice.time + NOTIFY_WAIT);
        notices
            .chain(self.look_again)
            .chain(self.naming.deadline())
            .chain(self.attention.unnamed_work_ends())
            .map(Deadline::At)
            .chain(self.calls.due())
            .chain(self.requests.due())
            .chain(self.turns_due())
            .min()
    }

    /// Settles whatever has waited long enough.
    pub fn tick(&mut self, now: Nanos) {
        self.last_tick = now;
        self.look_again.take_if(|at| *at <= now);
        self.release_hooks(|deadline| deadline <= now);
        self.release_notices(|notice| notice.time + NOTIFY_WAIT <= now);
        self.end_unnamed_commands(now);
        self.close_due_calls(now);
        self.release_requests(Deadline::At(now));
        self.summarise_turns(now);
        if self.attention.unnamed_work_ends().is_some_and(|end| end <= now) {
            self.attention.stop_unnamed_work();
        }
    }

    /// Until when a flush should wait for evidence that is about to come: a call's outcome, or the
    /// last rows of a stopped turn's transcript. That is never more than a moment away.
    pub fn awaits_evidence_until(&self, now: Nanos) -> Option<Nanos> {
        let last_stop = self
            .turns
            .last_stop()
            .filter(|at| *at <= now && self.transcripts != Transcripts::NoneNamed);
        let last_rows = last_stop.map(|at| at + call::EVIDENCE_WAIT);
        self.calls.closing_by(now).max(last_rows).max(self.naming.rows_expected_by(now))
    }

    /// Settles what only waits for a second source to add to it. A call that may yet learn its
    /// outcome keeps its deadline, and so does its turn: a record cannot be corrected once it is
    /// stored.
    pub fn flush(&mut self, now: Nanos) {
        self.release_all_notices();
        self.calls.make_distant_due(now);
        self.requests.stop_waiting();
        self.turns.stop_waiting(|turn_id| !self.calls.any_closing_in_turn(turn_id, now));
        self.tick(now);
    }

    /// Settles all that has ended, without waiting for evidence. Calls that are still open stay
    /// open.
    pub fn stop_waiting(&mut self, now: Nanos) {
        self.release_all_notices();
        self.calls.stop_waiting();
        self.requests.stop_waiting();
        self.turns.stop_waiting(|_| true);
        self.tick(now);
    }

    /// Settles everything: no more will come.
    pub fn finish(&mut self, now: Nanos) {
        self.finish_as(Outcome::Abandoned, now);
    }

    /// Settles everything although the session goes on, so that how its open work ends is unknown.
    pub fn stop_watching(&mut self, now: Nanos) {
        self.finish_as(Outcome::Unknown, now);
    }

    fn finish_as(&mut self, outcome: Outcome, now: Nanos) {
        self.release_all_notices();
        self.release_hooks(|_| true);
        self.end_all_unnamed_commands();
        self.give_up_all(outcome, now.min(self.last_seen));
        self.stop_waiting(now);
    }

    /// Stores the notify payloads without waiting any longer for their hooks.
    pub fn release_all_notices(&mut self) {
        self.release_notices(|_| true);
    }

    fn release_notices(&mut self, is_due: impl Fn(&Record) -> bool) {
        let due: Vec<Record> = self.notices.extract_if(.., |notice| is_due(notice)).collect();
        for notice in due {
            self.accept(Event::of(notice));
        }
    }

    fn give_up_all(&mut self, outcome: Outcome, at: Nanos) {
        self.give_up_calls(outcome, at);
        self.requests.complete(|_| true, at + self.patience());
        self.give_up_turns(outcome, at);
        self.attention.stop_unnamed_work();
    }

    pub fn take_output(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.output)
    }

    /// Takes note of one of its records that the store did not have before.
    pub fn note_stored(&mut self, record: &Record) {
        self.checker.note_stored(record);
    }

    /// How well its agent was understood, if that has changed since the last call.
    pub fn take_changed_check(&mut self) -> Option<SessionCheck> {
        if self.requests.due().is_none() && !self.turns.any_running() {
            self.checker.compare_totals();
        }
        self.checker.check.agent_version =
            self.context.text(Field::AgentVersion).map(str::to_owned);
        self.checker.take_changed()
    }

    /// How many payloads wait here to become records.
    pub fn held(&self) -> usize {
        self.notices.len() + self.calls.held() + self.naming.held()
    }

    fn enrich(&self, record: &mut Record) {
        let inherited = [Field::Project, Field::AgentVersion, Field::ResourceAttributes];
        record.fill_from(&self.context, &inherited);
        if self.is_in_own_project(record) {
            record.fill_from(&self.context, &[Field::GitBranch]);
        }
        self.turns.attribute(record);
        if self.helper {
            record.remove(Field::SessionId);
        }
    }

    fn emit(&mut self, mut record: Record) {
        keep_proven_effects(&mut record);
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
