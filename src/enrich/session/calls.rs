//! Takes a call through its hooks, from its start to its one closing record.

use super::call::{EVIDENCE_WAIT, GRACE};
use super::closing::closing_of;
use super::deadline::Deadline;
use super::reuse::{IdUse, input_of};
use super::{Output, Session};
use crate::model::dropped::Dropped;
use crate::model::event::{CallAccount, CallEnd, CallId, CallStart, fill, skill_activated_by};
use crate::model::record::time::Nanos;
use crate::model::record::{Field, Outcome};
use crate::system::queue::remember;

/// The details that say what a call is.
const DESCRIPTION: &[Field] = &[
    Field::McpTool,
    Field::BashCli,
    Field::BashSubcommand,
    Field::BashRunner,
    Field::BashClis,
    Field::BashSubcommands,
    Field::Skill,
    Field::Summary,
];

impl Session {
    pub(super) fn open_call(&mut self, pre: &CallAccount, start: CallStart) {
        if pre.id.is_none() || pre.tool.family.is_none() {
            return;
        }
        let Some(at) = self.call_for_start(pre, start) else { return };
        let call = &mut self.calls.open[at];
        call.started.get_or_insert(pre.place.time);
        call.fails_silently = start.fails_silently;
        call.is_question = start.is_question;
        if call.ending().is_some_and(|ending| !ending.post_follows) {
            call.close_by(pre.place.time + GRACE);
        }
    }

    /// The place of the call that a start belongs to, which may be a new one. `None` if it is
    /// closed.
    fn call_for_start(&mut self, pre: &CallAccount, start: CallStart) -> Option<usize> {
        // A transcript can hold a copy of its own earlier rows.
        let is_copy = !pre.was_sent() && pre.place.time < self.last_seen;
        let may_be_new = !is_copy && !start.is_rebuilt;
        let id_use = match self.calls.likeliest_for_start(pre) {
            Some(at) => match self.calls.open[at].judge_start(pre) {
                Some(id_use) if may_be_new => id_use,
                _ => return Some(at),
            },
            None if !start.id_was_closed && !self.is_done(pre.closing_id()) => IdUse::First,
            None if may_be_new => self.calls.closed.judge_start(pre)?,
            None => return None,
        };
        Some(self.calls.add(pre.clone(), id_use))
    }

    /// Also gives the request what it does not say of its call.
    pub(super) fn ask_permission(&mut self, request: &mut CallAccount) {
        let asked = match &request.id {
            Some(id) if self.calls.is_open(id) => self.calls.find(id),
            _ => self.calls.best_fit_for_request(request, self.lacks),
        };
        let Some(call) = asked else { return };
        call.permission.ask(request.place.time);
        if let Some(at) = call.first.id.as_ref().and_then(|id| self.naming.take_early_answer(id)) {
            call.permission.answer(at);
        }
        request.id.clone_from(&call.first.id);
        fill(&mut request.place.subagent, &call.first.place.subagent);
        if request.tool.name.is_none() {
            request.tool.fill_from(&call.first.tool);
            request.details.fill_from(&call.first.details, DESCRIPTION);
        }
    }

    pub(super) fn answer_permission(&mut self, id: CallId, at: Nanos) {
        match self.calls.find(&id) {
            Some(call) => call.permission.answer(at),
            None => self.naming.keep_early_answer(id, at),
        }
    }

    pub(super) fn post_call(&mut self, post: CallAccount, end: CallEnd) {
        let call = match self.call_for_post(&post) {
            Ok(at) => &mut self.calls.open[at],
            Err(reason) => return self.output.push(Output::Dropped(reason)),
        };
        // A history that names a wait can tell of its answer later than the Post comes.
        let awaits_answer = self.lacks.ids && call.permission.lacks_answer();
        let awaits_more = end == CallEnd::AwaitsEvidence || awaits_answer;
        call.deadline = Some(match call.ending() {
            None if awaits_more => Deadline::At(post.place.time + EVIDENCE_WAIT),
            _ => Deadline::Now,
        });
        call.take_post(post);
        self.close_ready_calls();
    }

    /// The place of the call that a Post belongs to, which may be a new one.
    fn call_for_post(&mut self, post: &CallAccount) -> Result<usize, Dropped> {
        let closing_id = post.closing_id();
        let id_use = match self.calls.awaiting_post(post) {
            Some(at) if self.calls.open[at].post().is_some() => return Err(Dropped::Duplicate),
            Some(at) => return Ok(at),
            None if !self.is_done(closing_id) => IdUse::First,
            None if self.calls.guessed.contains(&closing_id.head()) => return Err(Dropped::Late),
            None if self.calls.closed.is_new_post(post) => IdUse::Again,
            None => return Err(Dropped::Duplicate),
        };
        Ok(self.calls.add(post.clone(), id_use))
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
        let input = input_of(&call.first);
        let had_start = call.started.is_some();
        let mut closing = closing_of(call, self.last_seen);
        self.calls.name_server(&mut closing.tool);

        let closing_id = closing.closing_id();
        self.mark_done(closing_id);
        self.calls.closed.note(&closing, input, had_start);
        self.naming.calls.note_closed(&closing);
        if matches!(closing.outcome, Some(Outcome::Unknown | Outcome::Abandoned)) {
            remember(&mut self.calls.guessed, closing_id.head());
        }
        self.stop_subagents_of(&closing);
        self.calls.end_parent_of(&closing);

        let skill = skill_activated_by(&closing);
        self.emit(closing.into());
        if let Some(skill) = skill {
            self.emit(skill);
        }
    }
}
