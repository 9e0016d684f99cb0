//! The project that a working directory belongs to.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use crate::config::file;

const MAX_REMEMBERED: usize = 1024;
const MAX_PATH: usize = 4096;

#[derive(Default)]
pub struct Projects(Mutex<HashMap<String, String>>);

impl Projects {
    /// The repository's folder name, else the directory's own.
    pub fn of(&self, cwd: &str) -> String {
        if cwd.len() > MAX_PATH {
            return folder_name(cwd).to_owned();
        }
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known
            .entry(cwd.to_owned())
            .or_insert_with(|| {
                repository(Path::new(cwd)).unwrap_or_else(|| folder_name(cwd).to_owned())
            })
            .clone()
    }
}

pub fn folder_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or_default()
}

fn repository(cwd: &Path) -> Option<String> {
    let root =
        cwd.ancestors().find(|folder| folder.is_absolute() && folder.join(".git").exists())?;
    // A linked worktree's `.git` is a file that points into its repository.
    let pointer = file::read(&root.join(".git")).ok().flatten().unwrap_or_default();
    let main = pointer.split_once("/.git/worktrees/").map(|(main, _)| folder_name(main));
    main.filter(|name| *name != "..").or(root.file_name()?.to_str()).map(str::to_owned)
}
