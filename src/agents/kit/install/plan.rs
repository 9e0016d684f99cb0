//! Plans edits to people's files. All are worked out in memory before any is written.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jsonc_parser::cst::CstObject;
use similar::{Algorithm, DiffOp};
use toml_edit::DocumentMut;

use super::dialect;
use super::places::Places;
use super::record::{Added, Entry, InstallRecord, Notify};
use crate::model::record::time;
use crate::system::config::file;
use crate::system::home::Home;
use crate::system::platform;

pub struct Change {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
    undoing: bool,
}

pub struct Plan {
    record: InstallRecord,
    changes: Vec<Change>,
    /// Its files are an administrator's, which every user must be able to read.
    is_for_all_users: bool,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn new(record: InstallRecord) -> Plan {
        Plan { record, changes: Vec::new(), is_for_all_users: false, notes: Vec::new() }
    }

    pub fn for_all_users(record: InstallRecord) -> Plan {
        Plan { is_for_all_users: true, ..Plan::new(record) }
    }

    /// Whether `init` has edited a file from this home.
    pub fn has_edited(&self, path: &Path) -> bool {
        self.record.files.contains_key(path)
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub fn remember(&mut self, flag: &str, places: &Places) {
        let entry = (flag.to_owned(), places.clone());
        if !self.record.agents.contains(&entry) {
            self.record.agents.push(entry);
        }
    }

    pub fn places_of(&self, flag: &str) -> Vec<Places> {
        self.record.places_of(flag)
    }

    /// Puts an agent's `--native` on record if one was given, and gives the one that holds.
    pub fn native_choice(&mut self, flag: &str, given: Option<&str>) -> Option<&str> {
        if let Some(choice) = given {
            self.record.native.insert(flag.to_owned(), choice.to_owned());
        }
        self.record.native.get(flag).map(String::as_str)
    }

    /// Puts on record why an agent's `notify` is wired or not, and gives the reasons before and after.
    pub fn note_notify(&mut self, flag: &str, is_asked: bool, is_needed: bool) -> [Notify; 2] {
        // A version that kept no reason wired it for everyone.
        let unstated = if self.places_of(flag).is_empty() { Notify::Off } else { Notify::Needed };
        let before = self.record.notify.get(flag).copied().unwrap_or(unstated);
        let now = match before {
            _ if is_asked => Notify::Asked,
            Notify::Asked => Notify::Asked,
            _ if is_needed => Notify::Needed,
            _ => Notify::Off,
        };
        self.record.notify.insert(flag.to_owned(), now);
        [before, now]
    }

    pub fn forget(&mut self, flag: &str, places: &Places) {
        self.record.notify.remove(flag);
        self.record.native.remove(flag);
        self.record.agents.retain(|(known_flag, known)| known_flag != flag || known != places);
    }

    /// The place of a file's change among the changes.
    fn change_for(&mut self, path: &Path, undoing: bool) -> Result<usize> {
        if let Some(place) = self.changes.iter().position(|change| change.path == path) {
            return Ok(place);
        }
        let before = file::read(path)?;
        let entry = self.record.files.get(path);
        // A file that nobody has edited since goes back to its very bytes, whatever its layout was.
        let after = match entry.filter(|entry| undoing && entry.is_untouched(before.as_deref())) {
            Some(Entry { original: Some(original), .. }) => {
                file::read(original)?.or(before.clone())
            }
            Some(_) => None,
            None => before.clone(),
        };
        self.changes.push(Change { path: path.to_owned(), before, after, undoing });
        Ok(self.changes.len() - 1)
    }

    /// Replaces a file's text, which is all that a file of hooktel's own needs. When `undoing`, a
    /// file that nobody has edited since is first put back as it was, or removed if we made it.
    pub fn edit_text(
        &mut self,
        path: &Path,
        undoing: bool,
        edit: impl FnOnce(&str, &mut Added) -> Result<String>,
    ) -> Result<()> {
        let place = self.change_for(path, undoing)?;
        let change = &mut self.changes[place];
        if undoing && change.after.is_none() {
            return Ok(());
        }
        let current = change.after.as_deref().unwrap_or_default();
        let plain = file::without_bom(current).replace("\r\n", "\n");
        let entry = self.record.files.get(path);
        let mut added = entry.map(|entry| entry.added.clone()).unwrap_or_default();
        let edited = edit(&plain, &mut added)?;
        if edited.trim_end() != plain.trim_end() {
            change.after = Some(with_line_ends_of(current, &edited));
        }
        if !added.is_empty() || entry.is_some() {
            self.record.files.entry(path.to_owned()).or_default().added = added;
        }
        Ok(())
    }

    /// Removes a file that is wholly hooktel's, if `is_ours` recognises its text.
    pub fn remove_own_file(&mut self, path: &Path, is_ours: impl Fn(&str) -> bool) -> Result<()> {
        let place = self.change_for(path, true)?;
        self.changes[place].after.take_if(|text| is_ours(text));
        Ok(())
    }

    fn json(
        &mut self,
        path: &Path,
        undoing: bool,
        edit: impl FnOnce(&CstObject, &mut Added) -> Result<()>,
    ) -> Result<()> {
        self.edit_text(path, undoing, |text, added| {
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
        self.edit_text(path, undoing, |text, added| {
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

    /// Every file that the plan has looked at, whether or not it changes.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.changes.iter().map(|change| change.path.as_path())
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
        if self.is_for_all_users && self.changes().next().is_some() {
            let folder = home.config_dir.display();
            let made = platform::create_public_dir(&home.config_dir);
            made.and_then(|()| platform::create_private_dir(&home.state_dir))
                .with_context(|| format!("cannot write to {folder}; run this with sudo"))?;
        }
        let mut written = Vec::new();
        let outcome = self.write_files(home, &mut written);
        // Whatever was written must be on record, even if a later file failed.
        self.record.save(home)?;
        outcome.map(|()| written)
    }

    fn write_files(
        &mut self,
        home: &Home,
        written: &mut Vec<(PathBuf, Option<PathBuf>)>,
    ) -> Result<()> {
        for change in &self.changes {
            let Change { path, before, after, undoing } = change;
            if before != after {
                let backup = change.write(home, written.len(), self.is_for_all_users);
                let backup = backup.with_context(|| format!("cannot write {}", path.display()))?;
                let entry = self.record.files.entry(path.clone()).or_default();
                entry.note_write(before.as_deref(), after.as_deref(), backup.clone());
                self.record.backups.extend(backup.clone().map(|backup| (backup, path.clone())));
                written.push((path.clone(), backup));
            }
            if *undoing {
                self.record.files.remove(path);
            }
        }
        Ok(())
    }
}

impl Change {
    /// Gives the backup, if the file existed. `number` keeps the backups of one moment apart.
    fn write(
        &self,
        home: &Home,
        number: usize,
        is_public: bool,
    ) -> std::io::Result<Option<PathBuf>> {
        let name = self.path.file_name().unwrap_or_default().display();
        let backup = home.backups_folder().join(format!("{}-{number}-{name}", time::now()));
        if let Some(text) = &self.before {
            platform::replace_file(&backup, text.as_bytes())?;
        }
        match &self.after {
            Some(text) if is_public => platform::replace_public_file(&self.path, text.as_bytes())?,
            Some(text) => platform::replace_file(&self.path, text.as_bytes())?,
            None => std::fs::remove_file(std::fs::canonicalize(&self.path)?)?,
        }
        Ok(self.before.is_some().then_some(backup))
    }
}

/// Gives edited text the byte-order mark, line ends and last line of the original, which the
/// editors drop.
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
