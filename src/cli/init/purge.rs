//! Deletes the files of a home. `--home` may name a folder that holds other things too, and the
//! state folder may be a link to one, so only hooktel's own names go.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use crate::health::manifest;
use crate::system::config::Config;
use crate::system::home::Home;

const STATE_NAMES: &str = r"^(?x:
    store\.db (\. (commits | reserve | shared | spare (\.draft)? | salvag (ing | ed)) | (\.corrupt-\d+)? (-wal | -shm | -journal | \.moving)?)
    | spool (\.\w+)?
    | daemon\. (lock | log | log\.1 | wanted) | (standby | import) \.lock
    | (installation | installed | last-good-settings | history-places | caught-up) \.json
    | control\.sock | doorbell | decoding | history-explained
)$";
const BACKUP_NAMES: &str = r"^\d{15,}-\d+-";

fn entries_named(folder: &Path, pattern: &Regex) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(|entry| pattern.is_match(&entry.file_name().to_string_lossy()));
    named.map(|entry| entry.path()).collect()
}

fn state_files(home: &Home) -> Vec<PathBuf> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [STATE_NAMES, BACKUP_NAMES].map(|it| Regex::new(it).expect("a fixed pattern"))
    });
    let [state_names, backup_names] = &*PATTERNS;
    [
        entries_named(&home.state_dir, state_names),
        entries_named(&home.backups_folder(), backup_names),
    ]
    .concat()
}

/// The settings files that would go, and the state folder if it has anything of hooktel's.
pub fn contents(home: &Home) -> Vec<PathBuf> {
    let has_state = !state_files(home).is_empty();
    let mut paths = vec![home.config_file(), manifest::in_home(home)];
    // Other programs have a `config.toml` too.
    let is_ours = has_state || home.config_file().exists() && Config::load(home).is_ok();
    paths.retain(|path| is_ours && path.symlink_metadata().is_ok());
    paths.extend(has_state.then(|| home.state_dir.clone()));
    paths
}

/// Gives what is gone.
pub fn purge(home: &Home) -> Result<Vec<PathBuf>> {
    let mut listed = contents(home);
    let settings = listed.iter().filter(|path| **path != home.state_dir);
    for path in settings.chain(&state_files(home)) {
        let removed = match path.is_dir() {
            true => std::fs::remove_dir_all(path),
            false => std::fs::remove_file(path),
        };
        removed.with_context(|| format!("cannot remove {}", path.display()))?;
    }
    if !listed.is_empty() {
        for folder in [&home.state("backups"), &home.state_dir, &home.config_dir] {
            // This fails for a folder that holds anything else.
            let _ = std::fs::remove_dir(folder);
        }
    }
    listed.retain(|path| !path.exists());
    Ok(listed)
}
