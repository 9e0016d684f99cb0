//! Remembers what the user has been told, in a note of the store, so that a restart repeats nothing.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::model::record::EventId;
use crate::model::record::time::{self, HOUR, Nanos};
use crate::store::Store;

const NOTE: &str = "notified";
/// Two reports of one window of a plan can differ a little in when it ends.
const SLACK: Nanos = HOUR / 2;

/// Something to tell of once.
#[derive(Clone, Copy)]
pub struct Occasion {
    /// A hash, so that nothing is left here of what the user has had forgotten.
    id: i64,
    /// After this, the same names mean another occasion.
    ends: Nanos,
}

impl Occasion {
    pub fn new(names: &[&str], ends: Nanos) -> Occasion {
        Occasion { id: EventId::derived(names).head(), ends }
    }
}

/// The end of each occasion, by its id.
pub struct Ledger(BTreeMap<i64, Nanos>);

impl Ledger {
    /// One that cannot be read starts anew, which at worst repeats the latest notices.
    pub fn read(store: &Store) -> Result<Ledger> {
        let note = store.note(NOTE)?.unwrap_or_default();
        Ok(Ledger(serde_json::from_slice(&note).unwrap_or_default()))
    }

    pub fn has(&self, occasion: Occasion) -> bool {
        self.0.get(&occasion.id).is_some_and(|ends| occasion.ends <= ends.saturating_add(SLACK))
    }

    pub fn enter(&mut self, occasion: Occasion) {
        let now = time::now();
        self.0.retain(|_, ends| ends.saturating_add(SLACK) > now);
        self.0.insert(occasion.id, occasion.ends);
    }

    /// The note's name and its text.
    pub fn as_note(&self) -> Result<(String, String)> {
        Ok((NOTE.to_owned(), serde_json::to_string(&self.0)?))
    }
}
