//! Says where programs keep their files.

use std::path::{Path, PathBuf};

use crate::system::platform::user_home;

/// The usual file system takes `Clients` and `clients` for one name.
pub const PATHS_IGNORE_CASE: bool = cfg!(target_os = "macos");

/// The folders for the config and for the state when no home is given.
pub fn default_folders() -> Option<(PathBuf, PathBuf)> {
    let folder = |variable: &str, fallback: &str| {
        let chosen =
            std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        Some(chosen.or_else(|| Some(user_home()?.join(fallback)))?.join("hooktel"))
    };
    Some((folder("XDG_CONFIG_HOME", ".config")?, folder("XDG_STATE_HOME", ".local/state")?))
}

/// The folder in which an administrator puts a program's settings. Its name differs on macOS.
pub fn administrators_folder(name: &str, name_on_macos: &str) -> PathBuf {
    if cfg!(target_os = "macos") {
        Path::new("/Library/Application Support").join(name_on_macos)
    } else {
        Path::new("/etc").join(name)
    }
}
