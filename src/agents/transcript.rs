//! Follows an agent's transcript from where the last read ended.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::observation::Fact;
use super::{Agent, Decoder};
use crate::platform;
use crate::record::time::Nanos;
use crate::record::{Field, Record};

pub const MAX_ROW: usize = 16 << 20;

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
    file_id: u64,
    /// The mount namespace of the hook that named the file.
    pub mounts: Option<u64>,
    /// The session, turn, subagent and model of the rows being read. Its time is the latest row's.
    pub place: Record,
    /// When the model request now in flight was sent.
    pub(super) request_started: Option<Nanos>,
    pub(super) retries: i64,
    pub(super) request_id: String,
    /// The running token total, in formats that report usage only so; -1 in those that report each request.
    pub(super) total_tokens: i64,
    /// Whether to rebuild what hooks would have sent.
    #[serde(skip)]
    pub(super) replaying: bool,
    reported: Vec<Trouble>,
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
        take: &mut dyn FnMut(Fact, &Cursor),
    ) -> Vec<Trouble> {
        let mut troubles = Vec::new();
        if !self.knows_its_file() {
            return troubles;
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
            Some(mounts) if Some(mounts) != platform::mount_namespace() => {
                Trouble::InAnotherContainer
            }
            _ => Trouble::Missing,
        }
    }

    fn read(
        &mut self,
        agent: &Agent,
        decoder: &Decoder,
        until: Nanos,
        take: &mut dyn FnMut(Fact, &Cursor),
        troubles: &mut Vec<Trouble>,
    ) -> io::Result<()> {
        let mut file = platform::open_regular(&self.path)?;
        let metadata = file.metadata()?;
        if self.offset > 0
            && (metadata.len() < self.offset || platform::file_id(&metadata) != self.file_id)
        {
            // Reading again is safe: whatever is derived from a row has the same id each time.
            troubles.push(Trouble::Rewritten);
            self.offset = 0;
        }
        self.file_id = platform::file_id(&metadata);
        if metadata.len() == self.offset {
            return Ok(());
        }
        file.seek(SeekFrom::Start(self.offset))?;
        let mut rows = BufReader::with_capacity(64 << 10, file.take(metadata.len() - self.offset));
        let mut line = Vec::new();
        loop {
            line.clear();
            let mut length = (&mut rows).take(MAX_ROW as u64).read_until(b'\n', &mut line)?;
            let row = if line.ends_with(b"\n") {
                let attempt =
                    std::panic::AssertUnwindSafe(|| (agent.read_row)(decoder, &line, self, until));
                std::panic::catch_unwind(attempt).unwrap_or(Row::Unreadable)
            } else if length == MAX_ROW {
                length += rows.skip_until(b'\n')?;
                troubles.push(Trouble::OversizeRow);
                Row::Read(Vec::new())
            } else {
                // The agent is still writing this row.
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
                    facts.into_iter().for_each(|fact| take(fact, self));
                }
            }
            self.offset += length as u64;
        }
    }
}
