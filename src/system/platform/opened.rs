//! Finds out which files some work depends on, by noting each that its thread tries to open.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::system::{FileRevision, FileStamp};

/// Changes whenever reading a file may give something else.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub struct FileState {
    own: Option<FileStamp>,
    /// An SQLite database has its latest changes in a log beside it.
    log: Option<FileRevision>,
}

impl FileState {
    pub fn at(path: &Path) -> FileState {
        let Some(own) = FileStamp::at(path) else { return FileState::default() };
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        // Merely reading a database can leave an empty log.
        let log = FileRevision::at(log.as_ref()).filter(|log| !log.is_empty());
        FileState { own: Some(own), log }
    }

    pub fn exists(self) -> bool {
        self.own.is_some()
    }
}

/// Each file as it was before it was first opened.
pub type Opened = BTreeMap<PathBuf, FileState>;

thread_local! {
    static OPENED: RefCell<Option<Opened>> = const { RefCell::new(None) };
}

/// Gives the result of some work, with the paths that it gave to [`super::open_regular`].
pub fn noting_opened<T>(work: impl FnOnce() -> T) -> (T, Opened) {
    OPENED.set(Some(Opened::new()));
    let result = work();
    (result, OPENED.take().unwrap_or_default())
}

pub(super) fn note(path: &Path) {
    OPENED.with_borrow_mut(|opened| {
        if let Some(opened) = opened {
            opened.entry(path.to_owned()).or_insert_with(|| FileState::at(path));
        }
    });
}
