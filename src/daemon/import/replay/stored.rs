//! Tells whether a request in a file is a copy of one that the store already has.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use crate::daemon::import::families::Transcript;
use crate::daemon::import::thread::Thread;
use crate::model::event::{Request, Tokens};
use crate::model::record::{Field, Record};
use crate::store::{Forgotten, Kind, SessionName, Store};

pub struct StoredRequests<'a> {
    store: &'a Store,
    forgotten: &'a Forgotten,
    family: &'a [Transcript<'a>],
    /// The stored requests of each session's main thread, where that thread's file is missing.
    of_main_threads: HashMap<String, Vec<Record>>,
    /// The sessions under which the store has any of the copies.
    pub owners_of_copies: BTreeSet<String>,
}

impl<'a> StoredRequests<'a> {
    pub fn new(store: &'a Store, forgotten: &'a Forgotten, family: &'a [Transcript]) -> Self {
        StoredRequests {
            store,
            forgotten,
            family,
            of_main_threads: HashMap::new(),
            owners_of_copies: BTreeSet::new(),
        }
    }

    fn has_file_of(&self, thread: &Thread) -> bool {
        self.family.iter().any(|it| Thread::of_file(it.head).as_ref() == Some(thread))
    }

    /// Whether the store has a request under another thread, and not by a mistake in these files.
    pub fn belongs_elsewhere(&mut self, thread: &Thread, request: &Request) -> Result<bool> {
        let stored = request.event_id.map(|id| self.store.by_event_id(id)).transpose()?;
        let Some(stored) = stored.flatten() else {
            return Ok(
                self.copies_forgotten(request)? || self.repeats_stored_reply(thread, request)?
            );
        };
        let owner = Thread::of(&stored.record);
        let is_at_hand =
            self.has_file_of(&owner) || self.has_file_of(&Thread::main_of(&owner.session_id));
        let can_move = owner.session_id == thread.session_id || stored.record.has(Field::Imported);
        let is_elsewhere = owner != *thread && !(is_at_hand && can_move);
        self.owners_of_copies.extend(is_elsewhere.then_some(owner.session_id));
        Ok(is_elsewhere)
    }

    /// The forgotten request itself is no copy. It is taken out later, with the rest of its session.
    fn copies_forgotten(&self, request: &Request) -> Result<bool> {
        let Some(id) = request.event_id.filter(|_| !self.forgotten.is_empty()) else {
            return Ok(false);
        };
        Ok(!self.forgotten.covers_place(&request.place) && self.store.has_forgotten(id)?)
    }

    /// A side question's copy of a reply has another id. Where the session's own file is not at
    /// hand, the copy is known by its size and its time.
    fn repeats_stored_reply(&mut self, thread: &Thread, request: &Request) -> Result<bool> {
        let session_id = &thread.session_id;
        if thread.agent_id.is_none() || self.has_file_of(&Thread::main_of(session_id)) {
            return Ok(false);
        }
        if !self.of_main_threads.contains_key(session_id) {
            let mut stored =
                self.store.of_session(&SessionName::at(&request.place), &[Kind::Request])?;
            stored.retain(|it| !it.has(Field::AgentId) && it.has_tokens());
            self.of_main_threads.insert(session_id.clone(), stored);
        }
        Ok(self.of_main_threads[session_id].iter().any(|stored| {
            let began = stored.time - stored.span_of(Field::DurationMs);
            Tokens::of_record(stored).prompt_size() == request.tokens.prompt_size()
                && (began..=stored.time).contains(&request.place.time)
        }))
    }
}
