//! Handles a home that several users or containers share.
//!
//! An agent in a container often runs as root, with its user's home mounted. Whatever root made
//! there would be closed to that user, so root gives each new file to the owner of the folder that
//! holds it.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use serde::{Deserialize, Serialize};

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Call it for a file or folder that this process has just made.
pub(super) fn give_to_folder_owner(path: &Path) {
    if is_root()
        && let Some(Ok(folder)) = path.parent().map(fs::metadata)
    {
        give_to_owner_of(path, &folder);
    }
}

pub(super) fn give_to_owner_of(path: &Path, model: &fs::Metadata) {
    if is_root() && model.uid() != 0 {
        // A file system that refuses this has no owners to keep apart.
        let _ = lchown(path, Some(model.uid()), Some(model.gid()));
    }
}

/// Whether this process has root's rights in a folder that another user can write to.
pub fn is_root_in_anothers_folder(folder: &Path) -> bool {
    is_root() && fs::metadata(folder).is_ok_and(|found| found.uid() != 0)
}

/// The user that a file belongs to, if that closes it to this process.
pub fn owner_who_keeps_us_out(path: &Path) -> Option<u32> {
    let owner = fs::metadata(path).ok()?.uid();
    let needed = rustix::fs::Access::READ_OK | rustix::fs::Access::WRITE_OK;
    let is_closed = rustix::fs::access(path, needed) == Err(rustix::io::Errno::ACCESS);
    (is_closed && owner != rustix::process::geteuid().as_raw()).then_some(owner)
}

/// Differs between processes that may see different files under one path.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container(u64);

impl Container {
    /// On Linux this is the process's mount namespace.
    pub fn current() -> Option<Container> {
        fs::metadata("/proc/self/ns/mnt").ok().map(|namespace| Container(namespace.ino()))
    }
}
