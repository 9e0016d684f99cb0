//! Gives every tool call exactly one closing record.

use super::call::{Call, EVIDENCE_WAIT, GRACE, ending};
use super::closing::closing_record;
use super::deadline::Deadline;
use super::open_calls::{Calls, could_be};
use super::reuse::{IdUse, input_of};
use super::{Output, Session};
use crate::model::dropped::Dropped;
use crate::model::event::{CallStart, Certainty, Ending, TurnEnd, closing_id, skill_activated_by};
use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Outcome, Record};
use crate::system::queue::{remember, take_first};

/// The fields that say what a call is.
const DESCRIPTION: &[Field] = &[
    Field::ToolName,
    Field::ToolType,
    Field::McpServer,
    Field::McpTool,
    Field::BashCli,
    Field::BashSubcommand,
    Field::BashRunner,
    Field::BashClis,
    Field::BashSubcommands,
    Field::SubagentType,
    Field::Skill,
    Field::Summary,
];

impl Session {
    pub(super) fn open_call(&mut self, pre: &Record, start: CallStart) {
        if !pre.has(Field::ToolUseId) || !pre.has(Field::ToolType) {
            return;
        }
        let Some(at) = self.call_for_start(pre, start) else { return };
        let call = &mut self.calls.open[at];
        call.started.get_or_insert(pre.time);
        call.fails_silently = start.fails_silently;
        call.is_question = start.is_question;
        if call.ending.as_ref().is_some_and(|ending| !ending.post_follows) {
            call.close_by(pre.time + GRACE);
        }
    }

    /// The place of the call that a start belongs to, which may be a new one. `None` if it is
    /// closed.
    fn call_for_start(&mut self, pre: &Record, start: CallStart) -> Option<usize> {
        // A transcript can hold a copy of its own earlier rows.
        let is_copy = !pre.was_sent() && pre.time < self.last_seen;
        let may_be_new = !is_copy && !start.is_rebuilt;
        let is_used = self.is_done(Some(closing_id(pre))) || start.id_was_closed;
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

    pub(super) fn ask_permission(&mut self, request: &mut Record) {
        let asked = match request.text(Field::ToolUseId) {
            Some(tool_use_id) if self.calls.is_open(tool_use_id) => self.calls.find(tool_use_id),
            _ => self.calls.best_fit_for_request(request, !self.naming.is_in_use),
        };
        let Some(call) = asked else { return };
        call.asked = Some(request.time);
        let early_answer = self.naming.take_early_answer(call.id());
        call.answered = early_answer.or(call.answered);
        request.set(Field::ToolUseId, call.id());
        request.fill_from(&call.record, &[Field::AgentId]);
        if !request.has(Field::ToolName) {
            request.fill_from(&call.record, DESCRIPTION);
        }
    }

    pub(super) fn answer_permission(&mut self, tool_use_id: &str, at: Nanos) {
        match self.calls.find(tool_use_id) {
            Some(call) => call.answered = Some(at),
            None => self.naming.keep_early_answer(tool_use_id, at),
        }
    }

    pub(super) fn post_call(&mut self, post: Record, awaits_evidence: bool) {
        let (id, now) = (closing_id(&post), post.time);
        let at = match self.calls.awaiting_post(&post) {
            Some(at) => at,
            None if !self.is_done(Some(id)) => self.calls.add(&post, IdUse::First),
            None if self.calls.guessed.contains(&id.head()) => {
                return self.output.push(Output::Dropped(Dropped::Late));
            }
            None if self.calls.closed.is_new_post(&post) => self.calls.add(&post, IdUse::Again),
            None => return self.output.push(Output::Dropped(Dropped::Duplicate)),
        };
        let call = &mut self.calls.open[at];
        if call.post.is_some() {
            return self.output.push(Output::Dropped(Dropped::Duplicate));
        }
        call.post = Some(post);
        // A history that names a wait can tell of its answer later than the Post comes.
        let awaits_answer = self.naming.is_in_use && call.waits_for_permission();
        let must_wait = (awaits_evidence || awaits_answer) && call.ending.is_none();
        call.deadline =
            Some(if must_wait { Deadline::At(now + EVIDENCE_WAIT) } else { Deadline::Now });
        self.close_ready_calls();
    }

    /// A history can be read ahead of the hooks, and some of its calls never get one.
    pub(super) fn end_reported_call(&mut self, mut ending: Ending, now: Nanos) {
        let history_id = ending.record.str(Field::ToolUseId).to_owned();
        if self.naming.calls.name_ending(&mut ending.record) {
            self.calls.owed_results.retain(|owed| *owed != history_id);
            self.end_unstarted_call(ending, now);
        } else {
            self.end_call(ending, now);
        }
    }

    fn end_call(&mut self, ending: Ending, now: Nanos) {
        let told = &ending.record;
        let Some(tool_use_id) = told.text(Field::ToolUseId) else {
            let fits = |call: &Call| could_be(call, told) && call.record.time <= told.time;
            return match self.calls.open.iter().position(fits) {
                Some(at) => self.end_open_call(at, ending, now),
                None => remember(&mut self.calls.early, ending),
            };
        };
        self.calls.owed_results.retain(|owed| owed != tool_use_id);
        if let Some(at) = self.calls.awaiting_ending(told) {
            self.end_open_call(at, ending, now);
        } else if self.is_done(Some(closing_id(told))) || self.calls.is_open(tool_use_id) {
            self.take_late_ending(ending);
        } else if told.has(Field::ToolType) {
            let at = self.calls.add(told, IdUse::First);
            self.end_open_call(at, ending, now);
        } else {
            remember(&mut self.calls.early, ending);
        }
    }

    /// An ending for a closed call may belong to the next call with the same id.
    fn take_late_ending(&mut self, ending: Ending) {
        if ending.certainty == Certainty::Inferred {
            return;
        }
        let id = closing_id(&ending.record).head();
        if let Some(at) = self.calls.guessed.iter().position(|guess| *guess == id) {
            self.calls.guessed.remove(at);
            self.output.push(Output::LateEvidence);
        }
        self.calls.closed.keep_ending(ending);
    }

    /// Matches the endings that the hooks have caught up with.
    pub(super) fn end_unnamed_commands(&mut self, now: Nanos) {
        let is_past = |ending: &mut Ending| ending.record.time.saturating_add(MILLI) <= now;
        while let Some(ending) = self.calls.of_unnamed_commands.pop_front_if(is_past) {
            self.end_unnamed_command(ending);
        }
    }

    pub(super) fn end_all_unnamed_commands(&mut self) {
        for ending in std::mem::take(&mut self.calls.of_unnamed_commands) {
            self.end_unnamed_command(ending);
        }
    }

    /// An ending that fits no command by now is dropped, or it could be taken for a later one's.
    fn end_unnamed_command(&mut self, ending: Ending) {
        let ended_at = ending.record.time;
        if let Some(at) = self.calls.latest_command_without_result(&ending.record) {
            self.end_open_call(at, ending, ended_at);
        }
    }

    fn end_open_call(&mut self, at: usize, ending: Ending, now: Nanos) {
        let call = &mut self.calls.open[at];
        if call.post.is_some() {
            call.close_now();
        } else if !ending.post_follows || !self.turns.is_running(&call.record) {
            call.close_by(now + GRACE);
        }
        call.weigh(ending);
        self.close_ready_calls();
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

    /// Closes the calls of a turn that no hook has reported.
    pub(super) fn close_unstarted_calls(&mut self, turn_id: &str) {
        for mut described in std::mem::take(&mut self.calls.unstarted) {
            self.enrich(&mut described);
            if !self.calls.is_early(&described) {
                continue;
            }
            if described.root_turn() == Some(turn_id) {
                let at = self.calls.add(&described, IdUse::First);
                self.calls.open[at].close_now();
            } else {
                self.calls.unstarted.push_back(described);
            }
        }
        self.close_ready_calls();
    }

    /// The model is asked again, so it has had the results of this thread's calls, or been told
    /// that they run on.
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
            if !was_decided && (call.fails_silently || call.waits_for_permission()) {
                call.weigh(ending(
                    Outcome::Error,
                    Certainty::Inferred,
                    call.asked.unwrap_or(call.record.time),
                ));
            }
            // An approved command may still be running, so the guess that it was refused waits for
            // the session's end. A call that has had its Post already has a deadline, by which its
            // evidence is due.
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
            let fits = |ending: &Ending| {
                !ending.record.has(Field::ToolUseId) && could_be(call, &ending.record)
            };
            if let Some(ending) = take_first(early, fits) {
                call.weigh(ending);
                call.close_by(now + GRACE);
            }
        }
    }

