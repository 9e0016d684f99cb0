//! Remembers what was read and what that rested on, so that the same work is not done twice.
//!
//! A family is skipped only if reading it again would change nothing:
//!
//! | What must be the same | How that is known |
//! | --- | --- |
//! | the program, the config, what is forgotten, the store's last repair | they make the [`Key`] |
//! | the family's own files | they make the key of its entry |
//! | the other files that its readers opened | [`Disk`] |
//! | its sessions in the store | [`Sessions`] |
//! | what all heads say of its folders | `Repositories` |
//! | which of its requests earlier families have | `Claims` |
//!
//! No entry holds a path, a name or an id. Each is hashed, and compared with the hashes of what is
//! found at the next import.

mod disk;
mod key;
mod sessions;

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use disk::Disk;
pub use key::{Digest, Fact, Key};
pub use sessions::{SessionFact, Sessions};

use super::listing::{ChosenBy, Source};
use crate::store::{LedgerChange, Store};

/// The entries for the sources of one import.
pub struct Ledger {
    saved: HashMap<Digest, Vec<u8>>,
    asked_for: HashSet<Digest>,
    changes: Vec<LedgerChange>,
}

impl Ledger {
    /// An import replaces all the entries of its scopes. So one of places that the user names must
    /// not share the scope of the agent's own.
    pub fn scope_of(source: &Source) -> String {
        match source.chosen_by {
            ChosenBy::Agent => source.agent.tool.to_owned(),
            ChosenBy::User => format!("{} elsewhere", source.agent.tool),
        }
    }

    pub fn load(store: &Store, sources: &[Source]) -> Result<Ledger> {
        let entries = store.import_ledger(&Vec::from_iter(sources.iter().map(Ledger::scope_of)))?;
        let saved = entries.into_iter().map(|(key, entry)| (Digest(key), entry)).collect();
        Ok(Ledger { saved, asked_for: HashSet::new(), changes: Vec::new() })
    }

    /// Has everything be read again.
    pub fn disregard(&mut self) {
        self.changes.extend(self.saved.drain().map(|(key, _)| LedgerChange::Delete { key: key.0 }));
    }

    pub fn get<Entry: DeserializeOwned>(&mut self, key: Digest) -> Option<Entry> {
        self.asked_for.insert(key);
        serde_json::from_slice(self.saved.get(&key)?).ok()
    }

    pub fn save(&mut self, source: &Source, key: Digest, entry: &impl Serialize) -> Result<()> {
        let (scope, entry) = (Ledger::scope_of(source), serde_json::to_string(entry)?);
        self.changes.push(LedgerChange::Save { key: key.0, scope, entry });
        Ok(())
    }

    pub fn delete(&mut self, key: Digest) {
        self.asked_for.remove(&key);
    }

    /// The entries that nobody has asked for are of files that have changed or are gone.
    pub fn into_changes(self) -> impl Iterator<Item = LedgerChange> {
        let unused = self.saved.into_keys().filter(move |key| !self.asked_for.contains(key));
        unused.map(|key| LedgerChange::Delete { key: key.0 }).chain(self.changes)
    }
}
