//! Gives every tool call exactly one closing record.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::reuse::{ClosedCalls, IdUse, input_of};
use super::{GRACE, Output, Session, remember};
use crate::agents::observation::{
    Certainty, Ending, Fact, closing_id, id_in_session, skill_activated_by,
};
use crate::record::time::{DAY, MILLI, Nanos};
use crate::record::{ErrorType, Field, Outcome, Record, Source, ToolType, event};

/// How long a Post hook waits for the evidence of its outcome.
pub const EVIDENCE_WAIT: Nanos = 700 * MILLI;
/// Past this many open calls in one session, the oldest is abandoned.
const MAX_OPEN: usize = 512;

/// What an ending says about how a call went.
const RESULT: &[Field] =
    &[Field::ErrorType, Field::ExitCode, Field::Error, Field::ErrorFingerprint, Field::Background];

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Calls {
    open: Vec<Call>,
    /// Endings that came before their call.
    early: VecDeque<Ending>,
    /// Calls that were closed without knowing how they went.
    guessed: VecDeque<i64>,
    closed: ClosedCalls,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Call {
    /// The first record that described it.
    record: Record,
    id_use: IdUse,
    started: Option<Nanos>,
    asked: Option<Nanos>,
    answered: Option<Nanos>,
    fails_silently: bool,
    /// The model went on while it ran, or another call took its place, so no Post is owed for it.
    outlived: bool,
    post: Option<Record>,
    ending: Option<Ending>,
    deadline: Option<Nanos>,
}

fn ending(outcome: Outcome, certainty: Certainty, at: Nanos) -> Ending {
    let mut record = Record::new(event::POST_TOOL, Source::Derived, at);
    record.close_with(outcome);
    record.set_some(Field::ErrorType, (outcome == Outcome::Error).then_some(ErrorType::ToolError));
    Ending { record, certainty, post_follows: false }
}

impl Call {
    fn id(&self) -> &str {
        self.record.str(Field::ToolUseId)
    }

    fn is_in(&self, thread: Option<&str>) -> bool {
        self.record.text(Field::AgentId) == thread
    }

    fn is_undecided(&self) -> bool {
        self.post.is_none() && self.ending.is_none()
    }

    /// Whether a source has told of its end, as opposed to that being inferred.
    fn was_seen_to_end(&self) -> bool {
        self.post.is_some()
            || self.ending.as_ref().is_some_and(|ending| ending.certainty > Certainty::Inferred)
    }

    fn expects_post(&self) -> bool {
        self.ending
            .as_ref()
            .is_none_or(|ending| ending.post_follows || ending.certainty == Certainty::Inferred)
    }

    /// Judges a start that has this open call's id. Gives `None` if it belongs to this call.
    fn judge_start(&self, start: &Record) -> Option<IdUse> {
        let started = self.started?;
        let ended = self.post.as_ref().or(self.ending.as_ref().map(|ending| &ending.record));
        if start.time >= started && input_of(start) != input_of(&self.record) {
            return Some(IdUse::Again);
        }
        ended.is_some_and(|end| end.time < start.time).then_some(IdUse::PerhapsAgain)
    }

    fn due(&self) -> Nanos {
        self.deadline.unwrap_or(self.record.time + DAY)
    }

    fn closes_soon(&self, now: Nanos) -> bool {
        self.deadline.is_some_and(|deadline| now < deadline && deadline <= now + EVIDENCE_WAIT)
    }

    fn close_by(&mut self, deadline: Nanos) {
        self.deadline = Some(self.due().min(deadline));
    }

    /// Keeps the more certain ending, and from the other what it lacks.
    fn weigh(&mut self, mut new: Ending) {
        if let Some(mut old) = self.ending.take() {
            if old.certainty >= new.certainty && old.record.outcome() != Some(Outcome::Unknown) {
                std::mem::swap(&mut old, &mut new);
            }
            new.record.fill_from(&old.record, &[Field::DurationMs, Field::McpServer]);
            if new.record.outcome() == old.record.outcome() {
                new.record.fill_from(&old.record, RESULT);
            }
        }
        self.ending = Some(new);
    }

    fn into_closing(self, last_seen: Nanos) -> Record {
        let begun = self.started.unwrap_or(self.record.time);
        let has_post = self.post.is_some();
        let mut record = self.post.unwrap_or_else(|| self.record.clone());
        record.fill_from(&self.record, &[Field::TurnId, Field::RootTurnId, Field::Project]);
        let own_duration = record.int(Field::DurationMs);
        let ending = self.ending.or_else(|| {
            (!has_post).then(|| ending(Outcome::Abandoned, Certainty::Inferred, last_seen))
        });
        if let Some(Ending { record: told, certainty, post_follows }) = &ending {
            record.set_some(Field::McpServer, told.text(Field::McpServer));
            let refused = *certainty == Certainty::Inferred
                && self.asked.is_some()
                && self.answered.is_none();
            let outcome = match told.outcome().unwrap_or(Outcome::Unknown) {
                Outcome::Error | Outcome::Unknown if refused && !has_post => Outcome::Denied,
                // It did end, since its Post came: it was killed.
                Outcome::Abandoned if has_post => Outcome::Interrupted,
                outcome => outcome,
            };
            if !has_post || record.outcome() == Some(Outcome::Unknown) {
                record.retain(|field| !RESULT.contains(&field) || field == Field::Background);
                record.close_with(outcome);
                record.fill_from(told, if told.outcome() == Some(outcome) { RESULT } else { &[] });
            }
            if !has_post {
                record.time = told.time.max(begun);
                record.set(Field::Source, told.str(Field::Source));
                let expected = *post_follows
                    || *certainty == Certainty::Inferred
                        && matches!(outcome, Outcome::Unknown | Outcome::Abandoned)
                        && self.asked.is_none();
                record.set_some(
                    Field::PostMissing,
                    (expected && !self.outlived && self.record.was_sent()).then_some(true),
                );
                record.set_some(
                    Field::Background,
                    (self.outlived && outcome == Outcome::Abandoned).then_some(true),
                );
            } else if own_duration.is_none() && (begun..record.time).contains(&told.time) {
                // The Post of a polled command comes only with the next poll.
                record.time = told.time;
            }
            if has_post
                && record.event_type() != event::POST_TOOL
                && told.outcome() == record.outcome()
                && own_duration.is_none()
            {
                record.set(Field::HookEvent, event::POST_TOOL);
            }
        }
        let told_duration = ending.and_then(|ending| ending.record.int(Field::DurationMs));
        let denied = record.outcome() == Some(Outcome::Denied);
        let wait = self.asked.and_then(|asked| {
            let ran = || Some(record.time - own_duration.or(told_duration)? * MILLI);
            let answered = if denied { Some(record.time) } else { self.answered.or_else(ran) };
            Some((answered? - asked).max(0) / MILLI)
        });
        let elapsed =
            self.started.map(|start| ((record.time - start) / MILLI - wait.unwrap_or(0)).max(0));
        let duration = match record.tool_type() {
            _ if denied => Some(0),
            // Codex starts its own stopwatch only once the shell is up.
            Some(ToolType::Bash) => own_duration.or(told_duration.max(elapsed)),
            _ => own_duration.or(told_duration).or(elapsed),
        };
        // With neither a Pre nor a Post, the call was refused before it ran.
        record.set_some(
            Field::DurationMs,
            duration.or((!has_post && record.outcome() == Some(Outcome::Error)).then_some(0)),
        );
        record.set_some(Field::WaitMs, wait);
        let event_id = match self.id_use {
            IdUse::First => closing_id(&record),
            _ => {
                id_in_session(&record, "call", &format!("{} {begun}", record.str(Field::ToolUseId)))
            }
        };
        record.set(Field::EventId, event_id);
        record
    }
}

impl Calls {
    /// The latest open call with this id.
    fn find(&mut self, tool_use_id: &str) -> Option<&mut Call> {
        self.open.iter_mut().rfind(|call| call.id() == tool_use_id)
    }

    fn with_id_of<'a>(
        &'a self,
        record: &'a Record,
    ) -> impl DoubleEndedIterator<Item = (usize, &'a Call)> {
        self.open.iter().enumerate().filter(|(_, call)| call.id() == record.str(Field::ToolUseId))
    }

    /// The open call that a Post belongs to: the oldest of those that fit it best.
    fn awaiting_post(&self, post: &Record) -> Option<usize> {
        let fit = |call: &Call| {
            (call.post.is_none(), call.expects_post(), input_of(&call.record) == input_of(post))
        };
        self.with_id_of(post).rev().max_by_key(|(_, call)| fit(call)).map(|(at, _)| at)
    }

    /// The open call that an ending belongs to. A transcript may tell of the id's earlier use only now.
    fn awaiting_ending(&self, told: &Record) -> Option<usize> {
        let possible = || {
            self.with_id_of(told)
                .filter(|(_, call)| call.id_use == IdUse::First || call.record.time <= told.time)
        };
        let untold = possible().find(|(_, call)| call.ending.is_none());
        untold.or_else(|| possible().next_back()).map(|(at, _)| at)
    }

    /// Opens a call, with whatever has already been told of its end. Gives its place.
    fn add(&mut self, record: &Record, id_use: IdUse) -> usize {
        let mut call = Call { record: record.clone(), id_use, ..Call::default() };
        let id = record.str(Field::ToolUseId);
        while let Some(at) =
            self.early.iter().position(|ending| ending.record.str(Field::ToolUseId) == id)
        {
            self.early.remove(at).into_iter().for_each(|ending| call.weigh(ending));
        }
        if id_use != IdUse::First
            && let Some(ending) = self.closed.take_ending(record)
        {
            call.weigh(ending);
        }
        if let Some(oldest) = self.open.len().checked_sub(MAX_OPEN) {
            self.open[oldest].close_by(Nanos::MIN);
        }
        self.open.push(call);
        self.open.len() - 1
    }

    pub fn due(&self) -> Option<Nanos> {
        self.open.iter().map(Call::due).min()
    }

    /// The last deadline of the calls that are about to close by themselves, with or without more evidence.
    pub fn closing_by(&self, now: Nanos) -> Option<Nanos> {
        self.open.iter().filter(|call| call.closes_soon(now)).map(Call::due).max()
    }

    pub fn any_closing_in_turn(&self, turn_id: &str, now: Nanos) -> bool {
        self.open
            .iter()
            .any(|call| call.closes_soon(now) && call.record.root_turn() == Some(turn_id))
    }

    /// Makes the calls that have a deadline due at once, but for those that `is_spared` picks.
    fn hurry_all_but(&mut self, is_spared: impl Fn(&Call) -> bool) {
        for call in &mut self.open {
            if call.deadline.is_some() && !is_spared(call) {
                call.close_by(Nanos::MIN);
            }
        }
    }

    pub fn hurry(&mut self) {
        self.hurry_all_but(|_| false);
    }

    /// Hurries only the calls whose deadline is far off, as it is if their hook's clock was ahead.
    pub fn hurry_distant(&mut self, now: Nanos) {
        self.hurry_all_but(|call| call.closes_soon(now));
    }

    pub fn held(&self) -> usize {
        self.open.iter().filter(|call| call.post.is_some()).count()
    }

    pub fn any_waiting(&self) -> bool {
        self.open.iter().any(|call| {
            call.asked.is_some() && call.answered.is_none() && !call.outlived && call.is_undecided()
        })
    }

    /// The one open call that can have started a subagent, if there is just one.
    pub fn sole_dispatcher(&self) -> Option<&str> {
        let mut able = self.open.iter().filter(|call| {
            matches!(call.record.tool_type(), Some(ToolType::Agent | ToolType::Skill))
        });
        able.next().filter(|_| able.next().is_none()).map(Call::id)
    }

    pub fn is_open(&self, tool_use_id: &str) -> bool {
        self.open.iter().any(|call| call.id() == tool_use_id)
    }
}

