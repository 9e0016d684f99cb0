//! Notices when a file that the daemon stands on is deleted or replaced, which no open descriptor tells.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Ending;
use crate::home::Home;
use crate::platform;

pub struct Footing {
    home: Home,
    program: PathBuf,
    program_revision: Option<[i64; 4]>,
    lock: u64,
    store: Option<u64>,
}

fn file_at(path: &Path) -> Option<u64> {
    std::fs::metadata(path).ok().map(|found| platform::file_id(&found))
}

impl Footing {
    pub fn new(home: &Home, lock: &File) -> Result<Footing> {
        let program = std::env::current_exe()?;
        Ok(Footing {
            home: home.clone(),
            program_revision: platform::file_revision(&program),
            program,
            lock: platform::file_id(&lock.metadata()?),
            store: None,
        })
    }

    /// Call it when the daemon itself has opened the store, or moved it away.
    pub fn note_store(&mut self) {
        self.store = file_at(&self.home.store_file());
    }

    /// Why the daemon must end, if it must. Going on would commit events to a file that nobody can open.
    pub fn lost(&self) -> Option<Ending> {
        if file_at(&self.home.lock_file()) != Some(self.lock) {
            return Some(Ending::Displaced);
        }
        let upgraded = platform::file_revision(&self.program) != self.program_revision
            && platform::is_executable(&self.program);
        let store_moved = self.store.is_some() && file_at(&self.home.store_file()) != self.store;
        (upgraded || store_moved).then(|| Ending::ReplacedBy(self.program.clone()))
    }
}
