//! Finds all the paths by which a rule may know a working folder.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use super::links::real_path;
use crate::system::checkouts::{checkout_around, common_git_folder};

const MAX_REMEMBERED: usize = 1024;
/// No system has a longer path, and each part of one is matched against every pattern.
const MAX_PATH: usize = 4096;

#[derive(Clone)]
pub struct Folder(Vec<PathBuf>);

impl Folder {
    /// The folder by its path alone. Gives nothing for a path that does not say where it is.
    pub fn as_written(path: &str) -> Option<Folder> {
        let path = &path[..path.floor_char_boundary(MAX_PATH)];
        let has_drive_letter = path.get(1..2) == Some(":");
        let path =
            if has_drive_letter { format!("/{}", path.replace('\\', "/")) } else { path.into() };
        let mut plain = PathBuf::new();
        for part in Path::new(&path).components() {
            match part {
                Component::ParentDir => _ = plain.pop(),
                other => plain.push(other),
            }
        }
        plain.is_absolute().then(|| Folder(vec![plain]))
    }

    pub(super) fn paths(&self) -> &[PathBuf] {
        &self.0
    }
}

/// Remembers what the disk has said of the latest folders.
#[derive(Default)]
pub struct Folders(HashMap<String, Folder>);

impl Folders {
    /// The folder with its real path and, for a worktree, the same place in its repository.
    pub fn on_disk(&mut self, path: &str) -> Option<Folder> {
        if let Some(known) = self.0.get(path) {
            return Some(known.clone());
        }
        let mut folder = Folder::as_written(path)?;
        let real = real_path(&folder.0[0]);
        folder.0.extend(place_in_repository(&real));
        folder.0.push(real);
        if self.0.len() >= MAX_REMEMBERED {
            self.0.clear();
        }
        self.0.insert(path.to_owned(), folder.clone());
        Some(folder)
    }
}

fn place_in_repository(folder: &Path) -> Option<PathBuf> {
    let checkout = checkout_around(folder)?;
    let git_folder = common_git_folder(checkout)?;
    // A bare repository has no checkout above its Git folder.
    let repository = if git_folder.ends_with(".git") { git_folder.parent()? } else { &git_folder };
    Some(repository.join(folder.strip_prefix(checkout).ok()?))
}