impl Session {
    pub(super) fn open_call(&mut self, pre: &Record, facts: &[Fact]) {
        if !pre.has(Field::ToolUseId) || !pre.has(Field::ToolType) {
            return;
        }
        let Some(at) = self.call_for_start(pre, facts) else { return };
        let call = &mut self.calls.open[at];
        call.started.get_or_insert(pre.time);
        call.fails_silently = facts.iter().any(|fact| matches!(fact, Fact::FailsSilently));
        if call.ending.as_ref().is_some_and(|ending| !ending.post_follows) {
            call.close_by(pre.time + GRACE);
        }
    }

    /// The place of the call that a start belongs to, which may be a new one. `None` if it is closed.
    fn call_for_start(&mut self, pre: &Record, facts: &[Fact]) -> Option<usize> {
        // A transcript can hold a copy of its own earlier rows.
        let is_copy = !pre.was_sent() && pre.time < self.last_seen;
        let may_be_new = !is_copy && !facts.iter().any(|fact| matches!(fact, Fact::Restated));
        let is_used = self.is_done(Some(closing_id(pre)))
            || facts.iter().any(|fact| matches!(fact, Fact::IdIsUsed));
        let same_input =
            self.calls.with_id_of(pre).rfind(|(_, call)| input_of(&call.record) == input_of(pre));
        let id_use = match same_input.or_else(|| self.calls.with_id_of(pre).next_back()) {
            Some((at, call)) => match call.judge_start(pre) {
                Some(id_use) if may_be_new => id_use,
                _ => return Some(at),
            },
            None if !is_used => IdUse::First,
            None if may_be_new => self.calls.closed.judge_start(pre)?,
            None => return None,
        };
        Some(self.calls.add(pre, id_use))
    }

