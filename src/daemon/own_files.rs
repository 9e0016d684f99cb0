//! Notices when the daemon's lock, store or program is deleted or replaced.
//!
//! An open file goes on working after that, so each is compared with what is at its path now.

use std::path::PathBuf;

use anyhow::Result;

use super::shared::Ending;
use crate::system::home::Home;
use crate::system::platform::{self, DaemonLock, FileIdentity, FileRevision};

pub struct OwnFiles {
    home: Home,
    program: PathBuf,
    program_revision: Option<FileRevision>,
    lock: FileIdentity,
    store: Option<FileIdentity>,
}

impl OwnFiles {
    pub fn new(home: &Home, lock: &DaemonLock) -> Result<OwnFiles> {
        let program = std::env::current_exe()?;
        Ok(OwnFiles {
            home: home.clone(),
            program_revision: FileRevision::at(&program),
            program,
            lock: lock.identity()?,
            store: None,
        })
    }

    /// Call it when the daemon itself has opened the store, or moved it away.
    pub fn note_store(&mut self) {
        self.store = FileIdentity::at(&self.home.store_file());
    }

    /// Why the daemon must end, if it must. Going on would commit events to a file that nobody can
    /// open.
    pub fn reason_to_end(&self) -> Option<Ending> {
        if FileIdentity::at(&self.home.lock_file()) != Some(self.lock) {
            return Some(Ending::Displaced);
        }
        let upgraded = FileRevision::at(&self.program) != self.program_revision
            && platform::is_executable(&self.program);
        let store_moved =
            self.store.is_some() && FileIdentity::at(&self.home.store_file()) != self.store;
        (upgraded || store_moved).then(|| Ending::ReplacedBy(self.program.clone()))
    }
}
