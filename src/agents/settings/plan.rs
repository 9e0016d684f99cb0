//! Edits to people's files, all worked out in memory before any is written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jsonc_parser::cst::CstObject;
use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffOp};
use toml_edit::DocumentMut;

use super::{Places, dialect};
use crate::agents::Agent;
use crate::config::file;
use crate::home::Home;
use crate::platform;
use crate::record::time;

/// The settings that `init` added to a file and that do not name hooktel, with their values.
pub type Added = BTreeMap<String, String>;

/// What `init` has done, so that `uninstall` can undo exactly that.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstallRecord {
    /// Each wired agent's flag, and where its settings are.
    pub agents: Vec<(String, Places)>,
    /// Each agent's last `--native`, by its flag.
    native: BTreeMap<String, String>,
    files: BTreeMap<PathBuf, Entry>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    /// A copy of the file before our first edit; none if we created it.
    original: Option<PathBuf>,
    /// The hash of what we wrote last. It is dropped once someone else has edited the file.
    written: Option<String>,
    added: Added,
}

impl InstallRecord {
    pub fn load(home: &Home) -> InstallRecord {
        std::fs::read(home.state("installed.json"))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    /// Whether some agent sends its native telemetry where `init` pointed it.
    pub fn has_native_senders(&self) -> bool {
        self.files.values().any(|entry| !entry.added.is_empty())
    }
}

pub struct Change {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
    undoing: bool,
}

pub struct Plan {
    record: InstallRecord,
    changes: Vec<Change>,
    pub notes: Vec<String>,
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

impl Plan {
    pub fn new(record: InstallRecord) -> Plan {
        Plan { record, changes: Vec::new(), notes: Vec::new() }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub(super) fn remember(&mut self, agent: &Agent, places: &Places) {
        let entry = (agent.flag.to_owned(), places.clone());
        if !self.record.agents.contains(&entry) {
            self.record.agents.push(entry);
        }
    }

    /// Where `init` has wired an agent before.
    pub(super) fn places_of(&self, agent: &Agent) -> Vec<Places> {
        let own = self.record.agents.iter().filter(|(flag, _)| flag == agent.flag);
        own.map(|(_, places)| places.clone()).collect()
    }

    /// Puts an agent's `--native` on record if one was given, and gives the one that holds.
    pub fn native_choice(&mut self, agent: &Agent, given: Option<&str>) -> Option<&str> {
        self.record.native.extend(given.map(|choice| (agent.flag.to_owned(), choice.to_owned())));
        self.record.native.get(agent.flag).map(String::as_str)
    }

    pub(super) fn forget(&mut self, agent: &Agent, places: &Places) {
        self.record.native.remove(agent.flag);
        self.record.agents.retain(|(flag, known)| flag != agent.flag || known != places);
    }

    fn edit(
        &mut self,
        path: &Path,
        undoing: bool,
        edit: impl FnOnce(&str, &mut Added) -> Result<String>,
    ) -> Result<()> {
        if !self.changes.iter().any(|change| change.path == path) {
            let before = file::read(path)?;
            let untouched = |entry: &&Entry| {
                undoing && entry.written.is_some() && entry.written == before.as_deref().map(hash)
            };
            // A file that nobody has edited since goes back to its very bytes, whatever its layout was.
            let after = match self.record.files.get(path).filter(untouched) {
                Some(Entry { original: Some(original), .. }) => {
                    file::read(original)?.or(before.clone())
                }
                Some(_) => None,
                None => before.clone(),
            };
            self.changes.push(Change { path: path.to_owned(), before, after, undoing });
        }
        let change = self
            .changes
            .iter_mut()
            .find(|change| change.path == path)
            .context("the change was just added")?;
        if undoing && change.after.is_none() {
            return Ok(());
        }
        let current = change.after.as_deref().unwrap_or_default();
        let plain = file::without_bom(current).replace("\r\n", "\n");
        let mut added =
            self.record.files.get(path).map(|entry| entry.added.clone()).unwrap_or_default();
        let edited = edit(&plain, &mut added)?;
        if edited.trim_end() != plain.trim_end() {
            change.after = Some(with_line_ends_of(current, &edited));
        }
        if !added.is_empty() || self.record.files.contains_key(path) {
            self.record.files.entry(path.to_owned()).or_default().added = added;
        }
        Ok(())
    }

    fn json(
        &mut self,
        path: &Path,
        undoing: bool,
        edit: impl FnOnce(&CstObject, &mut Added) -> Result<()>,
    ) -> Result<()> {
        self.edit(path, undoing, |text, added| {
            let root = dialect::parse(text, path)?;
            let settings = root
                .object_value_or_create()
                .with_context(|| format!("{} does not hold a JSON object", path.display()))?;
            let unedited = root.to_string();
            edit(&settings, added).with_context(|| format!("cannot edit {}", path.display()))?;
            Ok(Some(root.to_string())
                .filter(|edited| *edited != unedited)
                .unwrap_or_else(|| text.to_owned()))
        })
    }

    fn toml(
        &mut self,
        path: &Path,
        undoing: bool,
        edit: impl FnOnce(&mut DocumentMut, &mut Added) -> Result<()>,
    ) -> Result<()> {
        self.edit(path, undoing, |text, added| {
            let fault = |error: toml_edit::TomlError| {
                file::fault(text, path, error.span().map_or(0, |span| span.start), error.message())
            };
            let mut document: DocumentMut = text.parse().map_err(fault)?;
            let unedited = document.to_string();
            edit(&mut document, added)
                .with_context(|| format!("cannot edit {}", path.display()))?;
            Ok(Some(document.to_string())
                .filter(|edited| *edited != unedited)
                .unwrap_or_else(|| text.to_owned()))
        })
    }

    pub fn edit_json(
        &mut self,
        path: &Path,
        edit: impl FnOnce(&CstObject, &mut Added) -> Result<()>,
    ) -> Result<()> {
        self.json(path, false, |settings, added| {
            dialect::refuse_repeated_keys(settings).and_then(|()| edit(settings, added))
        })
    }

    pub fn undo_json(
        &mut self,
        path: &Path,
        edit: impl FnOnce(&CstObject, &mut Added) -> Result<()>,
    ) -> Result<()> {
        self.json(path, true, edit)
    }

    pub fn edit_toml(
        &mut self,
        path: &Path,
        edit: impl FnOnce(&mut DocumentMut, &mut Added) -> Result<()>,
    ) -> Result<()> {
        self.toml(path, false, edit)
    }

    pub fn undo_toml(
        &mut self,
        path: &Path,
        edit: impl FnOnce(&mut DocumentMut, &mut Added) -> Result<()>,
    ) -> Result<()> {
        self.toml(path, true, edit)
    }

    /// What a file will hold once the plan is carried out.
    pub fn text_of(&self, path: &Path) -> &str {
        self.changes
            .iter()
            .find(|change| change.path == path)
            .and_then(|change| change.after.as_deref())
            .unwrap_or_default()
    }

    /// Warns if the agent will not read a JSON file as the plan leaves it.
    pub(super) fn note_if_ignored(&mut self, path: &Path, agent: &Agent) {
        let cause = dialect::why_ignored(self.text_of(path), path, &agent.wiring);
        self.notes.extend(
            cause.map(|cause| format!("{cause}, so no hook will run. Save the file without it.")),
        );
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.before != change.after)
    }

