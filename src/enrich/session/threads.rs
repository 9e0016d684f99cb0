//! Says what becomes of a thread's open calls when the thread goes on, stops or is interrupted.

use super::Session;
use super::call::{GRACE, Stage, ending};
use crate::model::event::{Certainty, Interruption, Note, SubagentId, TurnEnd};
use crate::model::record::Outcome;
use crate::model::record::time::Nanos;

impl Session {
    /// The model is asked again, so it has had the results of this thread's calls, or been told
    /// that they run on.
    pub(super) fn resume_thread(&mut self, thread: Option<&SubagentId>, now: Nanos) {
        self.calls.match_unnamed_endings(thread, now);
        for call in self.calls.open.iter_mut().filter(|call| call.is_in(thread) && !call.outlived) {
            match call.stage {
                Stage::Running => call.outlived = true,
                Stage::Posted(_) => {}
                Stage::Told(_) | Stage::PostedAndTold(..) => call.close_by(now + GRACE),
            }
        }
    }

    pub(super) fn end_thread(&mut self, thread: Option<&SubagentId>, now: Nanos) {
        self.calls.match_unnamed_endings(thread, now);
        for call in self.calls.open.iter_mut().filter(|call| call.is_in(thread)) {
            self.calls.owed_results.retain(|owed| Some(owed) != call.first.id.as_ref());
            let asked_or_seen = call.permission.asked().unwrap_or(call.first_seen());
            let failure = || ending(Outcome::Error, Certainty::Inferred, asked_or_seen);
            match call.stage {
                Stage::Running if call.fails_silently => {
                    call.take_ending(failure());
                    call.close_by(now + GRACE);
                }
                // An approved command may still be running, so the guess that it was refused waits
                // for the session's end.
                Stage::Running if call.permission.lacks_answer() => call.take_ending(failure()),
                Stage::Told(_) => call.close_by(now + GRACE),
                // A call that has had its Post already has a deadline, by which its evidence is due.
                Stage::Running | Stage::Posted(_) | Stage::PostedAndTold(..) => {}
            }
        }
        let deadline = now + self.patience();
        self.requests.complete(|request| request.place.subagent.as_ref() == thread, deadline);
    }

    pub(super) fn interrupt_thread(&mut self, interrupt: &Note, end: TurnEnd) {
        let (thread, now) = (interrupt.place.subagent.as_ref(), interrupt.place.time);
        if thread.is_none() {
            self.interruption = Interruption::Unexplained;
        }
        let stopped = self.interrupt_subagents(&interrupt.place);
        for call in &mut self.calls.open {
            let is_hit = call.is_in(thread) || stopped.iter().any(|it| call.is_in(Some(it)));
            // A transcript can tell of an interrupt only once the next turn has begun.
            let is_later_call = !interrupt.was_sent() && call.first_seen() > now;
            if is_hit && call.post().is_none() && !call.outlived && !is_later_call {
                let was_refused = end == TurnEnd::Refused && call.permission.asked().is_some();
                let outcome = if was_refused { Outcome::Denied } else { Outcome::Interrupted };
                call.take_ending(ending(outcome, Certainty::Worded, now));
                call.close_by(now + GRACE);
            }
        }
        self.end_thread(thread, now);
    }

    pub(super) fn give_up_calls(&mut self, outcome: Outcome, at: Nanos) {
        for call in &mut self.calls.open {
            if call.is_running() {
                call.take_ending(ending(outcome, Certainty::Inferred, at));
            }
            call.close_by(at + GRACE);
        }
        // A transcript that is read late already has the endings of the session's next run.
        self.calls.early.retain(|ending| ending.call.id.is_some());
    }
}
