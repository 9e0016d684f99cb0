//! Defines an agent's history as a source of evidence with a position that can be saved and
//! resumed.
//!
//! Live capture and `import` read a history through the same reader, and so give the same
//! records for what both can see. Reading a part twice is safe, because whatever is derived from it
//! has the same id each time.

mod cursor;
pub mod database;
mod document;
mod json_lines;
mod lines;
pub mod places;
mod starts;
pub mod timing;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use crate::model::trouble::Trouble;
pub use cursor::{Cursor, Limits, SavedCursor};
pub use document::{Document, small_json_file};
pub use json_lines::{JsonLines, RowReader, has_json_lines};
pub use lines::{Lines, MAX_ROW, plain_bytes};

use crate::enrich::classify::Classifier;
use crate::model::event::{Evidence, Learned, Place, known};
use crate::model::record::time::Nanos;

/// One way in which an agent keeps, or has kept, its history.
pub trait Format: Sync {
    /// Whether a file in the agent's history folders has this format.
    fn holds_history(&self, path: &Path) -> bool;
    /// The heads of the threads in a file.
    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble>;
    /// Reads the whole of the thread that the context names.
    fn read(&self, reading: &mut Reading) -> Result<(), Trouble>;
    /// Of the formats that have one thread, only those with the lowest rank are read.
    fn rank(&self) -> Rank {
        Rank::Original
    }
    /// Whether a file has one thread, with each text that a reader gives on one of its lines.
    fn has_text_in_lines(&self) -> bool {
        false
    }
    /// The arguments with which the agent's program takes up a session that is in this file.
    fn resume_arguments(&self, _path: &Path, _session_id: &str) -> Option<Vec<String>> {
        None
    }
}

/// How good a source a format is, where its rows cannot be matched with another's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Original,
    Copy,
    PoorCopy,
}

/// A format that live capture can read while the agent writes it.
pub trait Followed: Sync {
    /// The histories of a session's subagents with their ids, for an agent whose hooks name only
    /// the main thread's.
    fn subagents_beside(&self, _main: &Path, _session_id: &str) -> Vec<(String, PathBuf)> {
        Vec::new()
    }
    fn start(&self) -> Box<dyn Position>;
    /// Takes what [`Position::save`] gave.
    fn resume(&self, saved: &Value) -> serde_json::Result<Box<dyn Position>>;
}

/// Reads a thread that no hook has reported, and gives each kind of trouble that it had.
pub fn read_whole(
    format: &dyn Format,
    classifier: &Classifier,
    context: &mut Context,
    take: &mut dyn FnMut(Vec<Evidence>, &Context),
) -> Vec<Trouble> {
    let mut reading = Reading { classifier, context, until: None, take, troubles: Vec::new() };
    let outcome = catch_unwind(AssertUnwindSafe(|| format.read(&mut reading)));
    if let Err(trouble) = outcome.unwrap_or(Err(Trouble::NotReadable)) {
        reading.note(trouble);
    }
    reading.troubles
}

/// How far a history has been read, with what its earlier parts said that later ones rely on.
pub trait Position: Send {
    fn read_on(&mut self, reading: &mut Reading) -> io::Result<()>;
    fn save(&self) -> serde_json::Result<Value>;
    /// Whether anything has been read.
    fn has_moved(&self) -> bool;
}

/// One go at reading a history.
pub struct Reading<'a> {
    pub classifier: &'a Classifier,
    pub context: &'a mut Context,
    /// What was written after this time is left for later.
    pub until: Option<Nanos>,
    take: &'a mut dyn FnMut(Vec<Evidence>, &Context),
    troubles: Vec<Trouble>,
}

impl Reading<'_> {
    /// Passes on what one row says, with its names and ids redacted.
    pub fn hand_over(&mut self, mut evidence: Vec<Evidence>) {
        if evidence
            .iter()
            .any(|it| matches!(it, Evidence::Request(it) if it.request.lacks_a_count()))
        {
            evidence.push(Evidence::NotUnderstood("usage with an absurd count".to_owned()));
        }
        evidence.iter_mut().for_each(|it| self.classifier.privacy.clean_evidence(it));
        (self.take)(evidence, self.context);
    }

    /// Gives a row that could be read, and notes one that could not.
    pub fn unless_lost<Row>(&mut self, row: Result<Row, Trouble>) -> Option<Row> {
        row.map_err(|trouble| self.note(trouble)).ok()
    }

    pub fn note(&mut self, trouble: Trouble) {
        if !self.troubles.contains(&trouble) {
            self.troubles.push(trouble);
        }
    }
}

