//! Gives the payloads of the spool's files in order of time, and keeps track of which were taken.
//!
//! A log's payloads are always given in the order of their ids. So the last id that was taken from
//! a log says exactly which of its payloads were.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind};

use super::{Entry, Spool, SpoolFile};
use crate::model::record::EventId;

/// What has been taken from files that may still be in the spool.
#[derive(Clone, Default, PartialEq)]
pub struct Progress {
    pub finished: BTreeSet<SpoolFile>,
    /// The last payload taken from each log that has more, by the log's id.
    pub unfinished: BTreeMap<EventId, EventId>,
}

#[derive(Default)]
pub struct Listing {
    unread: VecDeque<SpoolFile>,
    /// The files that have been read, each with its payloads that have not been given, the last
    /// first.
    open: Vec<(SpoolFile, Vec<Entry>)>,
    /// How many files the daemon was not allowed to read.
    pub forbidden: usize,
    /// The open log could not be sealed, so its payloads are not in this listing.
    pub lacks_open_log: bool,
}

impl Listing {
    /// Seals the open log, and lists what is ready.
    pub fn of(spool: &Spool, progress: &Progress) -> io::Result<Listing> {
        let before_sealing = spool.list()?;
        let sealed = spool.seal();
        let mut files = spool.list()?;
        // A payload with a file of its own must not overtake one that went into the next open log.
        files.retain(|file| file.is_log || before_sealing.binary_search(file).is_ok());
        files.retain(|file| !progress.finished.contains(file));
        // Sealing needs room for a name. Storing the other files may be what makes that room.
        let lacks_open_log = sealed.is_err();
        if files.is_empty() {
            sealed?;
        }
        Ok(Listing { unread: files.into(), lacks_open_log, ..Listing::default() })
    }

    pub fn files_left(&self) -> usize {
        self.unread.len() + self.open.len()
    }

    /// Gives the oldest payload, and notes it as taken.
    pub fn take(&mut self, spool: &Spool, progress: &mut Progress) -> io::Result<Option<Entry>> {
        loop {
            let next_ids = self
                .open
                .iter()
                .enumerate()
                .filter_map(|(place, (_, entries))| Some((entries.last()?.id, place)));
            let oldest = next_ids.min();
            let may_have_older =
                |file: &mut SpoolFile| oldest.is_none_or(|(id, _)| file.id.head() <= id.head());
            match (self.unread.pop_front_if(may_have_older), oldest) {
                (Some(file), _) => self.open_file(spool, file, progress)?,
                (None, Some((_, place))) => return Ok(self.take_from(place, progress)),
                (None, None) => return Ok(None),
            }
        }
    }

    fn open_file(
        &mut self,
        spool: &Spool,
        file: SpoolFile,
        progress: &mut Progress,
    ) -> io::Result<()> {
        let mut entries = match spool.read(file) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            // It stays in the spool, and is stored once its owner or its mode has been changed.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.forbidden += 1;
                return Ok(());
            }
            Err(error) if error.kind() == ErrorKind::InvalidInput => vec![Entry::torn(file.id)],
            Err(error) => return Err(error),
        };
        entries.retain(|entry| !progress.has_taken(file, entry));
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.id));
        if entries.is_empty() {
            progress.finish(file);
        } else {
            self.open.push((file, entries));
        }
        Ok(())
    }

    fn take_from(&mut self, place: usize, progress: &mut Progress) -> Option<Entry> {
        let (file, entries) = &mut self.open[place];
        let entry = entries.pop()?;
        if entries.is_empty() {
            progress.finish(*file);
            self.open.swap_remove(place);
        } else {
            progress.unfinished.insert(file.id, entry.id);
        }
        Some(entry)
    }
}

impl Progress {
    pub(super) fn has_taken(&self, unfinished: SpoolFile, entry: &Entry) -> bool {
        self.unfinished.get(&unfinished.id).is_some_and(|last_taken| entry.id <= *last_taken)
    }

    fn finish(&mut self, file: SpoolFile) {
        self.unfinished.remove(&file.id);
        self.finished.insert(file);
    }

    /// One line for each file: its name, and for an unfinished log the last id that was taken.
    pub fn to_text(&self) -> String {
        let finished = self.finished.iter().map(|file| file.name() + "\n");
        let unfinished = self.unfinished.iter().map(|(log, last)| format!("{log} {last}\n"));
        finished.chain(unfinished).collect()
    }

    pub fn from_text(text: &str) -> Progress {
        let unfinished = |line: &str| {
            let (log, last) = line.split_once(' ')?;
            EventId::parse(log).zip(EventId::parse(last))
        };
        Progress {
            finished: text.lines().filter_map(SpoolFile::named).collect(),
            unfinished: text.lines().filter_map(unfinished).collect(),
        }
    }
}
