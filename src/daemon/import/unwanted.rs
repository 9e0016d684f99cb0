//! Takes the sessions that must not be stored out of what was read.
//!
//! Their files are read all the same, so that a copy of their rows in another session's file is
//! known for a copy.

use anyhow::Result;

use super::replay::ReadFamily;
use super::summary::Tally;
use crate::insight::capture::{Folders, Rules};
use crate::model::record::Field;
use crate::store::{Forgotten, Store};

pub struct Unwanted<'a> {
    store: &'a Store,
    rules: Rules,
    folders: Folders,
    forgotten: Forgotten,
}

impl Unwanted<'_> {
    pub fn new(store: &Store, rules: Rules) -> Result<Unwanted<'_>> {
        Ok(Unwanted { store, rules, folders: Folders::default(), forgotten: store.forgotten()? })
    }

    pub fn remove_from(&mut self, read: &mut ReadFamily) -> Result<Tally> {
        let mut tally = Tally::default();
        for session_id in read.session_ids() {
            let paths = read.folders.get(&session_id).map_or(&[][..], Vec::as_slice);
            if self.rules.leave_out(self.store, &session_id, paths, &mut self.folders)? {
                tally.sessions_left_out += usize::from(!session_id.is_empty());
            } else if self.remove_forgotten(read, &session_id) {
                tally.sessions_forgotten += 1;
            } else {
                continue;
            }
            read.sessions.remove(&session_id);
            read.coverage.leave_out(&session_id);
        }
        Ok(tally)
    }

    /// Takes a session's forgotten records out, and says whether that is all of it.
    fn remove_forgotten(&self, read: &mut ReadFamily, session_id: &str) -> bool {
        if self.forgotten.has_session(session_id) {
            return true;
        }
        let Some(session) = read.sessions.get_mut(session_id) else { return false };
        let length = session.records.len();
        // A subagent's file can have been taken for a session before its parent was known.
        let is_of_forgotten_thread = |id: &str| self.forgotten.has_session(id);
        session.records.retain(|record| {
            !self.forgotten.covers(record)
                && !record.text(Field::AgentId).is_some_and(is_of_forgotten_thread)
        });
        if session.records.len() == length {
            return false;
        }
        // The agent's own total still has the tokens that were forgotten.
        session.stated_tokens = None;
        session.records.is_empty()
    }
}
