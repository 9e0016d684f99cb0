//! Brings each ending to its call. An ending can come before its call does, after that is closed,
//! or without saying which call it is of.

use super::call::{Call, GRACE};
use super::reuse::IdUse;
use super::{Output, Session};
use crate::model::event::{Certainty, Ending, TurnId};
use crate::model::record::time::{MILLI, Nanos};
use crate::system::queue::remember;

impl Session {
    /// A history can be read ahead of the hooks, and some of its calls never get one.
    pub(super) fn take_ending(&mut self, mut ending: Ending, now: Nanos) {
        let id_in_history = ending.call.id.clone();
        if self.naming.calls.name_ending(&mut ending.call) {
            self.calls.stop_expecting_result(&id_in_history);
            self.take_ending_without_start(ending, now);
        } else {
            self.route_ending(ending, now);
        }
    }

    /// Keeps the call that the ending describes, in case no hook ever reports it.
    pub(super) fn take_ending_without_start(&mut self, mut ending: Ending, now: Nanos) {
        let described = ending.call.clone();
        // Without its family it opens no call, so a hook that describes the call better can do so.
        ending.call.tool.family = None;
        self.route_ending(ending, now);
        if self.calls.is_early(&described) {
            remember(&mut self.calls.unstarted, described);
        }
    }

    fn route_ending(&mut self, ending: Ending, now: Nanos) {
        let told = &ending.call;
        let Some(id) = &told.id else {
            let fits = |call: &Call| call.could_be(told) && call.first_seen() <= told.place.time;
            return match self.calls.open.iter().position(fits) {
                Some(at) => self.give_ending(at, ending, now),
                None => remember(&mut self.calls.early, ending),
            };
        };
        self.calls.stop_expecting_result(&told.id);
        if let Some(at) = self.calls.awaiting_ending(told) {
            self.give_ending(at, ending, now);
        } else if self.is_done(told.closing_id()) || self.calls.is_open(id) {
            self.keep_late_ending(ending);
        } else if told.tool.family.is_some() {
            let at = self.calls.add(told.clone(), IdUse::First);
            self.give_ending(at, ending, now);
        } else {
            remember(&mut self.calls.early, ending);
        }
    }

    fn give_ending(&mut self, at: usize, ending: Ending, now: Nanos) {
        let call = &mut self.calls.open[at];
        if call.post().is_some() {
            call.close_now();
        } else if !ending.post_follows || !self.turns.is_running(&call.first.place) {
            call.close_by(now + GRACE);
        }
        call.take_ending(ending);
        self.close_ready_calls();
    }

    /// An ending for a closed call may belong to the next call with the same id.
    fn keep_late_ending(&mut self, ending: Ending) {
        if ending.certainty == Certainty::Inferred {
            return;
        }
        let id = ending.call.closing_id().head();
        if let Some(at) = self.calls.guessed.iter().position(|guess| *guess == id) {
            self.calls.guessed.remove(at);
            self.output.push(Output::LateEvidence);
        }
        self.calls.closed.keep_ending(ending);
    }

    /// Matches the commands' endings that name no call, as far as the hooks have caught up with
    /// them. One that fits no command by now is dropped, or it could be taken for a later one's.
    pub(super) fn match_unnamed_commands(&mut self, now: Nanos) {
        let is_past = |ending: &mut Ending| ending.call.place.time.saturating_add(MILLI) <= now;
        while let Some(ending) = self.calls.of_unnamed_commands.pop_front_if(is_past) {
            let ended_at = ending.call.place.time;
            if let Some(at) = self.calls.latest_command_without_result(&ending.call) {
                self.give_ending(at, ending, ended_at);
            }
        }
    }

    /// Closes the calls of a turn that no hook has reported.
    pub(super) fn close_unstarted_calls(&mut self, turn: &TurnId) {
        for mut described in std::mem::take(&mut self.calls.unstarted) {
            self.inherit(&mut described.place);
            if !self.calls.is_early(&described) {
                continue;
            }
            if described.place.users_turn() == Some(turn) {
                let at = self.calls.add(described, IdUse::First);
                self.calls.open[at].close_now();
            } else {
                self.calls.unstarted.push_back(described);
            }
        }
        self.close_ready_calls();
    }
}