    /// A permission request names no call, but repeats its input.
    pub(super) fn ask_permission(&mut self, request: &mut Record) {
        let thread = request.text(Field::AgentId);
        let unasked = self
            .calls
            .open
            .iter_mut()
            .filter(|call| call.asked.is_none() && call.post.is_none() && call.is_in(thread));
        let same_tool =
            unasked.filter(|call| call.record.get(Field::ToolName) == request.get(Field::ToolName));
        if let Some(call) = same_tool.max_by_key(|call| {
            call.record.get(Field::Fingerprint) == request.get(Field::Fingerprint)
        }) {
            call.asked = Some(request.time);
            request.set(Field::ToolUseId, call.id());
        }
    }

    pub(super) fn answer_permission(&mut self, tool_use_id: &str, at: Nanos) {
        if let Some(call) = self.calls.find(tool_use_id) {
            call.answered = Some(at);
        }
    }

    pub(super) fn post_call(&mut self, post: Record, awaits_ending: bool) {
        let (id, now) = (closing_id(&post), post.time);
        let at = match self.calls.awaiting_post(&post) {
            Some(at) => at,
            None if !self.is_done(Some(id)) => self.calls.add(&post, IdUse::First),
            None if self.calls.guessed.contains(&id.head()) => {
                return self.output.push(Output::Dropped("late"));
            }
            None if self.calls.closed.is_new_post(&post) => self.calls.add(&post, IdUse::Again),
            None => return self.output.push(Output::Dropped("duplicate")),
        };
        let call = &mut self.calls.open[at];
        if call.post.is_some() {
            return self.output.push(Output::Dropped("duplicate"));
        }
        call.post = Some(post);
        call.deadline = Some(if awaits_ending && call.ending.is_none() {
            now + EVIDENCE_WAIT
        } else {
            Nanos::MIN
        });
        self.close_due_calls(Nanos::MIN);
    }

