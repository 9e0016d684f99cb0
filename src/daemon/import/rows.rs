//! Reads transcripts on several threads, and hands their rows over in order.
//!
//! What a row says depends only on its own file, so files can be read side by side. Whether it is a
//! copy depends on all that came before, which is for the one thread that takes the rows to judge.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, Scope};

use anyhow::{Context as _, Result};

use super::files::{Transcript, root_session};
use super::thread::Thread;
use crate::agents::kit::history::{self, Context, Trouble};
use crate::enrich::classify::Classifier;
use crate::model::event::{Evidence, Learned, Place};
use crate::model::record::time::Nanos;

/// More readers would only wait for the thread that takes the rows.
const MAX_READERS: usize = 4;
const ROWS_IN_PART: usize = 128;
/// How far a reader may get ahead, which bounds the memory that it takes.
const PARTS_AHEAD: usize = 48;
/// The shell parser recurses.
const STACK_SIZE: usize = 16 << 20;

pub struct Row {
    pub thread: Thread,
    pub time: Nanos,
    /// What it has in common with its copies in other files.
    pub identity: Option<i64>,
    /// How much of the file comes before it.
    pub offset: u64,
    pub evidence: Vec<Evidence>,
}

pub struct FileEnd {
    pub troubles: Vec<Trouble>,
    pub is_cut_short: bool,
    /// The working directories that the rows have named, in that order.
    pub folders: Vec<String>,
}

enum Part {
    Rows(Vec<Row>),
    End(FileEnd),
}

pub struct Rows {
    /// The files are dealt out to the readers in turn.
    readers: Vec<Receiver<Part>>,
    files_taken: usize,
}

impl Rows {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        classifier: &'scope Classifier,
        families: &'scope [Vec<Transcript>],
    ) -> Result<Rows> {
        let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_READERS);
        let mut readers = Vec::new();
        for first in 0..count {
            let (sender, parts) = sync_channel(PARTS_AHEAD);
            let files =
                families.iter().flat_map(|family| family.iter().map(move |it| (it, family)));
            let read_own_files = move || {
                for (transcript, family) in files.skip(first).step_by(count) {
                    let end = read_file(classifier, transcript, family, &sender);
                    if sender.send(Part::End(end)).is_err() {
                        return;
                    }
                }
            };
            thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, read_own_files)?;
            readers.push(parts);
        }
        Ok(Rows { readers, files_taken: 0 })
    }

    /// Gives each row of the next file to `take`.
    pub fn next_file(&mut self, mut take: impl FnMut(Row)) -> Result<FileEnd> {
        let reader = &self.readers[self.files_taken % self.readers.len()];
        self.files_taken += 1;
        loop {
            match reader.recv().context("reading a transcript failed")? {
                Part::Rows(rows) => rows.into_iter().for_each(&mut take),
                Part::End(end) => return Ok(end),
            }
        }
    }
}

fn read_file(
    classifier: &Classifier,
    transcript: &Transcript,
    family: &[Transcript],
    sender: &SyncSender<Part>,
) -> FileEnd {
    let Transcript { format, path, agent, head, .. } = transcript;
    let mut context = Context::for_import(path, agent.tool, head);
    context.place.session.update(root_session(family, head).as_deref());
    let mut rows = Vec::new();
    // If nobody takes the rows any more, sending the file's end shows that.
    let troubles =
        history::read_whole(*format, classifier, &mut context, &mut |evidence, context| {
            let Context { place, row_identity, offset, .. } = context;
            let thread = thread_at(classifier, place);
            rows.push(Row {
                thread,
                time: place.time,
                identity: *row_identity,
                offset: *offset,
                evidence,
            });
            if rows.len() == ROWS_IN_PART {
                let _ = sender.send(Part::Rows(std::mem::take(&mut rows)));
            }
        });
    let _ = sender.send(Part::Rows(rows));
    let Context { is_cut_short, folders, .. } = context;
    FileEnd { troubles, is_cut_short, folders }
}

fn thread_at(classifier: &Classifier, place: &Place) -> Thread {
    let mut place = place.clone();
    classifier.privacy.clean_place(&mut place);
    Thread::of(&place.into())
}
