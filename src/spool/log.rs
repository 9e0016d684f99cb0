//! Writes and reads spool logs. Each holds many payloads, which costs far less than a file for
//! each.
//!
//! A log is a series of entries. All numbers are big-endian.
//!
//! | Bytes | Holds |
//! | --- | --- |
//! | 4 | [`MARK`] |
//! | 8 | the XXH3 checksum of all that follows in the entry |
//! | 16 | the event id |
//! | 4 | the length of the body |
//! | | the body: any spaces, the header's line, and the payload as it came |
//!
//! Hooks append to the one open log, each under its lock. Sealing gives that log another name, and
//! only sealed logs are stored. Nobody waits for a hook: one that finds the lock taken, or the log
//! sealed under its hands, gives its payload a file of its own. At worst a payload is then there
//! twice under one id, which the store counts as a duplicate.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use crate::model::record::EventId;
use crate::system::platform::{self, FileIdentity};

/// Its first byte is in no UTF-8 text, so the next entry can be found after a torn one.
const MARK: &[u8; 4] = b"\xffhk2";
const CHECKED_FROM: usize = MARK.len() + 8;
const HEAD: usize = CHECKED_FROM + 16 + 4;
/// An entry takes more room than its record will, so that storing it frees some of a full disk.
const SMALLEST_ENTRY: usize = 2048;

pub fn encode(id: EventId, header_line: &[u8], payload: &[u8]) -> Vec<u8> {
    let unpadded = header_line.len() + payload.len();
    let padding = vec![b' '; SMALLEST_ENTRY.saturating_sub(HEAD + unpadded)];
    let length = ((padding.len() + unpadded) as u32).to_be_bytes();
    let mut entry = [MARK, &[0; 8][..], &id.0, &length, &padding, header_line, payload].concat();
    let checksum = xxh3_64(&entry[CHECKED_FROM..]);
    entry[MARK.len()..CHECKED_FROM].copy_from_slice(&checksum.to_be_bytes());
    entry
}

/// The open log, under its lock.
pub struct Locked<'a> {
    path: &'a Path,
    file: File,
    identity: FileIdentity,
    pub length: u64,
}

impl<'a> Locked<'a> {
    /// Fails at once if another process holds the lock.
    pub fn try_take(path: &'a Path) -> io::Result<Locked<'a>> {
        let file = platform::append_to_private_file(path)?;
        file.try_lock()?;
        let metadata = file.metadata()?;
        let log =
            Locked { path, file, identity: FileIdentity::of(&metadata), length: metadata.len() };
        log.ensure_open()?;
        Ok(log)
    }

    fn ensure_open(&self) -> io::Result<()> {
        if FileIdentity::at(self.path) == Some(self.identity) {
            Ok(())
        } else {
            Err(io::ErrorKind::WouldBlock.into())
        }
    }

    /// An entry that does not fit on the disk is taken out again.
    pub fn append(&mut self, entry: &[u8]) -> io::Result<()> {
        if let Err(error) = self.file.write_all(entry) {
            let _ = self.file.set_len(self.length);
            return Err(error);
        }
        self.length += entry.len() as u64;
        self.ensure_open()
    }
}

/// The lowest id in a log. It is the first one, unless hooks overtook each other or the clock
/// jumped.
pub fn earliest_id(log: &[u8]) -> Option<EventId> {
    let id_of = |part| match part {
        Part::Entry { id, .. } => Some(id),
        Part::Torn(_) => None,
    };
    parts(log).into_iter().filter_map(id_of).min()
}

pub enum Part {
    Entry {
        id: EventId,
        body: Range<usize>,
    },
    /// A stretch that is no whole entry, which starts at this offset.
    Torn(usize),
}

/// Every byte of a log belongs to one of its parts.
pub fn parts(log: &[u8]) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut offset = 0;
    while offset < log.len() {
        if let Some((id, length)) = whole_entry(&log[offset..]) {
            parts.push(Part::Entry { id, body: offset + HEAD..offset + length });
            offset += length;
        } else {
            parts.push(Part::Torn(offset));
            let next = memchr::memmem::find(&log[offset + 1..], MARK);
            offset = next.map_or(log.len(), |distance| offset + 1 + distance);
        }
    }
    parts
}

/// The id and the length of the entry that some bytes start with.
fn whole_entry(bytes: &[u8]) -> Option<(EventId, usize)> {
    let (checksum, rest) = bytes.strip_prefix(MARK)?.split_first_chunk()?;
    let (id, rest) = rest.split_first_chunk()?;
    let (body_length, _) = rest.split_first_chunk()?;
    let length = HEAD + u32::from_be_bytes(*body_length) as usize;
    let is_whole = xxh3_64(bytes.get(CHECKED_FROM..length)?) == u64::from_be_bytes(*checksum);
    is_whole.then_some((EventId(*id), length))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bodies(log: &[u8]) -> Vec<&str> {
        let body = |part| match part {
            Part::Entry { body, .. } => str::from_utf8(&log[body]).unwrap().trim_start(),
            Part::Torn(_) => "torn",
        };
        parts(log).into_iter().map(body).collect()
    }

    #[test]
    fn damage_to_any_byte_of_an_entry_costs_that_entry_alone() {
        let [first, second, third] =
            ["a", "b", "c"].map(|it| encode(EventId([7; 16]), b"{}", it.as_bytes()));
        for place in 1..second.len() {
            let cut = [&first[..], &second[..place], &third].concat();
            assert_eq!(bodies(&cut), ["{}a", "torn", "{}c"], "cut at {place}");
        }
        for place in 0..second.len() {
            let mut changed = second.clone();
            changed[place] ^= 1;
            let log = [&first[..], &changed, &third].concat();
            assert_eq!(bodies(&log), ["{}a", "torn", "{}c"], "changed at {place}");
        }
    }

    #[test]
    fn a_hook_learns_that_the_log_was_sealed_under_its_hands() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("open");
        let mut log = Locked::try_take(&path).unwrap();
        assert!(Locked::try_take(&path).is_err());
        log.append(b"first").unwrap();
        std::fs::rename(&path, folder.path().join("sealed")).unwrap();
        assert!(log.append(b"second").is_err());
    }
}
