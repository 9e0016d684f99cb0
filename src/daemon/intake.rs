//! Takes payloads from the spool, each exactly once.
//!
//! A file goes only after the transaction with its last payload is committed. Every transaction
//! also notes what it has taken, so that a daemon that dies before the files are gone does not take
//! those payloads again.

use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};

use super::pipeline::{Origin, Pipeline};
use crate::agents::{self, Arrival, Decoded};
use crate::enrich::classify::Classifier;
use crate::model::event::Event;
use crate::model::record::time::{self, Nanos};
use crate::spool::{Entry, Header, Listing, Progress, Spool, Trash};
use crate::store::{WorkingSpace, Writer};
use crate::system::home::Home;
use crate::system::platform;
use crate::system::workers::STACK_SIZE;

/// A smaller payload cannot exhaust the stack or memory, which no handler could catch.
const RISKY_SIZE: usize = 32 << 10;
const MAX_CRASHES: usize = 3;
/// More files than this are a backlog.
const BACKLOG: usize = 8;

pub struct SpoolIntake {
    spool: Spool,
    trash: Trash,
    /// Names the risky payload being decoded, once for each attempt.
    crash_marker: PathBuf,
    listing: Listing,
    pub listed_at: Nanos,
    /// What is stored, or is about to be, and not yet deleted.
    progress: Progress,
    has_ample_space: bool,
}

impl SpoolIntake {
    pub fn new(home: &Home) -> Self {
        let spool = Spool::of(home);
        spool.prepare_for_refusals();
        SpoolIntake {
            trash: Trash::beside(&spool),
            spool,
            crash_marker: home.state("decoding"),
            listing: Listing::default(),
            listed_at: time::now(),
            progress: Progress::default(),
            has_ample_space: false,
        }
    }

    pub fn recover(&mut self, writer: &Writer) -> Result<()> {
        self.progress = Progress::from_text(&writer.spool_progress()?);
        self.release()
    }

    pub fn is_drained(&self) -> bool {
        self.listing.files_left() == 0
    }

    /// Whether all that hooks had handed over by the time of the listing has been taken.
    pub fn has_caught_up(&self) -> bool {
        self.is_drained() && !self.listing.lacks_open_log
    }

    /// How many files of this listing the daemon was not allowed to read.
    pub fn forbidden(&self) -> usize {
        self.listing.forbidden
    }

    pub fn forget_listing(&mut self) {
        // The failure may be a full disk, which the files of a stored backlog are helping to fill.
        self.trash.empty();
        self.listing = Listing::default();
        self.progress = Progress::default();
    }

    /// Leaves what has not been taken to a later listing.
    pub fn set_listing_aside(&mut self) {
        self.listing = Listing::default();
    }

    pub fn empty_trash_now(&self) {
        self.trash.empty_and_wait();
    }

    pub fn list(&mut self) -> Result<()> {
        self.listed_at = time::now();
        self.listing = Listing::of(&self.spool, &self.progress).context("cannot list the spool")?;
        Ok(())
    }

    pub fn take_some(&mut self, pipeline: &mut Pipeline, space: WorkingSpace) -> Result<()> {
        if self.is_drained() {
            return Ok(());
        }
        self.has_ample_space = space.is_ample();
        let classifier = pipeline.classifier.clone();
        if self.listing.files_left() > BACKLOG {
            // Reading and decoding need no store, so another core can do them meanwhile.
            thread::scope(|scope| {
                let (sender, payloads) = mpsc::channel();
                let send = move |decoded, origin| Ok(sender.send((decoded, origin))?);
                let read = || self.read_some(&classifier, space, send);
                let reader =
                    thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, read)?;
                for (decoded, origin) in payloads {
                    pipeline.take(decoded, origin)?;
                }
                reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })?;
        } else {
            self.read_some(&classifier, space, |decoded, origin| pipeline.take(decoded, origin))?;
        }
        pipeline.writer.set_spool_progress(&self.progress.to_text())
    }

    /// Hands over one commit's worth of payloads, oldest first.
    fn read_some(
        &mut self,
        classifier: &Classifier,
        space: WorkingSpace,
        mut take: impl FnMut(Decoded, Origin) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = 0;
        for _ in 0..space.payloads_per_commit() {
            let next = self.listing.take(&self.spool, &mut self.progress);
            let Some(entry) = next.context("cannot read the spool")? else { break };
            let container = entry.header.as_ref().and_then(|header| header.container);
            take(self.decode(&entry, classifier), Origin::Spool(container))?;
            bytes += entry.payload.len();
            if bytes >= space.bytes_per_commit() {
                break;
            }
        }
        Ok(())
    }

    fn decode(&self, entry: &Entry, classifier: &Classifier) -> Decoded {
        let Entry { id, payload, tail, .. } = entry;
        let unparsed = |header, cause| {
            let arrival = Arrival { id: *id, header, remote: false };
            Decoded::of(Event::Other(agents::unparsed(classifier, &arrival, cause)))
        };
        let unknown = Header { agent: "unknown".to_owned(), ..Header::default() };
        let Some(header) = &entry.header else {
            return unparsed(&unknown, "its spool file is torn or unreadable");
        };
        let arrival = Arrival { id: *id, header, remote: false };
        if payload.len() < RISKY_SIZE {
            return agents::decode(classifier, payload, None, &arrival);
        }
        let attempts = std::fs::read_to_string(&self.crash_marker).unwrap_or_default();
        if attempts.matches(&id.to_string()).count() >= MAX_CRASHES {
            return unparsed(header, "decoding it ended the daemon three times");
        }
        let marker = platform::append_to_private_file(&self.crash_marker);
        let _ = marker.and_then(|mut marker| marker.write_all(format!("{id}\n").as_bytes()));
        let decoded = agents::decode(classifier, payload, tail.as_deref(), &arrival);
        let _ = if attempts.is_empty() {
            std::fs::remove_file(&self.crash_marker)
        } else {
            std::fs::write(&self.crash_marker, attempts)
        };
        decoded
    }

    /// Deletes the files that the transaction which was just committed has finished.
    pub fn release(&mut self) -> Result<()> {
        let finished = std::mem::take(&mut self.progress.finished);
        // On a disk that is nearly full, the next transaction needs the room of these files.
        let can_wait = finished.len() > BACKLOG && self.has_ample_space;
        for file in finished {
            let removed =
                if can_wait { self.trash.take(&self.spool, file) } else { self.spool.remove(file) };
            if removed.is_err() {
                self.progress.finished.insert(file);
            }
        }
        if self.is_drained() {
            self.trash.empty();
            self.spool.shrink();
            self.spool.recount().context("cannot update the spool's tally")?;
        }
        Ok(())
    }
}
