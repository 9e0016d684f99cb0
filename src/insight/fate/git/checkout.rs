//! Finds the lines that a checkout's files have and its last commit has not.
//!
//! `git status` would run the filters that the config names, so the files are compared here.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gix::index::entry::Mode;
use gix::index::entry::stat::Time;
use gix::sec::Permission;
use gix::{ObjectId, Repository};

use super::branches::log_of;
use super::hits::{FileHits, Search};
use super::trees::{MAX_FILE_SIZE, file_in, text_of};
use crate::insight::fate::file::Seconds;

/// In a larger checkout only the edited files are read, so one that was renamed would be missed.
const MAX_TRACKED_FILES: usize = 30_000;

pub struct Checkout {
    repository: Repository,
    index: gix::worktree::Index,
}

/// The commit that was checked out just before a time, and since when it was.
pub fn head_before(checkout: &Repository, time: Seconds) -> Option<(Seconds, ObjectId)> {
    log_of(checkout, "HEAD").into_iter().rfind(|(since, _)| *since < time)
}

fn in_git(relative: &Path) -> gix::bstr::BString {
    let names = relative.iter().map(|name| name.as_encoded_bytes());
    gix::bstr::join("/", names).into()
}

impl Checkout {
    pub fn open(root: &Path) -> Result<Checkout> {
        // The user's own config can name more files to ignore.
        let mut permissions = gix::open::Permissions::isolated();
        (permissions.config.git, permissions.config.user) = (true, true);
        (permissions.env.home, permissions.env.xdg_config_home) =
            (Permission::Allow, Permission::Allow);
        let repository =
            gix::open_opts(root, gix::open::Options::isolated().permissions(permissions))?;
        Ok(Checkout { index: repository.index_or_empty()?, repository })
    }

    pub fn is_too_large(&self) -> bool {
        self.index.entries().len() > MAX_TRACKED_FILES
    }

    pub fn is_in_submodule(&self, relative: &Path) -> bool {
        let entry_at = |folder| self.index.entry_by_path(in_git(folder).as_ref());
        relative.ancestors().filter_map(entry_at).any(|entry| entry.mode.is_submodule())
    }

    /// Gives a test for the paths that Git ignores.
    pub fn ignoring(&self) -> Result<impl FnMut(&Path, Mode) -> bool> {
        let mut rules = self.repository.excludes(&self.index, None, Default::default())?;
        Ok(move |relative: &Path, mode| {
            rules.at_path(relative, Some(mode)).is_ok_and(|it| it.is_excluded())
                && self.index.entry_by_path(in_git(relative).as_ref()).is_none()
        })
    }

    fn all_files(&self, root: &Path) -> Result<Vec<PathBuf>> {
        let mut is_ignored = self.ignoring()?;
        let below =
            |entry: &walkdir::DirEntry| entry.path().strip_prefix(root).ok().map(Path::to_owned);
        let entries = walkdir::WalkDir::new(root).min_depth(1).into_iter().filter_entry(|entry| {
            !entry.file_type().is_dir()
                || entry.file_name() != ".git"
                    && below(entry).is_some_and(|it| !is_ignored(&it, Mode::DIR))
                    && !entry.path().join(".git").exists()
        });
        Ok(entries
            .flatten()
            .filter(|it| it.file_type().is_file())
            .filter_map(|it| below(&it))
            .collect())
    }

    /// Gives a way to look a path up in the last commit. Listing all its files first pays only if all
    /// are compared.
    fn committed_files(&self) -> Result<impl Fn(&Path) -> Option<ObjectId>> {
        let tree = self.repository.head_tree_id_or_empty()?;
        let listed =
            (!self.is_too_large()).then(|| self.repository.index_from_tree(&tree)).transpose()?;
        Ok(move |path: &Path| match &listed {
            Some(files) => files.entry_by_path(in_git(path).as_ref()).map(|entry| entry.id),
            None => {
                file_in(&self.repository, self.repository.head_id().ok()?.detach(), path).ok()?
            }
        })
    }

    /// `edited` are the paths that are read even in a checkout that is too large.
    pub fn uncommitted(&self, search: &Search, edited: Vec<PathBuf>) -> Result<Vec<FileHits>> {
        let root = self.repository.workdir().context("the repository is bare")?;
        let committed_as = self.committed_files()?;
        let mut paths = if self.is_too_large() { Vec::new() } else { self.all_files(root)? };
        paths.retain(|path| search.wants(path.as_os_str().as_encoded_bytes()));
        paths.extend(edited);
        paths.sort();
        paths.dedup();
        let mut found = Vec::new();
        for relative in paths {
            let (path, name) = (root.join(&relative), in_git(&relative));
            let is_readable = |it: &std::fs::Metadata| it.is_file() && it.len() <= MAX_FILE_SIZE;
            let Some(metadata) = path.symlink_metadata().ok().filter(is_readable) else { continue };
            let committed = committed_as(&relative);
            let modified = metadata.modified().ok().and_then(|time| Time::try_from(time).ok());
            let is_clean = self.index.entry_by_path(name.as_ref()).is_some_and(|staged| {
                Some(staged.id) == committed
                    && Some(staged.stat.mtime) == modified
                    && u64::from(staged.stat.size) == metadata.len()
            });
            if !is_clean && let Some(old) = text_of(&self.repository, committed)? {
                found.push(search.between(&name, &old, &std::fs::read(path)?));
            }
        }
        Ok(found)
    }
}
