//! Finds the links through which a pattern reaches folders that lie elsewhere.
//!
//! An agent reports the real path of its folder, while a pattern has the path that its user types.

use std::path::{Path, PathBuf};

use soft_canonicalize::soft_canonicalize;

pub struct Link {
    path: PathBuf,
    target: PathBuf,
}

impl Link {
    /// Gives nothing for a path that goes through no link.
    pub fn at(path: &Path) -> Option<Link> {
        let target = real_path(path);
        (target != path).then(|| Link { path: path.to_owned(), target })
    }

    /// The links among a folder's entries. One that leads back up would stand for all the folders
    /// around it, so it is passed over.
    pub fn all_in(folder: &Path) -> Vec<Link> {
        let real_folder = real_path(folder);
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            .filter_map(|entry| Link::at(&entry.path()))
            .filter(|link| !real_folder.starts_with(&link.target))
            .collect()
    }

    /// The path that leads through this link to a folder, if there is one.
    pub fn path_to(&self, folder: &Path) -> Option<PathBuf> {
        let rest = folder.strip_prefix(&self.target).ok()?;
        Some(self.path.components().chain(rest.components()).collect())
    }
}

/// Resolves links, even one to a volume that is not mounted.
pub fn real_path(path: &Path) -> PathBuf {
    soft_canonicalize(path).unwrap_or_else(|_| path.to_owned())
}
