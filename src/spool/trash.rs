//! Deletes a backlog's files after its events are on their way.
//!
//! Deleting a file that has reached the disk can take ten times as long as renaming it, and longer
//! than storing it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use super::{Spool, SpoolFile};
use crate::system::platform;

pub struct Trash {
    folder: PathBuf,
    sweeper: mpsc::SyncSender<()>,
    /// It may hold files that the sweeper has not been told of.
    unswept: bool,
}

impl Trash {
    pub fn beside(spool: &Spool) -> Trash {
        let (sweeper, calls) = mpsc::sync_channel(1);
        let folder = spool.folder.with_extension("stored");
        let swept = folder.clone();
        std::thread::spawn(move || {
            while calls.recv().is_ok() {
                let _ = fs::remove_dir_all(&swept);
            }
        });
        // An earlier daemon may have ended before its sweep did.
        Trash { folder, sweeper, unswept: true }
    }

    /// Takes a stored file out of the spool.
    pub fn take(&mut self, spool: &Spool, file: SpoolFile) -> io::Result<()> {
        self.unswept = true;
        let rename = |folder: &Path| fs::rename(spool.path(file), folder.join(file.name()));
        rename(&self.folder)
            .or_else(|_| {
                platform::create_private_dir(&self.folder).and_then(|()| rename(&self.folder))
            })
            // A full disk has no room for a new name.
            .or_else(|_| spool.remove(file))
    }

    pub fn empty_and_wait(&self) {
        let _ = fs::remove_dir_all(&self.folder);
    }

    /// Starts deleting, and does not wait.
    pub fn empty(&mut self) {
        if std::mem::take(&mut self.unswept) {
            let _ = self.sweeper.try_send(());
        }
    }
}