/// Where a reader is, in terms that all agents share.
#[derive(Debug, Default)]
pub struct Context {
    /// The [`Part`] to read, in a file that holds many threads.
    pub part: Option<String>,
    /// The working directory in the thread's [`Head`].
    pub first_folder: Option<String>,
    /// Empty while it is not known.
    pub path: PathBuf,
    /// The session, turn, subagent and model of the rows being read. Its time is the latest row's.
    pub place: Place,
    /// How much of the file comes before the row being read.
    pub offset: u64,
    /// Whether to give events too, as for an import, which has no hooks.
    pub replaying: bool,
    /// While replaying, what the latest row has in common with its copies in other files.
    pub row_identity: Option<i64>,
    /// While replaying, the working directories that the rows have named, in that order.
    pub folders: Vec<String>,
    /// The file ends in a row that is not whole.
    pub is_cut_short: bool,
}

impl Context {
    /// The start of the thread that an import has found this head of.
    pub fn for_import(path: &Path, agent_tool: &str, head: &Head) -> Context {
        let part = head.part.as_ref().map(|part| part.key.clone());
        let place = Place {
            agent_tool: Some(agent_tool.into()),
            session: known(head.session_id.as_deref().filter(|_| part.is_some())),
            subagent: known(head.agent_id.as_deref()),
            ..Place::default()
        };
        let first_folder = head.folder.clone();
        Context {
            part,
            first_folder,
            path: path.to_owned(),
            place,
            replaying: true,
            ..Context::default()
        }
    }

    /// Gives the rows that follow the project of a working directory.
    pub fn enter_folder(&mut self, classifier: &Classifier, folder: &str, root: Option<&str>) {
        self.place.project.update(Some(&classifier.projects.of(folder, root)));
        self.note_folder(folder);
    }

    /// Enters the folder that the thread's head names, if it names one.
    pub fn enter_first_folder(&mut self, classifier: &Classifier) {
        if let Some(folder) = self.first_folder.take() {
            self.enter_folder(classifier, &folder, None);
        }
    }

    pub fn note_folder(&mut self, folder: &str) {
        // The latest is nearly always the one that is named again.
        if self.replaying && !self.folders.iter().rev().any(|known| known == folder) {
            self.folders.push(folder.to_owned());
        }
    }
}

/// What a transcript's first rows say about the whole file.
#[derive(Clone, Debug, Default)]
pub struct Head {
    /// The first session that it names. A store can have all the file's rows under this one.
    pub session_id: Option<String>,
    pub agent_id: Option<String>,
    /// The thread that started this one, where a subagent's file does not name its session.
    pub parent_thread: Option<String>,
    /// Ids that it shares with other files whose rows it may repeat.
    pub shared_ids: Vec<String>,
    /// It says that it starts with a copy of another session.
    pub is_fork: bool,
    /// A later file of its family may have all that it has, and more.
    pub is_snapshot: bool,
    pub agent_version: Option<String>,
    pub started: Nanos,
    pub folder: Option<String>,
    pub is_in_repository: bool,
    /// The URL of that repository's remote.
    pub remote: Option<String>,
    pub branch: Option<String>,
    /// Set where the thread is only a part of its file.
    pub part: Option<Part>,
}

impl Head {
    /// The head of a session in a file that holds many, which finds it by its id.
    pub fn of_part(id: String, started: Nanos, modified: Nanos) -> Head {
        let part = Some(Part { key: id.clone(), modified });
        Head { session_id: Some(id), started, part, ..Head::default() }
    }
}

/// One thread of a file that holds many.
#[derive(Clone, Debug)]
pub struct Part {
    /// What the format finds it by.
    pub key: String,
    pub modified: Nanos,
}