    pub(super) fn interrupt_calls(&mut self, interrupt: &Record, end: TurnEnd) {
        let refused = end == TurnEnd::Refused;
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

    pub(super) fn give_up_calls(&mut self, outcome: Outcome, at: Nanos) {
        for call in &mut self.calls.open {
            if call.is_undecided() {
                call.weigh(ending(outcome, Certainty::Inferred, at));
            }
            call.close_by(at + GRACE);
        }
        // A transcript that is read late already has the endings of the session's next run.
        self.calls.early.retain(|ending| ending.record.has(Field::ToolUseId));
    }

    /// Closes the calls that wait for nothing.
    pub(super) fn close_ready_calls(&mut self) {
        while let Some(at) = self.calls.open.iter().position(|call| call.due() == Deadline::Now) {
            self.close_call(at);
        }
    }

    pub(super) fn close_due_calls(&mut self, now: Nanos) {
        while let Some(at) = self.calls.open.iter().position(|call| call.due().has_passed(now)) {
            if self.calls.is_owed_result(at, now) {
                self.calls.open[at].deadline = Some(Deadline::At(now + EVIDENCE_WAIT));
            } else {
                self.close_call(at);
            }
        }
    }

    fn close_call(&mut self, at: usize) {
        let call = self.calls.open.remove(at);
        if call.id_use == IdUse::PerhapsAgain && !call.was_seen_to_end() {
            return;
        }
        let input = input_of(&call.record);
        let had_start = call.started.is_some();
        let mut closing = closing_record(call, self.last_seen);
        self.calls.name_server(&mut closing);
        let id = closing_id(&closing);
        self.calls.closed.note(&closing, input, had_start);
        self.naming.calls.note_closed(&closing);
        self.stop_subagents_of(&closing);
        self.mark_done(Some(id));
        if matches!(closing.outcome(), Some(Outcome::Unknown | Outcome::Abandoned)) {
            remember(&mut self.calls.guessed, id.head());
        }
        self.calls.end_parent_of(&closing);
        let skill = skill_activated_by(&closing);
        self.emit(closing);
        if let Some(skill) = skill {
            self.emit(skill);
        }
    }
}
