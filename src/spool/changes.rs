//! Remembers what status lines have handed over, so that a redraw hands over only what has changed.
//!
//! `spool.changes` is a list of entries, each a hash of a subject and then a hash of its value. It
//! is only appended to, so processes need no lock. Losing it costs one more payload for a subject.

use std::fs::File;
use std::io::{self, Write};

use xxhash_rust::xxh3::xxh3_64;

use super::{Spool, read_whole};

const EXTENSION: &str = "changes";
type Entry = [[u8; 8]; 2];
/// At this size the list starts anew.
const FULL: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub enum Change {
    None,
    /// Nothing is remembered of the subject.
    First,
    Later,
}

pub struct Changes {
    file: File,
    entries: Vec<u8>,
}

fn entry(subject: &str, value: &str) -> Entry {
    [subject, value].map(|text| xxh3_64(text.as_bytes()).to_le_bytes())
}

impl Changes {
    /// It fails where nothing could be remembered.
    pub fn of(spool: &Spool) -> io::Result<Changes> {
        let file = spool.side_file(EXTENSION)?;
        let mut entries = read_whole(&spool.folder.with_extension(EXTENSION))?;
        let is_torn = !entries.len().is_multiple_of(size_of::<Entry>());
        if is_torn || entries.len() >= FULL {
            file.set_len(0)?;
            entries.clear();
        }
        Ok(Changes { file, entries })
    }

    pub fn compare(&self, subject: &str, value: &str) -> Change {
        let [subject, value] = entry(subject, value);
        let mut entries = self.entries.chunks_exact(size_of::<Entry>());
        match entries.rfind(|it| it.starts_with(&subject)) {
            None => Change::First,
            Some(latest) if latest.ends_with(&value) => Change::None,
            Some(_) => Change::Later,
        }
    }

    pub fn remember(&mut self, subject: &str, value: &str) -> io::Result<()> {
        self.file.write_all(entry(subject, value).as_flattened())
    }
}
