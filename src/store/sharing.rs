//! Knows whether a store may be open on several hosts.
//!
//! SQLite's write-ahead log needs memory that all connections share, which two hosts do not have.
//! Such a store keeps a rollback journal instead, which needs only file locks.

use std::path::Path;

use anyhow::{Result, ensure};

use super::side_file;
use crate::system::platform;

/// This file tells the host whose own disk it is that others reach the store too.
const MARK: &str = ".shared";

pub fn is_shared(store: &Path) -> bool {
    side_file(store, MARK).exists() || is_remote(store)
}

fn is_remote(store: &Path) -> bool {
    store.parent().is_some_and(platform::is_on_network)
}

/// The journal mode that a writer must use.
pub(super) fn journal_mode(store: &Path) -> Result<&'static str> {
    if is_remote(store) {
        platform::append_to_private_file(&side_file(store, MARK))?;
    }
    Ok(if is_shared(store) { "DELETE" } else { "WAL" })
}

pub(super) fn refuse_log_of_another_host(store: &Path) -> Result<()> {
    ensure!(
        !(side_file(store, "-wal").exists() && is_remote(store)),
        "{} is on a network file system, and has a log that another host may be writing. Run \
         `hooktel stop` on that host, then `hooktel flush` here",
        store.display()
    );
    Ok(())
}
