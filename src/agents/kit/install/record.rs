//! Remembers what `init` has done, so that `uninstall` can undo exactly that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::places::Places;
use crate::system::home::Home;
use crate::system::platform::{self, FileIdentity};

const FILE: &str = "installed.json";

/// The settings that `init` added to a file and that do not name hooktel, with their values.
pub type Added = BTreeMap<String, String>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstallRecord {
    /// The config folder of the home that wrote it.
    home: Option<PathBuf>,
    /// Each wired agent's flag, and where its settings are.
    pub agents: Vec<(String, Places)>,
    /// Each agent's last `--native`, by its flag.
    pub(super) native: BTreeMap<String, String>,
    pub(super) notify: BTreeMap<String, Notify>,
    pub(super) files: BTreeMap<PathBuf, Entry>,
    /// The file that each backup is a copy of.
    pub(super) backups: BTreeMap<PathBuf, PathBuf>,
}

/// Why `init` has wired an agent's `notify`, if it has.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notify {
    Off,
    Asked,
    /// The agent could run no hooks.
    Needed,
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
        let bytes = std::fs::read(home.state(FILE)).unwrap_or_default();
        let mut record: InstallRecord = serde_json::from_slice(&bytes).unwrap_or_default();
        if let Some(origin) = record.origin().filter(|it| !is_same_folder(it, &home.config_dir)) {
            record.move_from(&origin, &home.config_dir);
        }
        InstallRecord { home: Some(home.config_dir.clone()), ..record }
    }

    /// Where it does not say, the manifest that `init` wrote beside the config does.
    fn origin(&self) -> Option<PathBuf> {
        let manifests = self.files.keys().filter(|file| file.ends_with("manifest.toml"));
        let mut folders = manifests.filter_map(|file| file.parent());
        let is_home = |folder: &&Path| folder.join("config.toml").exists() || !folder.exists();
        let is_users = |folder: &&Path| !folder.ends_with(".hooktel") && is_home(folder);
        self.home.clone().or_else(|| folders.find(is_users).map(Path::to_owned))
    }

    /// Follows a home that was copied or moved, with all that came along. While the first home is
    /// still there, whatever did not come along is that one's to edit.
    fn move_from(&mut self, old_folder: &Path, new_folder: &Path) {
        let pairs = old_folder.ancestors().zip(new_folder.ancestors());
        let mut roots = pairs.skip_while(|(old, new)| old.file_name() == new.file_name());
        let (old_root, new_root) = roots.next().unwrap_or((old_folder, new_folder));
        let is_copy = !matches!(old_folder.try_exists(), Ok(false));
        let moved = |path: &PathBuf| match path.strip_prefix(old_root) {
            Ok(rest) => Some(new_root.join(rest)),
            Err(_) => (!is_copy).then(|| path.clone()),
        };
        self.agents.retain_mut(|(_, places)| {
            let Some(user) = moved(&places.user) else { return false };
            places.project = moved(&places.project).unwrap_or(user.clone());
            places.user = user;
            true
        });
        let files = std::mem::take(&mut self.files).into_iter().filter_map(|(file, mut entry)| {
            if let Some(original) = entry.original.take() {
                entry.original = moved(&original);
                entry.written.take_if(|_| entry.original.is_none());
            }
            Some((moved(&file)?, entry))
        });
        self.files = files.collect();
        let backups = self.backups.iter().filter_map(|(copy, file)| moved(copy).zip(moved(file)));
        self.backups = backups.collect();
    }

    pub(super) fn drop_repeated_places(&mut self) {
        for entry in std::mem::take(&mut self.agents) {
            if !self.agents.contains(&entry) {
                self.agents.push(entry);
            }
        }
    }

    /// Without its first backup, a file can only have our entries taken out.
    pub(super) fn note_deleted(&mut self, backup: &Path) {
        self.backups.remove(backup);
        for entry in self.files.values_mut().filter(|it| it.original.as_deref() == Some(backup)) {
            entry.original = None;
            entry.written = None;
        }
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

fn is_same_folder(one: &Path, other: &Path) -> bool {
    one == other || FileIdentity::at(one).is_some_and(|it| Some(it) == FileIdentity::at(other))
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}
