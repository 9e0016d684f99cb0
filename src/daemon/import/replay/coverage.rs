//! Tells which stored records a family's files can speak for.
//!
//! Transcripts get deleted, so the store may know more than the files do. A stored record is
//! therefore in doubt only if the row that it came from was read again.

use std::collections::{HashMap, HashSet};

use super::rows::Origin;
use crate::agents::kit::history::Head;
use crate::daemon::import::thread::Thread;
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Record, event_type};

/// The times of one file's rows, in stretches of the same thread.
#[derive(Default)]
pub struct FileRows(Vec<(Thread, Vec<Nanos>)>);

impl FileRows {
    pub fn add(&mut self, row: &Origin) {
        match self.0.last_mut() {
            Some((thread, times)) if *thread == row.thread => times.push(row.time),
            _ => self.0.push((row.thread.clone(), vec![row.time])),
        }
    }

    pub fn session_ids(&self) -> HashSet<&String> {
        self.0.iter().map(|(thread, _)| &thread.session_id).collect()
    }
}

#[derive(Default)]
pub struct Coverage {
    /// The times of the rows that were read, under each thread that an import can have filed them.
    row_times: HashMap<Thread, HashSet<Nanos>>,
    /// The times of the rows that a file carries over from the session before it.
    carried_times: HashMap<Thread, HashSet<Nanos>>,
    /// The time of the last row that names each session.
    ends: HashMap<String, Nanos>,
    /// The threads whose rows have no times by which to tell which of them were read.
    pub(super) untimed: HashSet<Thread>,
    /// The requests that are known only from their repeats in another thread's file.
    pub(super) second_hand: HashSet<EventId>,
}

impl Coverage {
    /// A file can open with rows that it carries over from the session before it. They are kept
    /// apart, because that session's other rows may be gone.
    pub(super) fn add_file(&mut self, head: &Head, FileRows(rows): FileRows) {
        let Some(own_session) = rows.last().map(|(thread, _)| thread.session_id.clone()) else {
            return;
        };
        for (thread, times) in rows {
            if thread.session_id != own_session {
                self.carried_times.entry(thread).or_default().extend(times);
                continue;
            }
            let end = self.ends.entry(own_session.clone()).or_default();
            *end = times.iter().copied().fold(*end, Nanos::max);
            if let Some(first_thread) = Thread::of_file(head).filter(|first| *first != thread) {
                self.row_times.entry(first_thread).or_default().extend(&times);
            }
            self.row_times.entry(thread).or_default().extend(times);
        }
    }

    pub fn session_ids(&self) -> impl Iterator<Item = &String> {
        self.row_times.keys().map(|thread| &thread.session_id)
    }

    pub fn untimed_subagents(&self) -> Vec<String> {
        self.untimed.iter().filter_map(|thread| thread.agent_id.clone()).collect()
    }

    /// A subagent can have been taken for a session before its parent was known.
    pub fn cover_as_session(&mut self, untimed_subagent: &str) {
        self.untimed.insert(Thread::main_of(untimed_subagent));
    }

    pub fn is_untimed(&self, session_id: &str) -> bool {
        self.untimed.contains(&Thread::main_of(session_id))
    }

    pub fn has_own_file(&self, session_id: &str) -> bool {
        self.row_times.contains_key(&Thread::main_of(session_id))
    }

    /// Without its rows, nothing that is stored of a session is corrected or removed.
    pub fn leave_out(&mut self, session_id: &str) {
        self.untimed.retain(|thread| thread.session_id != session_id);
        self.row_times.retain(|thread, _| thread.session_id != session_id);
        self.ends.remove(session_id);
    }

    fn was_read_again(&self, stored: &Record) -> bool {
        let thread = Thread::of(stored);
        let has_row = self.row_times.get(&thread).is_some_and(|times| times.contains(&stored.time));
        // The source at hand may be one without tokens.
        let is_in_whole_thread = !stored.has_tokens() && self.untimed.contains(&thread);
        has_row || is_in_whole_thread
    }

    /// A prompt comes from one row alone, so even a row carried into another file speaks for it.
    fn is_prompt_of_carried_row(&self, stored: &Record) -> bool {
        let times = || self.carried_times.get(&Thread::of(stored));
        stored.event_type() == event_type::PROMPT
            && times().is_some_and(|times| times.contains(&stored.time))
    }

    /// Whether a stored record is wrong if the files no longer give it.
    pub fn can_disprove(&self, stored: &Record) -> bool {
        stored.has(Field::Imported)
            && (self.was_read_again(stored) || self.is_prompt_of_carried_row(stored))
    }

    /// A record that is later than all the rows came from a fuller file than those at hand.
    pub fn can_replace(&self, id: EventId, stored: &Record) -> bool {
        let end = self.ends.get(stored.str(Field::SessionId));
        let is_within_files = end.is_some_and(|end| stored.time <= *end);
        stored.has(Field::Imported)
            && (is_within_files || self.was_read_again(stored))
            && !self.second_hand.contains(&id)
    }
}
