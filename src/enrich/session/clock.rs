//! Settles what has waited long enough, and says when that next needs doing.

use super::call::EVIDENCE_WAIT;
use super::deadline::Deadline;
use super::turn::Turn;
use super::{Session, Transcripts};
use crate::model::event::{Event, MissingIds};
use crate::model::record::Outcome;
use crate::model::record::time::{MILLI, MINUTE, Nanos, SECOND};

/// How long a notify payload waits for the hook that reports the same turn.
const NOTIFY_WAIT: Nanos = 2 * SECOND;
/// The bounds of the pause between two looks at transcripts that owe a turn's end.
const LOOK_PAUSES: std::ops::Range<Nanos> = 500 * MILLI..5 * MINUTE;
/// The pause between two looks while a hook waits for its row.
const PAUSE_WHILE_HOLDING: Nanos = 150 * MILLI;
/// The shortest pause while a turn runs, in which every hook brings a look anyway.
const PAUSE_WHILE_RUNNING: Nanos = 2 * SECOND;

impl Session {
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

    fn may_end_without_hook(&self) -> bool {
        self.lacks.failure_hooks
            && self.transcripts == Transcripts::BeingRead
            && self.turns.open.iter().any(Turn::is_running)
    }

    /// When something is next settled, with whatever evidence there is by then.
    pub fn next_deadline(&self) -> Option<Deadline> {
        let notices = self.notices.iter().map(|notice| notice.place().time + NOTIFY_WAIT);
        notices
            .chain(self.look_again)
            .chain(self.naming.deadline())
            .chain(self.attention.unnamed_work_ends())
            .map(Deadline::At)
            .chain(self.calls.due())
            .chain(self.requests.due())
            .chain(self.turns.open.iter().filter_map(|turn| self.turn_due(turn)))
            .min()
    }

    pub fn has_running_turn(&self) -> bool {
        self.turns.any_running()
    }

    /// Settles whatever has waited long enough.
    pub fn tick(&mut self, now: Nanos) {
        self.last_tick = now;
        self.look_again.take_if(|at| *at <= now);
        self.release_hooks(|deadline| deadline <= now);
        self.release_notices(|notice| notice.place().time + NOTIFY_WAIT <= now);
        self.match_unnamed_commands(now);
        self.close_due_calls(now);
        self.release_requests(Deadline::At(now));
        self.summarise_due_turns(now);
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
        let last_rows = last_stop.map(|at| at + EVIDENCE_WAIT);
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
        self.match_unnamed_commands(Nanos::MAX);
        self.give_up_all(outcome, now.min(self.last_seen));
        self.stop_waiting(now);
    }

    /// Stores the notify payloads without waiting any longer for their hooks.
    pub fn release_all_notices(&mut self) {
        self.release_notices(|_| true);
    }

    fn release_notices(&mut self, is_due: impl Fn(&Event) -> bool) {
        let due: Vec<Event> = self.notices.extract_if(.., |notice| is_due(notice)).collect();
        for notice in due {
            self.accept(notice, &MissingIds::None);
        }
    }

    pub(super) fn give_up_all(&mut self, outcome: Outcome, at: Nanos) {
        self.give_up_calls(outcome, at);
        self.requests.complete(|_| true, at + self.patience());
        self.force_subagents(|_, _| true, outcome, at);
        self.turns.give_up_all(outcome, at);
        self.attention.stop_unnamed_work();
    }
}
