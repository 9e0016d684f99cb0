//! Remembers how things stood at the last catch-up, so that the next can end at once.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Occasion;
use super::survey::Digests;
use crate::daemon::import::Source;
use crate::daemon::import::ledger::{Digest, Key};
use crate::model::record::time::{self, Nanos};
use crate::store::{Counter, Store};
use crate::system::config::{Config, Installation};
use crate::system::home::Home;
use crate::system::platform;

const FILE: &str = "caught-up.json";

#[derive(Serialize, Deserialize)]
pub struct Stamp {
    /// Both also cover the settings, which store this is, and what it has forgotten.
    all_files: Digest,
    unfollowed_files: Digest,
    /// A backup that is put in the store's place has fewer records.
    last_id: i64,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    stamp: Stamp,
    holds_until: Nanos,
}

impl Stamp {
    /// How things stand now. It is `None` if the store is still to be made, migrated or repaired.
    pub fn of(home: &Home, config: &Config, sources: &[Source], files: Digests) -> Option<Stamp> {
        let store = Store::open(&home.store_file()).ok()?;
        let created = store.counter(Counter::Created).ok().filter(|time| *time > 0)?;
        let key = Key::new(&Installation::load(home)?, home, config, &store, sources).ok()?;
        Some(Stamp {
            all_files: key.digest((files.all, created)),
            unfollowed_files: key.digest((files.unfollowed, created)),
            last_id: store.last_id().ok()?,
        })
    }

    pub fn follows(&self, earlier: &Stamp, occasion: Occasion) -> bool {
        let is_enough =
            occasion == Occasion::Question && self.unfollowed_files == earlier.unfollowed_files;
        (is_enough || self.all_files == earlier.all_files) && self.last_id >= earlier.last_id
    }

    pub fn is_as_saved(&self, home: &Home, occasion: Occasion) -> bool {
        let bytes = std::fs::read(home.state(FILE)).unwrap_or_default();
        let saved = serde_json::from_slice::<Saved>(&bytes);
        saved.is_ok_and(|saved| {
            time::now() < saved.holds_until && self.follows(&saved.stamp, occasion)
        })
    }

    pub fn save(self, home: &Home, holds_until: Nanos) -> Result<()> {
        let bytes = serde_json::to_vec(&Saved { stamp: self, holds_until })?;
        Ok(platform::replace_file(&home.state(FILE), &bytes)?)
    }
}