    /// Writes the files. Gives each one that changed, with its backup if it existed.
    pub fn carry_out(&mut self, home: &Home) -> Result<Vec<(PathBuf, Option<PathBuf>)>> {
        for change in self.changes() {
            ensure!(
                file::read(&change.path)? == change.before,
                "{} changed just now; run the command again",
                change.path.display()
            );
        }
        let mut written = Vec::new();
        let mut write = |record: &mut InstallRecord, change: &Change| {
            let Change { path, before, after, .. } = change;
            let name = format!(
                "backups/{}-{}{}",
                time::now(),
                written.len(),
                path.file_name().map(|name| format!("-{}", name.display())).unwrap_or_default()
            );
            let backup = before
                .as_ref()
                .map(|text| {
                    platform::replace_file(&home.state(&name), text.as_bytes())
                        .map(|()| home.state(&name))
                })
                .transpose()?;
            match after {
                Some(text) => platform::replace_file(path, text.as_bytes()),
                None => std::fs::remove_file(std::fs::canonicalize(path)?),
            }?;
            let entry = record.files.entry(path.clone()).or_default();
            let first_edit = entry.written.is_none() && entry.original.is_none();
            let only_ours = first_edit || entry.written == before.as_deref().map(hash);
            entry.original =
                if first_edit || !only_ours { backup.clone() } else { entry.original.take() };
            entry.written = after.as_deref().filter(|_| only_ours).map(hash);
            written.push((path.clone(), backup));
            std::io::Result::Ok(())
        };
        let outcome = self.changes.iter().try_for_each(|change| {
            if change.before != change.after {
                write(&mut self.record, change)
                    .with_context(|| format!("cannot write {}", change.path.display()))?;
            }
            if change.undoing {
                self.record.files.remove(&change.path);
            }
            anyhow::Ok(())
        });
        // Whatever was written must be on record, even if a later file failed.
        if self.record != InstallRecord::load(home) {
            platform::replace_file(
                &home.state("installed.json"),
                &serde_json::to_vec_pretty(&self.record)?,
            )?;
        }
        outcome.map(|()| written)
    }
}

/// Gives edited text the byte-order mark, line ends and last line of the original, which the editors drop.
fn with_line_ends_of(original: &str, edited: &str) -> String {
    let body = file::without_bom(original);
    let (old, new): (Vec<&str>, Vec<&str>) = (body.lines().collect(), edited.lines().collect());
    let raw: Vec<&str> = body.split_inclusive('\n').collect();
    let usual =
        if body.matches("\r\n").count() * 2 > body.matches('\n').count() { "\r\n" } else { "\n" };
    let mut text = original[..original.len() - body.len()].to_owned();
    for operation in similar::capture_diff_slices(Algorithm::Myers, &old, &new) {
        for (offset, line) in new[operation.new_range()].iter().enumerate() {
            match operation {
                DiffOp::Equal { old_index, .. } if raw[old_index + offset].ends_with('\n') => {
                    text += raw[old_index + offset]
                }
                _ => text += &format!("{line}{usual}"),
            }
        }
    }
    if !body.is_empty() && !body.ends_with('\n') {
        text.truncate(text.trim_end_matches(['\r', '\n']).len());
    }
    text
}
