//! Holds what the store has of a family's sessions, with what the files can prove about it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;

use super::captured::SLACK;
use crate::daemon::import::replay::{Coverage, ReadSession};
use crate::model::record::{EventId, Field, Outcome, Record, event_type};
use crate::store::{Kind, SessionName, Store};

pub struct Known {
    pub stored: HashMap<EventId, Record>,
    pub coverage: Coverage,
}

impl Known {
    pub fn load(
        store: &Store,
        agent_tool: &str,
        sessions: &BTreeMap<String, ReadSession>,
        mut coverage: Coverage,
    ) -> Result<Known> {
        let subagents = coverage.untimed_subagents();
        subagents.iter().for_each(|id| coverage.cover_as_session(id));
        let mut known = Known { stored: HashMap::new(), coverage };
        for session_id in sessions.keys().chain(&subagents) {
            let name =
                SessionName { session_id: session_id.clone(), agent_tool: agent_tool.into() };
            for record in store.of_session(&name, &[])? {
                known.stored.extend(record.event_id().map(|id| (id, record)));
            }
        }
        for (session_id, session) in sessions {
            if known.came_from_richer_source(session_id, &session.records) {
                known.coverage.leave_out(session_id);
            }
        }
        Ok(known)
    }

    /// An agent's database can tell a call's outcome, and be gone when only its transcript is left.
    /// What that transcript says must then neither replace nor disprove what is stored.
    fn came_from_richer_source(&self, session_id: &str, read: &[Record]) -> bool {
        let is_rich = |record: &Record| {
            record.has_tokens()
                || record.closes_call() && record.outcome() != Some(Outcome::Unknown)
        };
        self.coverage.is_untimed(session_id)
            && !read.iter().any(is_rich)
            && self.of_session(session_id).any(is_rich)
    }

    pub fn stored_as(&self, record: &Record) -> Option<&Record> {
        self.stored.get(&record.event_id()?)
    }

    fn of_session(&self, session_id: &str) -> impl Iterator<Item = &Record> {
        self.stored.values().filter(move |record| record.str(Field::SessionId) == session_id)
    }

    /// A session's stored records that are not among some that were read.
    pub fn apart_from<'r>(
        &self,
        session_id: &str,
        read: impl Iterator<Item = &'r Record>,
    ) -> Vec<&Record> {
        let mut stored: Vec<&Record> = self.of_session(session_id).collect();
        if !stored.is_empty() {
            let ids: HashSet<_> = read.map(Record::event_id).collect();
            stored.retain(|record| !ids.contains(&record.event_id()));
        }
        stored
    }

    /// Findings and verdicts are about a session, but are no capture of it.
    pub fn captured(&self, session_id: &str) -> Vec<&Record> {
        let is_captured =
            |record: &&Record| !record.has(Field::Imported) && !Kind::of(record).is_judgement();
        self.of_session(session_id).filter(is_captured).collect()
    }

    /// Takes out the stored records whose rows were read again and no longer give them, and those
    /// that a hook has given again.
    pub fn remove_disproved<'r>(
        &mut self,
        read: impl Iterator<Item = &'r Record>,
    ) -> BTreeSet<EventId> {
        let in_doubt = self.stored.iter().filter(|(_, stored)| self.coverage.can_disprove(stored));
        let mut disproved: BTreeSet<EventId> = in_doubt.map(|(id, _)| *id).collect();
        for id in read.filter_map(Record::event_id) {
            disproved.remove(&id);
        }
        disproved.extend(self.prompts_captured_since());
        self.stored.retain(|id, _| !disproved.contains(id));
        disproved
    }

    /// A prompt has another id by its hook than by its row. So if it was imported before its hook
    /// was stored, the store has both.
    fn prompts_captured_since(&self) -> Vec<EventId> {
        let prompts = self.stored.values().filter(|it| it.event_type() == event_type::PROMPT);
        let (imported, captured): (Vec<_>, Vec<_>) =
            prompts.partition(|it| it.has(Field::Imported));
        let are_one = |row: &Record, hook: &Record| {
            let agree_on = |field| row.has(field) && row.get(field) == hook.get(field);
            (row.time - hook.time).abs() <= SLACK
                && agree_on(Field::SessionId)
                && agree_on(Field::TurnId)
        };
        let doubled =
            imported.into_iter().filter(|row| captured.iter().any(|hook| are_one(row, hook)));
        doubled.filter_map(Record::event_id).collect()
    }
}
