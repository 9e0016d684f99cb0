//! Removes what `init` has kept of a project: its path, and the copies of its files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::record::InstallRecord;
use crate::model::record::mentions;
use crate::system::home::Home;

/// `is_project` knows the project by its root. Gives its files that still have our hooks.
pub fn forget_project(
    home: &Home,
    name: &str,
    is_project: &impl Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>> {
    let mut record = InstallRecord::load(home);
    let mut own_folders = vec![home.config_dir.clone()];
    own_folders.extend(record.agents.iter().map(|(_, places)| places.user.clone()));
    let mut roots = Vec::new();
    for (_, places) in record.agents.iter_mut().filter(|(_, it)| is_project(&it.project)) {
        // The user's own settings must still be found, so a folder that is no project stands in.
        roots.push(std::mem::replace(&mut places.project, places.user.clone()));
    }
    record.drop_repeated_places();
    let is_theirs = |file: &Path| {
        let is_users = own_folders.iter().any(|folder| file.starts_with(folder));
        let mut folders = file.ancestors().skip(1).take(DEPTH_IN_PROJECT);
        !is_users
            && folders.any(|folder| roots.iter().any(|root| root == folder) || is_project(folder))
    };
    let edited = Vec::from_iter(record.files.extract_if(.., |file, _| is_theirs(file)));

    let backups = fs::read_dir(home.backups_folder()).into_iter().flatten().flatten();
    for backup in backups.map(|entry| entry.path()) {
        let is_copy_of = |file: &Path| {
            let ending = format!("-{}", file.file_name().unwrap_or_default().display());
            backup.to_string_lossy().ends_with(&ending)
        };
        let is_needed = record.files.values().any(|it| it.original.as_ref() == Some(&backup));
        let is_of_project = match record.backups.get(&backup) {
            Some(source) => is_theirs(source),
            // Only its name tells what an older backup is of.
            None => !is_needed && edited.iter().any(|(file, _)| is_copy_of(file)),
        };
        // An agent's own settings list the folders that the user has trusted.
        let names_folder = |text: String| {
            text.split('"')
                .any(|it| it.starts_with('/') && mentions(it, name) && is_project(it.as_ref()))
        };
        if is_of_project || fs::read_to_string(&backup).is_ok_and(names_folder) {
            fs::remove_file(&backup)
                .with_context(|| format!("cannot delete {}", backup.display()))?;
            record.note_deleted(&backup);
        }
    }
    record.save(home)?;
    let has_hooks =
        |file: &PathBuf| fs::read_to_string(file).is_ok_and(|it| it.contains("--agent"));
    Ok(edited.into_iter().map(|(file, _)| file).filter(has_hooks).collect())
}

/// A file that `init` edits is at most this far below its project's root.
const DEPTH_IN_PROJECT: usize = 3;
