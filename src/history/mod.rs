//! Defines an agent's history as a source of evidence with a position that can be saved and
//! resumed.
//!
//! Live capture and `import` read a history through the same [`Cursor`], and so give the same
//! records for what both can see. Reading a part twice is safe, because whatever is derived from it
//! has the same id each time.

mod cursor;
mod json_lines;
mod starts;
pub mod timing;

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use cursor::{Cursor, Limits, SavedCursor};
pub use json_lines::{JsonLines, RowReader};

use crate::classify::Classifier;
use crate::event::Evidence;
use crate::record::Record;
use crate::record::time::Nanos;

/// How one agent keeps its history.
pub trait Format: Sync {
    /// Whether a file in the agent's history folders is worth reading.
    fn holds_history(&self, path: &Path) -> bool;
    /// A file that cannot be read has an empty head. Its trouble shows when it is followed.
    fn head(&self, path: &Path) -> Head;
    /// The heads of all the threads in a file, for a format that keeps many in one.
    fn heads(&self, path: &Path) -> Vec<Head> {
        vec![self.head(path)]
    }
    /// The histories of a session's subagents with their ids, for an agent whose hooks name only
    /// the main thread's.
    fn subagents_beside(&self, _main: &Path, _session_id: &str) -> Vec<(String, PathBuf)> {
        Vec::new()
    }
    fn start(&self) -> Box<dyn Position>;
    /// Takes what [`Position::save`] gave.
    fn resume(&self, saved: &Value) -> serde_json::Result<Box<dyn Position>>;
    /// Takes a whole cursor from a session's state that has no version.
    fn resume_unversioned(&self, _cursor: &Value) -> serde_json::Result<Box<dyn Position>> {
        Ok(self.start())
    }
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
    pub troubles: Vec<Trouble>,
}

impl Reading<'_> {
    /// Passes on what one row says, with its names and ids redacted.
    pub fn hand_over(&mut self, mut evidence: Vec<Evidence>) {
        self.classifier.clean(&mut evidence);
        (self.take)(evidence, self.context);
    }
}

/// Where a reader is, in terms that all agents share.
#[derive(Debug, Default)]
pub struct Context {
    /// The [`Part`] to read, in a file that holds many threads.
    pub part: Option<String>,
    /// Empty while it is not known.
    pub path: PathBuf,
    /// The session, turn, subagent and model of the rows being read. Its time is the latest row's.
    pub place: Record,
    /// How much of the file comes before the row being read.
    pub offset: u64,
    /// Whether to rebuild what hooks would have sent, as an import does.
    pub replaying: bool,
    /// While replaying, what the latest row has in common with its copies in other files.
    pub row_identity: Option<i64>,
    /// While replaying, the working directories that the rows have named, in that order.
    pub folders: Vec<String>,
    /// The file ends in a row that is not whole.
    pub is_cut_short: bool,
}

impl Context {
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
    /// The first session that it names. Version 0.1.1 filed all its rows under this one.
    pub session_id: Option<String>,
    pub agent_id: Option<String>,
    /// The thread that started this one, where a subagent's file does not name its session.
    pub parent_thread: Option<String>,
    /// Ids that it shares with other files whose rows it may repeat.
    pub shared_ids: Vec<String>,
    /// It says that it starts with a copy of another session.
    pub is_fork: bool,
    pub agent_version: Option<String>,
    pub started: Nanos,
    pub folder: Option<String>,
    pub is_in_repository: bool,
    /// The URL of that repository's remote.
    pub remote: Option<String>,
    /// Set where the thread is only a part of its file.
    pub part: Option<Part>,
}

/// One thread of a file that holds many.
#[derive(Clone, Debug)]
pub struct Part {
    /// What the format finds it by.
    pub key: String,
    pub modified: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Trouble {
    Missing,
    /// It is not there for the daemon, but may be for the hook, which ran in another container.
    #[strum(serialize = "out_of_reach")]
    InAnotherContainer,
    #[strum(serialize = "out_of_reach")]
    Forbidden,
    NotReadable,
    Rewritten,
    OversizeRow,
    UnreadableRow,
}

impl Trouble {
    pub fn is_out_of_reach(self) -> bool {
        matches!(self, Trouble::InAnotherContainer | Trouble::Forbidden)
    }
}
