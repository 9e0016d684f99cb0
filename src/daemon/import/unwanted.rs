//! Takes the sessions that must not be stored out of what was read.
//!
//! Their files are read all the same, so that a copy of their rows in another session's file is
//! known for a copy.

use anyhow::Result;

use super::replay::ReadFamily;
use super::summary::Tally;
use crate::daemon::capture::{Folder, Folders, Rules};
use crate::model::record::Field;
use crate::store::{Forgotten, Placement, Store};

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
            let paths = read.folders.remove(&session_id).unwrap_or_default();
            if self.is_left_out(&session_id, &paths)? {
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

    /// A history that does not say where its session worked may be of any folder.
    fn is_left_out(&mut self, session_id: &str, paths: &[String]) -> Result<bool> {
        if !self.rules.are_set() {
            return Ok(false);
        }
        // The hooks may have seen a worktree or a link that is gone by now.
        let live = self.store.placement(session_id)?.filter(|it| self.rules.upholds(*it));
        // Unlike a hook, a history says where its session began.
        let live = live.filter(|placement| !Rules::began_outside_only(*placement));
        let folders: Vec<Folder> = paths.iter().filter_map(|it| self.folders.on_disk(it)).collect();
        let at_start = live.or_else(|| Some(self.rules.place_new(folders.get(..1)?)));
        let at_end = at_start.map(|placement| self.rules.place_again(placement, &folders));
        Ok(!at_end.is_some_and(Placement::is_kept))
    }
}
