//! Finds the Git branch that a working directory is on, without running Git.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use regex::Regex;

use crate::model::record::time::{self, Nanos};
use crate::system::config::file;

/// Git's own name for the state in which no branch is checked out.
pub const DETACHED: &str = "HEAD";
/// What `HEAD` names in a repository that keeps its references in tables instead of files.
const PLACEHOLDER: &str = ".invalid";
const MAX_REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct Branches {
    /// The `HEAD` of each working directory that was found in a repository.
    heads: Mutex<HashMap<String, Head>>,
}

struct Head {
    file: PathBuf,
    read_as_of: Option<SystemTime>,
    branch: Option<String>,
}

impl Branches {
    /// The branch at a time that is past. It is not known if Git has switched branches since.
    pub fn at(&self, cwd: &str, moment: Nanos) -> Option<String> {
        let mut heads = self.heads.lock().unwrap_or_else(PoisonError::into_inner);
        if !heads.contains_key(cwd) {
            let file = head_file(Path::new(cwd))?;
            if heads.len() >= MAX_REMEMBERED {
                heads.clear();
            }
            heads.insert(cwd.to_owned(), Head { file, read_as_of: None, branch: None });
        }
        let head = heads.get_mut(cwd)?;
        let Ok(modified) = head.file.metadata().and_then(|file| file.modified()) else {
            heads.remove(cwd);
            return None;
        };
        if head.read_as_of != Some(modified) {
            head.branch = branch_in(&file::read(&head.file).ok()??);
            head.read_as_of = Some(modified);
        }
        let switched_at = time::span(modified.duration_since(UNIX_EPOCH).ok()?);
        head.branch.clone().filter(|_| switched_at <= moment)
    }
}

/// The root of the repository or the worktree that a folder is in.
pub fn checkout_around(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|it| it.is_absolute() && is_checkout(it))
}

/// An agent's sandbox may leave an empty `.git` in any folder that it can write to, such as `/tmp`.
fn is_checkout(folder: &Path) -> bool {
    let git = folder.join(".git");
    let is_empty_folder = git.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    git.exists() && !is_empty_folder
}

/// A worktree's or a submodule's `.git` is a file that names its real folder.
fn git_folder(checkout: &Path) -> Option<PathBuf> {
    let git = checkout.join(".git");
    if git.is_dir() {
        return Some(git);
    }
    let pointer = file::read(&git).ok()??;
    Some(checkout.join(pointer.strip_prefix("gitdir: ")?.trim_end()))
}

fn head_file(cwd: &Path) -> Option<PathBuf> {
    Some(git_folder(checkout_around(cwd)?)?.join("HEAD"))
}

/// The Git folder that a checkout shares with all the worktrees of its repository.
pub fn common_git_folder(checkout: &Path) -> Option<PathBuf> {
    let own = git_folder(checkout)?;
    let worktrees = own.parent().filter(|folder| folder.ends_with("worktrees"));
    worktrees.and_then(Path::parent).unwrap_or(&own).canonicalize().ok()
}

fn branch_in(head: &str) -> Option<String> {
    match head.trim_end().strip_prefix("ref: refs/heads/") {
        Some(PLACEHOLDER) => None,
        Some(branch) => Some(branch.to_owned()),
        None => (!head.is_empty()).then(|| DETACHED.to_owned()),
    }
}

/// Whether a command may change the branch, for a history that names it only at the start.
pub fn may_switch(command: &str) -> bool {
    static SWITCH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(?:git (?:checkout|switch)|gh pr checkout) ").expect("a fixed pattern")
    });
    SWITCH.is_match(command)
}

/// The last branch that Git says, in a command's output, it has switched to.
pub fn switched_to(output: &str) -> Option<&str> {
    static NOTICE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^Switched to (?:a new |and reset )?branch '(\S+)'")
            .expect("a fixed pattern")
    });
    Some(NOTICE.captures_iter(output).last()?.get(1)?.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::time::{HOUR, now};

    #[test]
    fn an_empty_git_folder_is_no_checkout() {
        let root = tempfile::tempdir().unwrap();
        let shop = root.path().join("shop");
        std::fs::create_dir_all(shop.join(".git/objects")).unwrap();
        std::fs::create_dir_all(shop.join("web/.git")).unwrap();
        assert_eq!(checkout_around(&shop.join("web")), Some(shop.as_path()));
    }

    #[test]
    fn a_worktree_has_its_own_branch_and_a_later_switch_leaves_it_unknown() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        write("shop/.git/HEAD", "ref: refs/heads/feature/tax\n");
        write("shop/.git/worktrees/1/HEAD", "4be1c0de4be1c0de4be1c0de4be1c0de4be1c0de\n");
        write("one/.git", "gitdir: ../shop/.git/worktrees/1\n");
        write("tables/.git/HEAD", "ref: refs/heads/.invalid\n");
        let branches = Branches::default();
        let at = |folder, moment| branches.at(root.path().join(folder).to_str().unwrap(), moment);
        assert_eq!(at("shop/src", now() + HOUR).as_deref(), Some("feature/tax"));
        assert_eq!(at("one", now() + HOUR).as_deref(), Some(DETACHED));
        assert_eq!(at("shop/src", now() - HOUR), None);
        assert_eq!(at("tables", now() + HOUR), None);
    }
}
