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
mod clock;
mod closing;
mod deadline;
mod deliveries;
mod endings;
mod forgetting;
mod naming;
mod open_calls;
mod open_turns;
mod requests;
mod reuse;
mod subagents;
mod threads;
mod turn;
mod turn_ids;
mod turns;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

pub use deadline::Deadline;
pub use forgetting::IsForgotten;

use crate::model::check::SessionCheck;
use crate::model::dropped::Dropped;
use crate::model::event::{
    CallStart, Event, Evidence, Interruption, Lacks, Learned, MissingIds, Note, Place, SentEvent,
    SessionStart, SubagentId, TurnEnd, fill, keep_proven_effects, prefer,
};
use crate::model::record::time::{Nanos, SECOND};
use crate::model::record::{EventId, Field, Outcome, Record, Source};
use crate::system::queue::remember;

/// How much earlier than a session's first hook its transcript's rows can be, and still be of the
/// same run.
const CLOCK_SLACK: Nanos = 5 * SECOND;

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
    Thread(SubagentId),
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

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Mode {
    #[default]
    Live,
    /// It is rebuilt from transcripts alone, where no pause means that anything is over.
    Import,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// The project, branch, version and tags that later records inherit.
    context: Place,
    first_seen: Option<Nanos>,
    last_seen: Nanos,
    /// It was seen from its start, so its transcripts hold nothing from before capture.
    fresh: bool,
    #[serde(skip)]
    mode: Mode,
    #[serde(skip)]
    pub lacks: Lacks,
    /// The agent's native telemetry reaches us.
    native: bool,
    /// It is a helper thread of the agent's interface.
    helper: bool,
    calls: open_calls::Calls,
    requests: requests::Requests,
    turns: open_turns::Turns,
    made_turn_ids: turn_ids::MadeTurnIds,
    naming: naming::Naming,
    deliveries: deliveries::Deliveries,
    checker: checker::Checker,
    attention: activity::Attention,
    interruption: Interruption,
    /// Notify payloads that wait for their hook.
    notices: Vec<Event>,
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
        Session { fresh: true, mode: Mode::Import, ..Session::default() }
    }

    /// Takes an item from an imported transcript's row, which was written at `now`.
    pub fn replay(&mut self, item: Evidence, now: Nanos) {
        self.calls.make_overdue_due(now);
        self.close_ready_calls();
        match item {
            // An import has all the rows of a request before it, and joins them itself.
            Evidence::Request(report) => self.note_request(&report.request, now),
            other => self.learn(other, now),
        }
    }

    pub fn observe(&mut self, mut sent: SentEvent) {
        let now = sent.event.place().time;
        if let Some(delivery) = sent.delivery.take()
            && !self.deliveries.note(delivery, now)
        {
            return self.output.push(Output::Dropped(Dropped::Duplicate));
        }
        if self.lacks.ids {
            return self.hold(sent);
        }
        let SentEvent { event, evidence, missing_ids, .. } = sent;
        if let Event::InHelperThread(_) = event {
            self.helper = true;
            return self.output.push(Output::Dropped(Dropped::TitleThread));
        }
        let id = event.note().event_id;
        let twin = self.notices.iter().position(|notice| notice.note().event_id == id);
        if event.note().source != Source::Notify {
            if let Some(twin) = twin {
                self.notices.remove(twin);
                self.output.push(Output::Dropped(Dropped::Duplicate));
            }
            self.accept(event, &missing_ids);
            evidence.into_iter().for_each(|item| self.learn(item, now));
        } else if twin.is_some() || id.is_some_and(|id| self.is_done(id)) {
            self.output.push(Output::Dropped(Dropped::Duplicate));
        } else {
            self.notices.push(event);
        }
    }

    fn accept(&mut self, mut event: Event, missing_ids: &MissingIds) {
        let now = event.place().time;
        self.first_seen.get_or_insert(now);
        self.last_seen = self.last_seen.max(now);
        if self.is_at_work() {
            self.attention.note_work_at(now);
        }
        self.match_unnamed_commands(now);
        self.note_context(&event);
        self.name_turn(&mut event, missing_ids);
        self.follow_subagent(&mut event);
        self.inherit(&mut event.note_mut().place);
        match event {
            // A command can end after its turn has, and that does not reopen the turn.
            Event::CallStarted(_, CallStart { is_rebuilt: true, .. }) | Event::SessionEnded(_) => {}
            _ => self.follow_turn(&event),
        }
        self.attention.follow(&event);
        self.act_on(&mut event);
        match event {
            Event::CallEnded(post, end) if post.id.is_some() => self.post_call(post, end),
            // In a history, a call's start adds nothing to its closing record.
            Event::CallStarted(..) if self.mode == Mode::Import => {}
            other => {
                // Only a closing record stands for its call among the repeats.
                let mut note = Note::from(other);
                note.details.remove(&[Field::Fingerprint]);
                self.emit(note);
            }
        }
    }

    fn note_context(&mut self, event: &Event) {
        let (context, place) = (&mut self.context, event.place());
        if let Event::SessionStarted(..) = event {
            // A session that is resumed is another run, which may have no tags.
            context.tags = None;
        }
        if place.project.is_some() && place.project != context.project {
            context.git_branch = None;
        }
        prefer(&mut context.project, &place.project);
        // A subagent can have a worktree of its own.
        if place.is_on_main_thread() {
            prefer(&mut context.git_branch, &place.git_branch);
        }
        prefer(&mut context.tags, &place.tags);
    }

    /// Starts and ends the calls and requests that an event bears on.
    fn act_on(&mut self, event: &mut Event) {
        let now = event.place().time;
        match event {
            Event::SessionStarted(_, start) => self.fresh |= *start == SessionStart::New,
            Event::SessionEnded(_) => self.give_up_all(Outcome::Abandoned, now),
            Event::CallStarted(pre, start) => self.open_call(pre, *start),
            Event::WaitStarted(request) => self.ask_permission(request),
            Event::ServerAsked(question) => self.calls.note_server_at_work(question),
            Event::RequestStarted(note, id) => {
                self.requests.start(id, now);
                self.resume_thread(note.place.subagent.as_ref(), now);
            }
            Event::TurnEnded(interrupt, end @ (TurnEnd::Interrupted | TurnEnd::Refused)) => {
                self.interrupt_thread(interrupt, *end)
            }
            Event::TurnEnded(stop, TurnEnd::Finished | TurnEnd::Failed)
            | Event::SubagentEnded(stop) => {
                stop.event_id.into_iter().for_each(|id| self.mark_done(id));
                self.end_thread(stop.place.subagent.as_ref(), now);
            }
            Event::TurnStarted(prompt) => self.interruption.follow(prompt),
            Event::CallEnded(..)
            | Event::ServerAnswered(_)
            | Event::SubagentStarted(_)
            | Event::InHelperThread(_)
            | Event::Other(_) => {}
        }
    }

    fn name_turn(&mut self, event: &mut Event, missing_ids: &MissingIds) {
        let lacks_id = !matches!(missing_ids, MissingIds::None);
        let made_ids = &mut self.made_turn_ids;
        match event {
            Event::TurnStarted(prompt) if lacks_id && prompt.place.is_on_main_thread() => {
                made_ids.begin(prompt);
                made_ids.name(&mut prompt.place);
            }
            // The session was resumed with a version that has ids.
            Event::TurnStarted(prompt) if prompt.place.turn.is_some() => {
                *made_ids = Default::default()
            }
            Event::SessionStarted(..) => {}
            other if other.place().turn.is_none() => made_ids.name(&mut other.note_mut().place),
            _ => {}
        }
    }

    /// Whether only the transcripts can tell how the turn before this event ended.
    pub fn needs_transcripts_before(&self, event: &Event) -> bool {
        matches!(event, Event::TurnStarted(_)) && self.turns.any_running()
    }

    pub fn makes_turn_ids(&self) -> bool {
        self.made_turn_ids.are_in_use()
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
        let place = item.place_mut().map(|place| &*place);
        if place.zip(self.forgotten_until).is_some_and(|(place, until)| place.time < until) {
            return self.checker.give_up_totals();
        }
        let is_history = place.is_some_and(|place| self.is_before_capture(place));
        match item {
            Evidence::TokensStated { place, tokens } => {
                self.checker.note_statement(place.subagent.or_empty(), tokens, is_history)
            }
            _ if is_history => {}
            other => self.learn(other, now),
        }
    }

    fn is_before_capture(&self, place: &Place) -> bool {
        let is_early = self.first_seen.is_some_and(|first| place.time < first - CLOCK_SLACK);
        let is_in_open_turn = place.turn.as_ref().is_some_and(|turn| self.turns.has(turn));
        !self.fresh && is_early && !is_in_open_turn
    }

    fn learn(&mut self, mut item: Evidence, now: Nanos) {
        if let Some(place) = item.place_mut() {
            self.made_turn_ids.name(place);
        }
        match item {
            Evidence::Event(event) => self.accept(event, &MissingIds::None),
            Evidence::Announced(announcement) => self.take_announcement(announcement),
            Evidence::CallEnded(ending) => self.take_ending(ending, now),
            Evidence::CommandEnded(ending) => self.calls.keep_unnamed_command(ending),
            Evidence::CallNeverStarted(ending) => self.take_ending_without_start(ending, now),
            Evidence::ResultWillFollow(call) => self.calls.expect_result(call),
            Evidence::CallRunsOn(call) => self.calls.note_running_on(&call),
            Evidence::PermissionAnswered { call, at } => self.answer_permission(call, at),
            Evidence::ServedBy { tool_name, server } => self.calls.note_server(tool_name, server),
            Evidence::Request(report) => self.take_request_report(report, now),
            Evidence::Retried { at, attempts } => self.note_retry(at, attempts),
            Evidence::ContextWindow { model, tokens } => self.requests.note_window(model, tokens),
            Evidence::Spawned { subagent, call } => self.turns.link_subagent(subagent, call),
            Evidence::SubagentAnswered { subagent, at } => {
                self.turns.note_answer(&subagent, at, now)
            }
            Evidence::TurnTraced { turn, trace } => self.turns.link_trace(turn, trace),
            Evidence::TurnEnded { turn, at, outcome } => {
                if let Some(turn) = self.made_turn_ids.translate(turn, at) {
                    self.take_turn_end(turn, at, outcome, now);
                }
            }
            Evidence::TurnClosed { turn, at } => {
                if let Some(turn) = self.made_turn_ids.translate(turn, at) {
                    self.close_turn(&turn, at, now);
                }
            }
            Evidence::NotUnderstood(shape) => self.checker.check.add_unknown(shape),
            Evidence::Version(version) => self.context.agent_version.update(Some(&version)),
            Evidence::Derived(note) => self.emit(note),
            Evidence::TokensStated { .. } | Evidence::Untimed => {}
        }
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
        self.checker.check.agent_version = self.context.agent_version.as_deref().map(str::to_owned);
        self.checker.take_changed()
    }

    /// How many payloads wait here to become records.
    pub fn held(&self) -> usize {
        self.notices.len() + self.calls.held() + self.naming.held()
    }

    /// Gives a place what the session knows of it.
    fn inherit(&self, place: &mut Place) {
        fill(&mut place.project, &self.context.project);
        fill(&mut place.agent_version, &self.context.agent_version);
        fill(&mut place.tags, &self.context.tags);
        if place.project == self.context.project {
            fill(&mut place.git_branch, &self.context.git_branch);
        }
        self.turns.attribute(place);
        if self.helper {
            place.session = None;
        }
    }

    fn emit(&mut self, mut note: Note) {
        self.inherit(&mut note.place);
        let mut record = Record::from(note);
        keep_proven_effects(&mut record);
        self.output.push(Output::Record(record));
    }

    fn is_done(&self, id: EventId) -> bool {
        self.done.contains(&id.head())
    }

    fn mark_done(&mut self, id: EventId) {
        remember(&mut self.done, id.head());
    }
}

#[cfg(test)]
mod tests;
