//! Keeps the store able to write on a small disk.
//!
//! SQLite appends each commit to a write-ahead log, and a checkpoint later copies the log into the
//! store. Both need room, and so does deleting rows. A disk that the log or the spool has filled
//! would therefore stay full for ever. Two things prevent that:
//!
//! - The log and each transaction are kept small in proportion to the space that there is.
//! - A reserve file holds some space back. It is given up when the disk is full, which lets the
//!   daemon store waiting payloads, and each of those frees more in the spool than it takes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{PAGE_SIZE, Store, Writer, side_file};
use crate::system::platform;

/// With this much room or more, nothing is held small.
pub(super) const AMPLE: u64 = 64 << 20;
/// A transaction with a single record fits in this.
const SCARCE: u64 = 256 << 10;
const LARGEST_RESERVE: u64 = 1 << 20;

/// How much the store may take up for its work: the least of `store.max_size` and the free space.
#[derive(Clone, Copy, PartialEq)]
pub struct WorkingSpace(u64);

impl WorkingSpace {
    pub fn measure(store: &Path, max_size: u64) -> WorkingSpace {
        let free = platform::free_space(store).unwrap_or(AMPLE);
        let bytes = free.min(max_size).clamp(SCARCE, AMPLE);
        // Rounding down to a power of two keeps it from changing with every write.
        WorkingSpace(1 << bytes.ilog2())
    }

    /// Besides its own row, a payload's record can touch a page of each of two indexes.
    pub fn payloads_per_commit(self) -> usize {
        const BYTES_OF_PAYLOAD: u64 = 16 << 10;
        (self.0 / BYTES_OF_PAYLOAD) as usize
    }

    /// Adding an id to the index can touch a page of its own.
    pub(super) fn ids_per_commit(self) -> usize {
        (self.0 / (2 * PAGE_SIZE)) as usize
    }

    pub fn is_ample(self) -> bool {
        self.0 == AMPLE
    }

    pub fn bytes_per_commit(self) -> usize {
        (self.0 / 4) as usize
    }
}

impl Store {
    pub(super) fn page_size(&self) -> Result<u64> {
        Ok(self.one("PRAGMA page_size", [])?.unwrap_or(PAGE_SIZE))
    }
}

impl Writer {
    /// Sets how long the log may grow before a checkpoint, and how much of it is kept after one.
    pub fn fit_log_to(&mut self, space: WorkingSpace) -> Result<()> {
        if self.space != Some(space) {
            let pages = space.0 / 8 / self.page_size()?;
            let kept_bytes = space.0 / 4;
            let sql = format!(
                "PRAGMA wal_autocheckpoint = {pages}; PRAGMA journal_size_limit = {kept_bytes}"
            );
            self.connection.execute_batch(&sql)?;
            self.space = Some(space);
        }
        Ok(())
    }
}

pub struct Reserve {
    file: PathBuf,
}

impl Reserve {
    pub fn beside(store: &Path) -> Reserve {
        Reserve { file: side_file(store, ".reserve") }
    }

    /// Makes the reserve if there is none and the disk can spare it.
    pub fn keep(&self, max_size: u64) {
        if self.file.exists() {
            return;
        }
        let size = (max_size / 4).clamp(SCARCE, LARGEST_RESERVE);
        let can_spare = platform::free_space(&self.file).is_some_and(|free| free >= 2 * size);
        if can_spare && platform::allocate_file(&self.file, size).is_err() {
            let _ = fs::remove_file(&self.file);
        }
    }

    /// Gives the reserve up if the disk is nearly full. Says whether that freed anything.
    pub fn release_if_needed(&self) -> bool {
        let is_full = platform::free_space(&self.file).is_some_and(|free| free < LARGEST_RESERVE);
        is_full && fs::remove_file(&self.file).is_ok()
    }
}
