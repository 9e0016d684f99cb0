//! Holds the lines that one session wrote into one file, with what became of each.

use std::num::NonZeroU32;

use gix::ObjectId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::enrich::lines::Hasher;
use crate::model::edit::Line;
use crate::model::record::time::{Nanos, SECOND};

/// The hash by which the store's narrow rows name the user's turn.
pub type TurnKey = Option<NonZeroU32>;

/// Git keeps no finer time.
pub type Seconds = i64;

pub fn seconds(time: Nanos) -> Seconds {
    time.div_euclid(SECOND)
}

/// Why a fate is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    NoRepository,
    UnreadableRepository,
    OtherClone,
    ShallowClone,
    NoDefaultBranch,
    NotFetched,
    LargeCheckout,
    HiddenLines,
    EditsNotKnown,
    ShellEdits,
    Reworked,
    FewLines,
    MostlyChanged,
}

impl Doubt {
    pub fn cause(self) -> &'static str {
        match self {
            Doubt::NoRepository => "its repository is not on this machine",
            Doubt::UnreadableRepository => "its repository cannot be read in full",
            Doubt::OtherClone => "this clone lacks the commits of its time",
            Doubt::ShallowClone => "the clone is shallow",
            Doubt::NoDefaultBranch => "its repository has no known default branch",
            Doubt::NotFetched => "the default branch has not been fetched since",
            Doubt::LargeCheckout => "the checkout has too many files to look through",
            Doubt::HiddenLines => "its files have its lines, but no commit shows them",
            Doubt::EditsNotKnown => "the lines of its edits are not known",
            Doubt::ShellEdits => "it edited through the shell, and no commit of its own shows what",
            Doubt::Reworked => "another session changed its lines before they were committed",
            Doubt::FewLines => "it has too few lines to tell",
            Doubt::MostlyChanged => "some of its lines were kept, and most changed or dropped",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Landed,
    Reverted,
    Committed,
    Uncommitted,
    Gone,
    Unseen(Doubt),
    /// It was there before, or its session took it back.
    NotOwn,
    /// Another session changed it before it was committed.
    Reworked,
    /// Its file is none that a repository would keep.
    NoCode,
}

/// Keyed hashes of a file's name and of its two parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name {
    pub whole: u32,
    pub stem: u32,
    pub extension: u32,
}

impl Name {
    pub fn of(hasher: Hasher, path: &[u8]) -> Name {
        let whole = path.rsplit(|byte| matches!(byte, b'/' | b'\\')).next().unwrap_or_default();
        let (stem, extension) = whole.split_at(memchr::memrchr(b'.', whole).unwrap_or(whole.len()));
        let [whole, stem, extension] = [whole, stem, extension].map(|it| hasher.of(it) as u32);
        Name { whole, stem, extension }
    }

    /// A file that is renamed keeps its stem or its extension.
    pub fn parts(self) -> [u32; 3] {
        [self.whole, self.stem, self.extension]
    }
}

/// The first of these that has a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    DefaultBranch,
    RemoteBranch,
    LocalBranch,
    Stash,
    /// Only the log of what was checked out has it, and it is newer than the last fetch.
    Log,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reached {
    pub id: ObjectId,
    pub time: Seconds,
    pub reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// An edit that passed put it in.
    Added,
    /// It is of a file that was written whole, which may have had it before.
    Rewritten,
    /// Its edit may have failed.
    Attempted,
}

pub struct Written {
    pub line: Line,
    pub turn: TurnKey,
    pub time: Seconds,
    pub origin: Origin,
    /// The session took it out again, so it counts only if it had landed.
    pub is_replaced: bool,
    pub state: State,
    /// The commits that brought it.
    pub commits: Vec<Reached>,
}

impl Written {
    pub fn new(line: Line, turn: TurnKey, time: Seconds, origin: Origin) -> Written {
        let (state, commits) = (State::Gone, Vec::new());
        Written { line, turn, time, origin, is_replaced: false, state, commits }
    }

    /// It counts, and has not been found so far.
    pub fn is_missing(&self) -> bool {
        self.state == State::Gone && !self.is_replaced
    }
}

pub struct File {
    pub session: i64,
    /// As the agent gave it. It is empty for a file that only a commit tells of.
    pub path: String,
    pub name: Name,
    /// The time of the session's last call.
    pub session_end: Seconds,
    pub lines: Vec<Written>,
}

impl File {
    pub fn set_all(&mut self, state: State) {
        self.lines.iter_mut().for_each(|written| written.state = state);
    }

    pub fn set_missing(&mut self, state: State) {
        self.lines.iter_mut().filter(|it| it.is_missing()).for_each(|it| it.state = state);
    }

    /// Its session has changed it through the shell, and committed it at a time with these new lines.
    pub fn note_replaced_by(&mut self, committed: &[Line], time: Seconds) {
        for written in self.lines.iter_mut().filter(|it| it.time <= time) {
            written.is_replaced |= committed.binary_search(&written.line).is_err();
        }
    }

    pub fn has_missing(&self) -> bool {
        self.lines.iter().any(Written::is_missing)
    }
}