    pub(super) fn end_call(&mut self, ending: Ending, now: Nanos) {
        let told = &ending.record;
        let id = closing_id(told);
        let awaiting = self.calls.awaiting_ending(told);
        let was_closed = self.is_done(Some(id)) || self.calls.is_open(told.str(Field::ToolUseId));
        if told.has(Field::ToolUseId) && awaiting.is_none() && was_closed {
            if let Some(at) = self
                .calls
                .guessed
                .iter()
                .position(|guess| *guess == id.head())
                .filter(|_| ending.certainty > Certainty::Inferred)
            {
                self.calls.guessed.remove(at);
                self.output.push(Output::LateEvidence);
            }
            if ending.certainty > Certainty::Inferred {
                self.calls.closed.keep_ending(ending);
            }
            return;
        }
        let at = match told.text(Field::ToolUseId) {
            Some(_) if awaiting.is_none() && told.has(Field::ToolType) => {
                Some(self.calls.add(told, IdUse::First))
            }
            Some(_) => awaiting,
            None => self
                .calls
                .open
                .iter()
                .position(|call| could_be(call, told) && call.record.time <= told.time),
        };
        let Some(at) = at else { return remember(&mut self.calls.early, ending) };
        let call = &mut self.calls.open[at];
        if call.post.is_some() {
            call.close_by(Nanos::MIN);
        } else if !ending.post_follows || !self.turns.is_running(&call.record) {
            call.close_by(now + GRACE);
        }
        call.weigh(ending);
        self.close_due_calls(Nanos::MIN);
    }

    /// The model is asked again, so it has had the results of this thread's calls, or been told that they run on.
    pub(super) fn resume_thread(&mut self, thread: Option<&str>, now: Nanos) {
        self.match_unnamed_endings(thread, now);
        for call in self.calls.open.iter_mut().filter(|call| call.is_in(thread) && !call.outlived) {
            match call.ending {
                Some(_) => call.close_by(now + GRACE),
                None => call.outlived = call.post.is_none(),
            }
        }
    }

