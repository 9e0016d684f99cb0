//! Follows an agent's transcript from where the last read ended.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::observation::Fact;
use super::{Agent, Decoder, claude_code, codex, json};
use crate::platform::{self, Container, FileIdentity};
use crate::record::time::Nanos;
use crate::record::{Field, Record};

pub const MAX_ROW: usize = 16 << 20;
/// How many rows are read in search of a transcript's head.
const MAX_HEAD_ROWS: usize = 1000;
const BUFFER: usize = 64 << 10;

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
}

impl Head {
    /// A file that cannot be read has an empty head. Its trouble shows when it is followed.
    pub fn read(agent: &Agent, path: &Path) -> Head {
        let mut head = Head::default();
        let Ok(mut rows) = platform::open_regular(path).and_then(|file| rows_of(file, path)) else {
            return head;
        };
        for _ in 0..MAX_HEAD_ROWS {
            let mut line = Vec::new();
            let length = (&mut rows).take(MAX_ROW as u64).read_until(b'\n', &mut line);
            let row = json::parse(&line, false);
            if !length.is_ok_and(|length| length > 0)
                || row.is_ok_and(|row| (agent.read_head)(&row.value, path, &mut head))
            {
                break;
            }
        }
        head
    }
}

/// Codex compresses rollouts that have not been used for some time.
fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

fn rows_of(file: impl Read + 'static, path: &Path) -> io::Result<Box<dyn BufRead>> {
    Ok(if is_compressed(path) {
        Box::new(BufReader::with_capacity(BUFFER, zstd::Decoder::new(file)?))
    } else {
        Box::new(BufReader::with_capacity(BUFFER, file))
    })
}

/// A place in a transcript, with what earlier rows said that later ones rely on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// Empty while it is not known.
    pub path: PathBuf,
    /// The path, encrypted, in a state that is saved at the `metadata` level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed_path: Option<String>,
    pub offset: u64,
    file_id: Option<FileIdentity>,
    /// The mount namespace of the hook that named the file.
    pub mounts: Option<Container>,
    /// The session, turn, subagent and model of the rows being read. Its time is the latest row's.
    pub place: Record,
    /// When the model request now in flight was sent.
    pub(super) request_started: Option<Nanos>,
    pub(super) retries: i64,
    pub(super) request_id: String,
    /// Only version 0.1.1 wrote this. It is -1 if the file has a row for each request's usage.
    #[serde(skip_serializing)]
    pub(super) total_tokens: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) claude_code: claude_code::Memory,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) codex: codex::Memory,
    /// The memories cover the file from its first row. They do not in a cursor of version 0.1.1.
    pub(super) has_read_all: bool,
    /// Whether to rebuild what hooks would have sent.
    #[serde(skip)]
    pub(super) replaying: bool,
    /// While replaying, what the latest row has in common with its copies in other files.
    #[serde(skip)]
    pub row_identity: Option<i64>,
    /// While replaying, the working directories that the rows have named.
    #[serde(skip)]
    pub folders: HashSet<String>,
    /// The file ends in a row that is not whole.
    #[serde(skip)]
    pub is_cut_short: bool,
    reported: Vec<Trouble>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub enum Row {
    Read(Vec<Fact>),
    /// It was written after the time asked for, and nothing was taken from it.
    Later,
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Trouble {
    Missing,
    /// It is not there for the daemon, but may be for the hook, which ran in another container.
    InAnotherContainer,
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
    pub fn name(self) -> &'static str {
        match self {
            Trouble::Missing => "missing",
            Trouble::InAnotherContainer | Trouble::Forbidden => "out_of_reach",
            Trouble::NotReadable => "not_readable",
            Trouble::Rewritten => "rewritten",
            Trouble::OversizeRow => "oversize_row",
            Trouble::UnreadableRow => "unreadable_row",
        }
    }
}

impl Cursor {
    /// A cursor for the thread that `place` belongs to.
    pub fn live(path: PathBuf, place: &Record) -> Self {
        let mut cursor = Cursor { path, ..Cursor::default() };
        cursor.place.fill_from(place, &[Field::AgentTool, Field::SessionId, Field::AgentId]);
        cursor
    }

