//! Reads whole texts from the agents' own histories when they are asked for, so that the store
//! needs no second copy.
//!
//! The store decides what may be read: a session that it lacks is never opened, and `bounds` takes
//! out the parts that it has forgotten or kept out. A [`Passage`] is redacted by whoever shows it.

mod bounds;
mod passage;
mod threads;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

pub use passage::{Origin, Passage};
pub use threads::{Index, Read, Thread};

use super::capture::{Folders, Rules};
use crate::agents::kit::install::project_root;
use crate::agents::{self, Agent, HistoryPlaces};
use crate::enrich::classify::Classifier;
use crate::enrich::classify::privacy::Privacy;
use crate::model::record::time::Nanos;
use crate::model::record::{Content, Record};
use crate::store::{SessionRow, Store};
use crate::system::config::Config;
use crate::system::home::Home;

/// Why no history is read at all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Closed {
    Metadata,
    Sample,
    /// The rules for capture and redaction are then not known.
    BrokenConfig,
}

impl Closed {
    pub fn note(self) -> &'static str {
        match self {
            Closed::Metadata => {
                "The agents' histories are not read, since store.content is metadata."
            }
            Closed::Sample => "The sample has only its stored lines.",
            Closed::BrokenConfig => {
                "The agents' histories are not read until the config is mended."
            }
        }
    }
}

pub struct Transcripts {
    pub closed: Option<Closed>,
    classifier: Classifier,
    rules: Rules,
    pub places: HistoryPlaces,
}

impl Transcripts {
    pub fn open(home: &Home, config: &Config) -> Transcripts {
        let closed = if config.sample {
            Some(Closed::Sample)
        } else if Config::load(home).is_err() {
            Some(Closed::BrokenConfig)
        } else {
            (config.store.content == Content::Metadata).then_some(Closed::Metadata)
        };
        Transcripts {
            closed,
            // Its fingerprints are compared with no stored one, so any key will do.
            classifier: agents::classifier(config, "").quoting(),
            rules: Rules::new(&config.capture, home),
            places: HistoryPlaces::of_shell(home),
        }
    }

    pub fn privacy(&self) -> &Privacy {
        &self.classifier.privacy
    }

    fn folders_of(&self, agent: &Agent) -> Vec<PathBuf> {
        if self.closed.is_some() {
            return Vec::new();
        }
        self.places.of(agent, project_root().ok().as_deref())
    }

    fn files_of(&self, sessions: &[SessionRow]) -> Vec<threads::File> {
        let tools = BTreeSet::from_iter(sessions.iter().map(|it| it.agent_tool.as_str()));
        let agents = tools.into_iter().filter_map(agents::named);
        agents.flat_map(|agent| threads::files_in(agent, &self.folders_of(agent))).collect()
    }

    /// Finds the threads of some sessions, with those of their subagents.
    pub fn index(&self, store: &Store, sessions: &[SessionRow]) -> Result<Index> {
        let mut index = Index::of(&self.files_of(sessions))?;
        index.add_hosts(sessions, &store.sessions_active_or_waiting(Nanos::MIN..Nanos::MAX)?);
        Ok(index)
    }

    /// Finds at least a session's main thread. Most files are named after theirs.
    pub fn index_of_one(&self, store: &Store, session: &SessionRow) -> Result<Index> {
        let sessions = std::slice::from_ref(session);
        let mut files = self.files_of(sessions);
        files.retain(|file| !file.is_named_otherwise(session));
        let index = Index::of(&files)?;
        if index.has_main_thread(session) && !self.rules.are_set() {
            return Ok(index);
        }
        self.index(store, sessions)
    }

    /// Reads a session's main thread, and the subagents' threads that are wanted.
    pub fn read(
        &self,
        index: &Index,
        session: &SessionRow,
        is_wanted: impl Fn(&Thread) -> bool,
    ) -> Read {
        // A subagent's folder can get its whole session excluded.
        let is_needed = |it: &&Thread| it.is_main() || self.rules.are_set() || is_wanted(it);
        Read::of(&self.classifier, session, index.threads_of(session).filter(is_needed))
    }

    /// Gives the passages that may be shown, or `None` if the session is kept out. `records` are all
    /// that the store has of it.
    pub fn admit(
        &self,
        store: &Store,
        session: &SessionRow,
        records: &[Record],
        read: Read,
    ) -> Result<Option<Vec<Passage>>> {
        let id = &session.session_id;
        if self.rules.leave_out(store, id, &read.folders, &mut Folders::default())? {
            return Ok(None);
        }
        let end = self.rules.are_set().then_some(session.last_time);
        let bounds = bounds::Bounds { records, forgotten: &store.forgotten()?, end };
        Ok(Some(bounds.keep_within(id, read.passages, self.privacy())))
    }
}
