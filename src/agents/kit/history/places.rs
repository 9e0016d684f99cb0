//! Finds the folders in which programs keep their data.
//!
//! Every system's places are tried on every system, since people copy and mount their homes.

use std::path::{Path, PathBuf};

use crate::system::config::environment::variable;
use crate::system::platform;

/// The paths below a folder that fit a pattern, in which a name that ends in `*` has any ending.
pub fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![folder.to_owned()];
    for name in pattern.split('/') {
        found = match name.strip_suffix('*') {
            Some(start) => found.iter().flat_map(|it| starting_with(it, start)).collect(),
            None => found.iter().map(|it| it.join(name)).collect(),
        };
    }
    found.retain(|path| path.exists());
    found.sort();
    found
}

fn starting_with(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let fitting =
        entries.filter(|it| it.file_name().as_encoded_bytes().starts_with(start.as_bytes()));
    fitting.map(|entry| entry.path()).collect()
}

pub fn in_home(patterns: &[&str]) -> Vec<PathBuf> {
    let Some(home) = platform::stated_home() else { return Vec::new() };
    patterns.iter().flat_map(|pattern| matching(&home, pattern)).collect()
}

/// What fits a pattern in the folder that a variable names, and in the usual ones in the home.
pub fn in_base_folders(name: &str, usual: &[&str], pattern: &str) -> Vec<PathBuf> {
    let bases = variable(name).map(PathBuf::from).into_iter().chain(in_home(usual));
    bases.flat_map(|base| matching(&base, pattern)).collect()
}

/// What fits a pattern where desktop applications keep their data.
pub fn of_applications(pattern: &str) -> Vec<PathBuf> {
    let usual = [".config", "Library/Application Support", "AppData/Roaming", "AppData/Local"];
    in_base_folders("XDG_CONFIG_HOME", &usual, pattern)
}

/// Other tools let the variable for an agent's folder name several, with commas between them.
pub fn listed_in(folder: &Path) -> Vec<PathBuf> {
    match folder.to_str().filter(|_| !folder.exists()) {
        Some(list) => list.split(',').map(|path| PathBuf::from(path.trim())).collect(),
        None => vec![folder.to_owned()],
    }
}
