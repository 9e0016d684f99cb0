//! Remembers what `init` has done, so that `uninstall` can undo exactly that.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::places::Places;
use crate::home::Home;
use crate::platform;

const FILE: &str = "installed.json";

/// The settings that `init` added to a file and that do not name hooktel, with their values.
pub type Added = BTreeMap<String, String>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstallRecord {
    /// Each wired agent's flag, and where its settings are.
    pub agents: Vec<(String, Places)>,
    /// Each agent's last `--native`, by its flag.
    pub(super) native: BTreeMap<String, String>,
    pub(super) files: BTreeMap<PathBuf, Entry>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    /// A copy of the file before our first edit; none if we created it.
    pub original: Option<PathBuf>,
    /// The hash of what we wrote last. It is dropped once someone else has edited the file.
    pub written: Option<String>,
    pub added: Added,
}

impl InstallRecord {
    pub fn load(home: &Home) -> InstallRecord {
        std::fs::read(home.state(FILE))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    pub(super) fn save(&self, home: &Home) -> Result<()> {
        if *self != InstallRecord::load(home) {
            platform::replace_file(&home.state(FILE), &serde_json::to_vec_pretty(self)?)?;
        }
        Ok(())
    }

    /// Where `init` has installed an agent's hooks.
    pub fn places_of(&self, flag: &str) -> Vec<Places> {
        let own = self.agents.iter().filter(|(known, _)| known == flag);
        own.map(|(_, places)| places.clone()).collect()
    }

    /// Whether some agent sends its native telemetry where `init` pointed it.
    pub fn has_native_senders(&self) -> bool {
        self.files.values().any(|entry| !entry.added.is_empty())
    }
}

impl Entry {
    /// Whether a file still holds what we wrote last.
    pub fn is_untouched(&self, text: Option<&str>) -> bool {
        self.written.is_some() && self.written == text.map(hash)
    }

    pub fn note_write(
        &mut self,
        before: Option<&str>,
        after: Option<&str>,
        backup: Option<PathBuf>,
    ) {
        let is_first_edit = self.written.is_none() && self.original.is_none();
        let has_only_our_edits = is_first_edit || self.written == before.map(hash);
        if is_first_edit || !has_only_our_edits {
            self.original = backup;
        }
        self.written = after.filter(|_| has_only_our_edits).map(hash);
    }
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}
