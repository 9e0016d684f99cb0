//! Takes payloads from the spool, each exactly once.
//!
//! A file goes only after its transaction is committed. That transaction also notes the files' names, so that a
//! daemon that dies between the two deletes them on its restart instead of taking them again.

use std::collections::{BTreeSet, VecDeque};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};

use super::pipeline::{Origin, Pipeline};
use super::shared::STACK_SIZE;
use crate::agents::{self, Arrival, Decoded};
use crate::classify::Classifier;
use crate::event::Event;
use crate::home::Home;
use crate::platform;
use crate::platform::Container;
use crate::record::EventId;
use crate::record::time::{self, Nanos};
use crate::spool::{Bin, Entry, Header, Spool};
use crate::store::{WorkingSpace, Writer};

const FILES_PER_COMMIT: usize = 1000;

/// A smaller payload cannot exhaust the stack or memory, which no handler could catch.
const RISKY_SIZE: usize = 32 << 10;
const MAX_CRASHES: usize = 3;
/// More files than this are a backlog.
const BACKLOG: usize = 200;
const TAKEN: &str = "taken from the spool";

pub struct SpoolIntake {
    spool: Spool,
    bin: Bin,
    /// Names the risky payload being decoded, once for each attempt.
    crash_marker: PathBuf,
    waiting: VecDeque<EventId>,
    pub listed_at: Nanos,
    /// How many files of this listing the daemon was not allowed to read.
    pub forbidden: usize,
    /// Files that are stored, or are about to be, and not yet deleted.
    taken: BTreeSet<EventId>,
}

impl SpoolIntake {
    pub fn new(home: &Home) -> Self {
        let spool = Spool::of(home);
        spool.prepare_for_refusals();
        SpoolIntake {
            bin: Bin::beside(&spool),
            spool,
            crash_marker: home.state("decoding"),
            waiting: VecDeque::new(),
            listed_at: 0,
            forbidden: 0,
            taken: BTreeSet::new(),
        }
    }

    pub fn recover(&mut self, writer: &Writer) -> Result<()> {
        self.taken = writer
            .note(TAKEN)?
            .unwrap_or_default()
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(EventId)
            .collect();
        self.release()
    }

    pub fn is_drained(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn forget_listing(&mut self) {
        // The failure may be a full disk, which the files of a stored backlog are helping to fill.
        self.bin.empty();
        self.waiting.clear();
        self.taken.clear();
    }

    pub fn list(&mut self) -> Result<()> {
        self.listed_at = time::now();
        self.forbidden = 0;
        let mut ids = self.spool.list().context("cannot list the spool")?;
        ids.retain(|id| !self.taken.contains(id));
        self.waiting = ids.into();
        Ok(())
    }

    pub fn take_some(&mut self, pipeline: &mut Pipeline, space: WorkingSpace) -> Result<()> {
        let (classifier, taken_before) = (pipeline.classifier.clone(), self.taken.len());
        if self.waiting.len() > BACKLOG {
            // Reading and decoding need no store, so another core can do them meanwhile.
            thread::scope(|scope| {
                let (sender, decoded) = mpsc::channel();
                let read = || {
                    self.read_some(&classifier, space, move |observation| {
                        Ok(sender.send(observation)?)
                    })
                };
                let reader =
                    thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, read)?;
                decoded.into_iter().try_for_each(|observation| {
                    pipeline.take(observation.0, Origin::Spool(observation.1))
                })?;
                reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })?;
        } else {
            self.read_some(&classifier, space, |observation| {
                pipeline.take(observation.0, Origin::Spool(observation.1))
            })?;
        }
        if self.taken.len() > taken_before {
            pipeline
                .writer
                .set_note(TAKEN, &self.taken.iter().flat_map(|id| id.0).collect::<Vec<u8>>())?;
        }
        Ok(())
    }

    /// Hands over one commit's worth of payloads, oldest first.
    fn read_some(
        &mut self,
        classifier: &Classifier,
        space: WorkingSpace,
        mut take: impl FnMut((Decoded, Option<Container>)) -> Result<()>,
    ) -> Result<()> {
        let (mut files, mut bytes) = (0, 0);
        while files < FILES_PER_COMMIT.min(space.payloads_per_commit())
            && bytes < space.bytes_per_commit()
            && let Some(id) = self.waiting.pop_front()
        {
            let entry = match self.spool.read(id) {
                Ok(entry) => entry,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                // It stays in the spool, and is stored once its owner or its mode has been changed.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    self.forbidden += 1;
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::InvalidInput => {
                    Entry { header: None, payload: Vec::new(), tail: None }
                }
                Err(error) => return Err(error).context("cannot read the spool"),
            };
            (files, bytes) = (files + 1, bytes + entry.payload.len());
            let container = entry.header.as_ref().and_then(|header| header.container);
            take((self.decode(id, entry, classifier), container))?;
            self.taken.insert(id);
        }
        Ok(())
    }

    fn decode(&self, id: EventId, entry: Entry, classifier: &Classifier) -> Decoded {
        let Some(header) = &entry.header else {
            let unknown = Header { agent: "unknown".to_owned(), ..Header::default() };
            return Decoded::of(Event::of(agents::unparsed(
                classifier,
                &Arrival { id, header: &unknown, remote: false },
                "its spool file is torn or unreadable",
            )));
        };
        let arrival = Arrival { id, header, remote: false };
        if entry.payload.len() < RISKY_SIZE {
            return agents::decode(classifier, &entry.payload, None, &arrival);
        }
        let attempts = std::fs::read_to_string(&self.crash_marker).unwrap_or_default();
        let crashes = attempts.matches(&id.to_string()).count();
        if crashes >= MAX_CRASHES {
            return Decoded::of(Event::of(agents::unparsed(
                classifier,
                &arrival,
                "decoding it ended the daemon three times",
            )));
        }
        let marker = platform::append_to_private_file(&self.crash_marker);
        let _ = marker.and_then(|mut marker| writeln!(marker, "{id}"));
        let observation =
            agents::decode(classifier, &entry.payload, entry.tail.as_deref(), &arrival);
        let _ = std::fs::write(&self.crash_marker, attempts);
        observation
    }

    /// Deletes the files of the transaction that was just committed.
    pub fn release(&mut self) -> Result<()> {
        let is_backlog = self.taken.len() > BACKLOG;
        self.taken.retain(|id| {
            if is_backlog { self.bin.take(&self.spool, *id) } else { self.spool.remove(*id) }
                .is_err()
        });
        if self.is_drained() {
            self.bin.empty();
            self.spool.shrink();
            self.spool.recount().context("cannot update the spool's tally")?;
        }
        Ok(())
    }
}