    pub(super) fn end_thread(&mut self, thread: Option<&str>, now: Nanos) {
        self.match_unnamed_endings(thread, now);
        for call in self.calls.open.iter_mut().filter(|call| call.is_in(thread)) {
            let was_decided = !call.is_undecided();
            if !was_decided
                && (call.fails_silently || call.asked.is_some() && call.answered.is_none())
            {
                call.weigh(ending(
                    Outcome::Error,
                    Certainty::Inferred,
                    call.asked.unwrap_or(call.record.time),
                ));
            }
            // An approved command may still be running, so the guess that it was refused waits for the session's end.
            // A call that has had its Post already has a deadline, by which its evidence is due.
            if call.post.is_none() && (was_decided || call.fails_silently) {
                call.close_by(now + GRACE);
            }
        }
        self.requests
            .complete(|request| request.text(Field::AgentId) == thread, now + self.patience());
    }

    fn match_unnamed_endings(&mut self, thread: Option<&str>, now: Nanos) {
        let Calls { open, early, .. } = &mut self.calls;
        for call in open.iter_mut().filter(|call| call.is_in(thread)) {
            let found = early.iter().position(|ending| {
                !ending.record.has(Field::ToolUseId) && could_be(call, &ending.record)
            });
            if let Some(ending) = found.and_then(|at| early.remove(at)) {
                call.weigh(ending);
                call.close_by(now + GRACE);
            }
        }
    }

    pub(super) fn interrupt_calls(&mut self, interrupt: &Record) {
        let refused = interrupt.str(Field::Trigger) == "permission_denied";
        let stopped = self.interrupt_subagents(interrupt);
        for call in &mut self.calls.open {
            let thread = call.record.text(Field::AgentId);
            let hit = call.is_in(interrupt.text(Field::AgentId))
                || stopped.iter().any(|agent| Some(agent.as_str()) == thread);
            if hit && call.post.is_none() && !call.outlived {
                let outcome = if refused && call.asked.is_some() {
                    Outcome::Denied
                } else {
                    Outcome::Interrupted
                };
                call.weigh(ending(outcome, Certainty::Worded, interrupt.time));
                call.close_by(interrupt.time + GRACE);
            }
        }
        self.end_thread(interrupt.text(Field::AgentId), interrupt.time);
    }

    pub(super) fn abandon_calls(&mut self, at: Nanos) {
        for call in &mut self.calls.open {
            if call.is_undecided() {
                call.weigh(ending(Outcome::Abandoned, Certainty::Inferred, at));
            }
            call.close_by(at + GRACE);
        }
        // A transcript that is read late already has the endings of the session's next run.
        self.calls.early.retain(|ending| ending.record.has(Field::ToolUseId));
    }

    pub(super) fn close_due_calls(&mut self, now: Nanos) {
        while let Some(at) = self.calls.open.iter().position(|call| call.due() <= now) {
            let call = self.calls.open.remove(at);
            if call.id_use == IdUse::PerhapsAgain && !call.was_seen_to_end() {
                continue;
            }
            let (input, had_start) = (input_of(&call.record), call.started.is_some());
            let closing = call.into_closing(self.last_seen);
            self.calls.closed.note(&closing, input, had_start);
            self.mark_done(Some(closing_id(&closing)));
            if matches!(closing.outcome(), Some(Outcome::Unknown | Outcome::Abandoned)) {
                remember(&mut self.calls.guessed, closing_id(&closing).head());
            }
            // A patch sent through the shell ends as a call of its own, and the shell call gets no Post.
            if let Some(parent) = self
                .calls
                .find(closing.str(Field::ParentToolUseId))
                .filter(|parent| parent.post.is_none())
            {
                let mut inherited = ending(
                    closing.outcome().unwrap_or(Outcome::Unknown),
                    Certainty::Inferred,
                    closing.time,
                );
                inherited.record.fill_from(&closing, RESULT);
                parent.weigh(inherited);
                parent.outlived = true;
                parent.close_by(closing.time + GRACE);
            }
            let skill = skill_activated_by(&closing);
            self.emit(closing);
            skill.into_iter().for_each(|skill| self.emit(skill));
        }
    }
}

fn could_be(call: &Call, told: &Record) -> bool {
    call.is_undecided()
        && call.is_in(told.text(Field::AgentId))
        && call.record.get(Field::ToolName) == told.get(Field::ToolName)
}