    /// A cursor for a file that no hook has reported.
    pub fn for_import(path: PathBuf, agent: &Agent) -> Self {
        let mut cursor = Cursor { path, replaying: true, ..Cursor::default() };
        cursor.place.set(Field::AgentTool, agent.tool);
        cursor
    }

    pub fn knows_its_file(&self) -> bool {
        !self.path.as_os_str().is_empty()
    }

    /// Reads the whole rows written up to `until`. Gives each kind of trouble the first time that this file has it.
    pub fn follow(
        &mut self,
        agent: &Agent,
        decoder: &Decoder,
        until: Nanos,
        must_exist: bool,
        take: &mut dyn FnMut(Vec<Fact>, &Cursor),
    ) -> Vec<Trouble> {
        let mut troubles = Vec::new();
        if !self.knows_its_file() {
            return troubles;
        }
        if self.offset == 0
            && !self.path.exists()
            && let Some(found) = (agent.find_transcript)(&self.path)
        {
            self.path = found;
        }
        match self.read(agent, decoder, until, take, &mut troubles) {
            // A transcript is created some time after its session starts.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                if must_exist {
                    troubles.push(self.why_missing());
                }
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                troubles.push(Trouble::Forbidden)
            }
            Err(_) => troubles.push(Trouble::NotReadable),
            Ok(()) => {}
        }
        troubles.retain(|trouble| {
            let first = !self.reported.contains(trouble);
            self.reported.extend(first.then_some(*trouble));
            first
        });
        troubles
    }

    fn why_missing(&self) -> Trouble {
        match self.mounts {
            Some(mounts) if Some(mounts) != Container::current() => Trouble::InAnotherContainer,
            _ => Trouble::Missing,
        }
    }

    fn read(
        &mut self,
        agent: &Agent,
        decoder: &Decoder,
        until: Nanos,
        take: &mut dyn FnMut(Vec<Fact>, &Cursor),
        troubles: &mut Vec<Trouble>,
    ) -> io::Result<()> {
        let mut file = platform::open_regular(&self.path)?;
        let metadata = file.metadata()?;
        if self.offset > 0
            && !is_compressed(&self.path)
            && (metadata.len() < self.offset || Some(FileIdentity::of(&metadata)) != self.file_id)
        {
            // Reading again is safe: whatever is derived from a row has the same id each time.
            troubles.push(Trouble::Rewritten);
            self.offset = 0;
        }
        if self.offset == 0 {
            self.claude_code = Default::default();
            self.codex = Default::default();
            self.has_read_all = true;
        }
        self.file_id = Some(FileIdentity::of(&metadata));
        // An offset in a compressed file counts plain bytes, so such a file is read only once.
        if metadata.len() == self.offset || self.offset > 0 && is_compressed(&self.path) {
            return Ok(());
        }
        file.seek(SeekFrom::Start(self.offset))?;
        let mut rows = rows_of(file.take(metadata.len() - self.offset), &self.path)?;
        let mut line = Vec::new();
        loop {
            line.clear();
            let mut length = (&mut rows).take(MAX_ROW as u64).read_until(b'\n', &mut line)?;
            self.row_identity = None;
            let row = if line.ends_with(b"\n") || length < MAX_ROW && is_whole_object(&line) {
                let attempt =
                    std::panic::AssertUnwindSafe(|| (agent.read_row)(decoder, &line, self, until));
                std::panic::catch_unwind(attempt).unwrap_or(Row::Unreadable)
            } else if length == MAX_ROW {
                length += rows.skip_until(b'\n')?;
                troubles.push(Trouble::OversizeRow);
                Row::Read(Vec::new())
            } else {
                // The agent may still be writing this row.
                self.is_cut_short = !line.trim_ascii().is_empty();
                return Ok(());
            };
            match row {
                Row::Later => return Ok(()),
                Row::Unreadable
                    if line.trim_ascii().is_empty()
                        || troubles.contains(&Trouble::UnreadableRow) => {}
                Row::Unreadable => troubles.push(Trouble::UnreadableRow),
                Row::Read(mut facts) => {
                    decoder.clean_facts(&mut facts);
                    take(facts, self);
                }
            }
            self.offset += length as u64;
        }
    }
}

/// A file's last row need not end in a newline.
fn is_whole_object(line: &[u8]) -> bool {
    line.trim_ascii_end().ends_with(b"}")
        && json::parse::<serde::de::IgnoredAny>(line, false).is_ok()
}
