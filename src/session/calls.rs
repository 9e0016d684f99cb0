//! Gives every tool call exactly one closing record.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::call::{Call, EVIDENCE_WAIT, RESULT, ending};
use super::reuse::{ClosedCalls, IdUse, input_of};
use super::{GRACE, Output, Session, remember};
use crate::agents::observation::{Certainty, Ending, Fact, closing_id, skill_activated_by};
use crate::record::time::{MILLI, MINUTE, Nanos};
use crate::record::{Field, Outcome, Record, ToolType};

/// Past this many open calls in one session, the oldest is abandoned.
const MAX_OPEN: usize = 512;
/// How long a Post hook waits for a result that the transcript is known to owe. Codex writes the
/// results of parallel calls in order, so a quick one waits for a slow one.
const RESULT_WAIT: Nanos = 10 * MINUTE;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Calls {
    open: Vec<Call>,
    /// Endings that came before their call.
    early: VecDeque<Ending>,
    /// Commands' endings that name no call. A transcript can be read ahead of the hooks, so each
    /// waits until they have caught up with it.
    of_unnamed_commands: VecDeque<Ending>,
    /// Calls that were closed without knowing how they went.
    guessed: VecDeque<i64>,
    closed: ClosedCalls,
    /// The ids of calls whose results the transcript has yet to give.
    owed_results: VecDeque<String>,
    /// Calls that were refused before any hook could run. Some versions report them in a later hook.
    unstarted: VecDeque<Record>,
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

    /// The open call that an ending belongs to. A transcript may tell of the id's earlier use only
    /// now.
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

    /// The last deadline of the calls that are about to close by themselves, with or without more
    /// evidence.
    pub fn closing_by(&self, now: Nanos) -> Option<Nanos> {
        self.open.iter().filter(|call| call.closes_soon(now)).map(Call::due).max()
    }

    pub fn any_closing_in_turn(&self, turn_id: &str, now: Nanos) -> bool {
        self.open
            .iter()
            .any(|call| call.closes_soon(now) && call.record.root_turn() == Some(turn_id))
    }

    /// Makes the calls that have a deadline due at once, but for those that `is_spared` picks.
    fn make_due_all_but(&mut self, is_spared: impl Fn(&Call) -> bool) {
        for call in &mut self.open {
            if call.deadline.is_some() && !is_spared(call) {
                call.close_by(Nanos::MIN);
            }
        }
    }

    pub fn stop_waiting(&mut self) {
        self.make_due_all_but(|_| false);
    }

    /// Hurries the calls whose deadline has passed. Those that have none stay open however long.
    pub fn make_overdue_due(&mut self, now: Nanos) {
        self.make_due_all_but(|call| call.deadline > Some(now));
    }

    pub fn expect_result(&mut self, tool_use_id: String) {
        remember(&mut self.owed_results, tool_use_id);
    }

    pub fn note_running_on(&mut self, tool_use_id: &str) {
        if let Some(call) = self.find(tool_use_id) {
            call.outlived = true;
        }
    }

    /// Gives a call that is due another moment, if the transcript still owes its result.
    fn wait_for_result(&mut self, at: usize, now: Nanos) -> bool {
        let call = &mut self.open[at];
        let is_owed = call.ending.is_none() && self.owed_results.iter().any(|id| id == call.id());
        let is_recent = call.post.as_ref().is_some_and(|post| now < post.time + RESULT_WAIT);
        let waits = is_owed && is_recent && call.deadline > Some(Nanos::MIN);
        if waits {
            call.deadline = Some(now + EVIDENCE_WAIT);
        }
        waits
    }

    /// The command whose Post came last before a result that names no call. A refused one has none.
    fn latest_command_without_result(&self, told: &Record) -> Option<usize> {
        if told.outcome() == Some(Outcome::Denied) {
            let began_before = |call: &Call| call.record.time <= told.time && !call.outlived;
            return self.open.iter().rposition(|call| could_be(call, told) && began_before(call));
        }
        self.open.iter().rposition(|call| {
            call.ending.is_none()
                && call.is_in(told.text(Field::AgentId))
                && call.record.tool_type() == Some(ToolType::Bash)
                && call.post.as_ref().is_some_and(|post| post.time <= told.time + MILLI)
        })
    }

    /// Hurries only the calls whose deadline is far off, as it is if their hook's clock was ahead.
    pub fn make_distant_due(&mut self, now: Nanos) {
        self.make_due_all_but(|call| call.closes_soon(now));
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

    /// Whether an ending with this record's id still waits for its call.
    fn is_early(&self, record: &Record) -> bool {
        let id = record.get(Field::ToolUseId);
        self.early.iter().any(|ending| ending.record.get(Field::ToolUseId) == id)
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

    /// The place of the call that a start belongs to, which may be a new one. `None` if it is
    /// closed.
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
        self.calls.owed_results.retain(|owed| owed != told.str(Field::ToolUseId));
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
            None if told.str(Field::ToolName) == "Bash" => {
                return remember(&mut self.calls.of_unnamed_commands, ending);
            }
            None => self
                .calls
                .open
                .iter()
                .position(|call| could_be(call, told) && call.record.time <= told.time),
        };
        match at {
            Some(at) => self.end_open_call(at, ending, now),
            None => remember(&mut self.calls.early, ending),
        }
    }

    /// An ending that fits no command by now is dropped, or it could be taken for a later one's.
    pub(super) fn end_unnamed_commands(&mut self, now: Nanos) {
        let is_past = |ending: &mut Ending| ending.record.time.saturating_add(MILLI) <= now;
        while let Some(ending) = self.calls.of_unnamed_commands.pop_front_if(is_past) {
            let ended_at = ending.record.time;
            if let Some(at) = self.calls.latest_command_without_result(&ending.record) {
                self.end_open_call(at, ending, ended_at);
            }
        }
    }

    fn end_open_call(&mut self, at: usize, ending: Ending, now: Nanos) {
        let call = &mut self.calls.open[at];
        if call.post.is_some() {
            call.close_by(Nanos::MIN);
        } else if !ending.post_follows || !self.turns.is_running(&call.record) {
            call.close_by(now + GRACE);
        }
        call.weigh(ending);
        self.close_due_calls(Nanos::MIN);
    }

    pub(super) fn end_unstarted_call(&mut self, mut ending: Ending, now: Nanos) {
        let described = ending.record.clone();
        // Without its type it opens no call, so a hook that describes the call better can do so.
        ending.record.remove(Field::ToolType);
        self.end_call(ending, now);
        if self.calls.is_early(&described) {
            remember(&mut self.calls.unstarted, described);
        }
    }

    /// Closes the refused calls of a turn that no hook has reported.
    pub(super) fn close_unstarted_calls(&mut self, turn_id: &str) {
        for mut described in std::mem::take(&mut self.calls.unstarted) {
            self.enrich(&mut described);
            if !self.calls.is_early(&described) {
                continue;
            }
            if described.root_turn() == Some(turn_id) {
                let at = self.calls.add(&described, IdUse::First);
                self.calls.open[at].close_by(Nanos::MIN);
            } else {
                self.calls.unstarted.push_back(described);
            }
        }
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
            self.calls.owed_results.retain(|owed| owed != call.id());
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
            // A transcript can tell of an interrupt only once the next turn has begun.
            let is_later_call = !interrupt.was_sent() && call.record.time > interrupt.time;
            if hit && call.post.is_none() && !call.outlived && !is_later_call {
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
            if self.calls.wait_for_result(at, now) {
                continue;
            }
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
