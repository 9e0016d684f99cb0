//! Reads the history of an agent that appends one JSON object a line to a file, which may be
//! compressed.
//!
//! The saved offset is always the end of a whole row, and each row before it has been read once.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Context, Format, Head, Position, Reading, Trouble};
use crate::classify::Classifier;
use crate::event::Evidence;
use crate::json;
use crate::platform::{self, FileIdentity};
use crate::record::time::Nanos;

const EXTENSIONS: [&str; 2] = [".jsonl", ".jsonl.zst"];
const MAX_ROW: usize = 16 << 20;
/// How many rows are read in search of a file's head.
const MAX_HEAD_ROWS: usize = 1000;
const BUFFER: usize = 64 << 10;
/// In a backlog, every event asks for a little more of its history. Rows are parsed this far ahead,
/// so that most events need not open the file.
const READ_AHEAD: usize = 48 << 10;

/// Reads one agent's rows. It is also the memory of what earlier rows said.
pub trait RowReader: Default + Serialize + DeserializeOwned + Send + 'static {
    type Row: Send;

    /// Gives a row and its time, or `None` for a line that is no row of this agent's.
    fn parse(line: &[u8]) -> Option<(Self::Row, Option<Nanos>)>;
    fn read(
        &mut self,
        classifier: &Classifier,
        row: &Self::Row,
        time: Option<Nanos>,
        context: &mut Context,
    ) -> Vec<Evidence>;
    /// Reads one of a file's first rows, and says whether that completes its head.
    fn read_head(row: &Value, path: &Path, head: &mut Head) -> bool;

    /// Looks for a file that is not at the path where it was expected.
    fn find_elsewhere(_expected: &Path) -> Option<PathBuf> {
        None
    }

    /// Takes its memory from a cursor in a session's state that has no version.
    fn from_unversioned(_cursor: &Value) -> serde_json::Result<Self> {
        Ok(Self::default())
    }
}

pub struct JsonLines<R>(PhantomData<fn() -> R>);

impl<R> JsonLines<R> {
    pub const FORMAT: Self = JsonLines(PhantomData);
}

impl<R: RowReader> Format for JsonLines<R> {
    fn holds_history(&self, path: &Path) -> bool {
        let name = path.as_os_str().as_encoded_bytes();
        EXTENSIONS.iter().any(|extension| name.ends_with(extension.as_bytes()))
    }

    fn head(&self, path: &Path) -> Head {
        let mut head = Head::default();
        let Ok(mut lines) = platform::open_regular(path).and_then(|file| lines_of(file, path))
        else {
            return head;
        };
        for _ in 0..MAX_HEAD_ROWS {
            let mut line = Vec::new();
            let Ok(1..) = (&mut lines).take(MAX_ROW as u64).read_until(b'\n', &mut line) else {
                break;
            };
            let Ok(row) = json::parse(&line, false) else { continue };
            if R::read_head(&row.value, path, &mut head) {
                break;
            }
        }
        head
    }

    fn start(&self) -> Box<dyn Position> {
        Box::new(Place::new(0, None, R::default()))
    }

    fn resume(&self, saved: &Value) -> serde_json::Result<Box<dyn Position>> {
        Ok(Box::new(Place::<R>::deserialize(saved)?))
    }

    fn resume_unversioned(&self, cursor: &Value) -> serde_json::Result<Box<dyn Position>> {
        let offset = u64::deserialize(&cursor["offset"])?;
        let file = Option::deserialize(&cursor["file_id"])?;
        Ok(Box::new(Place::new(offset, file, R::from_unversioned(cursor)?)))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Place<R: RowReader> {
    offset: u64,
    file: Option<FileIdentity>,
    memory: R,
    /// The lines that follow the offset, of which the first was written too late to be read yet.
    #[serde(skip)]
    ahead: VecDeque<Line<R::Row>>,
}

struct Line<Row> {
    length: usize,
    content: Content<Row>,
}

enum Content<Row> {
    Row(Row, Option<Nanos>),
    Blank,
    Unusable(Trouble),
}

impl<Row> Line<Row> {
    fn is_after(&self, until: Option<Nanos>) -> bool {
        matches!((&self.content, until), (Content::Row(_, Some(time)), Some(until)) if *time > until)
    }
}

impl<R: RowReader> Position for Place<R> {
    fn read_on(&mut self, reading: &mut Reading) -> io::Result<()> {
        while let Some(line) = self.ahead.pop_front_if(|line| !line.is_after(reading.until)) {
            self.take(&line, reading);
        }
        if !self.ahead.is_empty() {
            return Ok(());
        }
        let Some(mut lines) = self.open_rest(reading)? else { return Ok(()) };
        let mut bytes = Vec::new();
        let mut bytes_ahead = 0;
        while bytes_ahead < READ_AHEAD {
            let Some(line) = next_line::<R>(&mut lines, &mut bytes)? else {
                reading.context.is_cut_short = !bytes.trim_ascii().is_empty();
                break;
            };
            if self.ahead.is_empty() && !line.is_after(reading.until) {
                self.take(&line, reading);
            } else {
                bytes_ahead += line.length;
                self.ahead.push_back(line);
            }
        }
        Ok(())
    }

    fn save(&self) -> serde_json::Result<Value> {
        serde_json::to_value(self)
    }

    fn has_moved(&self) -> bool {
        self.offset > 0
    }
}

impl<R: RowReader> Place<R> {
    fn new(offset: u64, file: Option<FileIdentity>, memory: R) -> Self {
        Place { offset, file, memory, ahead: VecDeque::new() }
    }

    /// Opens what follows the offset, unless nothing does.
    fn open_rest(&mut self, reading: &mut Reading) -> io::Result<Option<Box<dyn BufRead>>> {
        let path = &mut reading.context.path;
        if self.offset == 0
            && !path.exists()
            && let Some(found) = R::find_elsewhere(path)
        {
            *path = found;
        }
        let metadata = std::fs::metadata(&path)?;
        let identity = Some(FileIdentity::of(&metadata));
        if self.offset > 0 {
            // An offset in a compressed file counts plain bytes, so such a file is read only once.
            if is_compressed(path) {
                return Ok(None);
            }
            if metadata.len() < self.offset || identity != self.file {
                reading.troubles.push(Trouble::Rewritten);
                self.offset = 0;
            } else if metadata.len() == self.offset {
                return Ok(None);
            }
        }
        if self.offset == 0 {
            self.memory = R::default();
        }
        self.file = identity;
        let mut file = platform::open_regular(path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        lines_of(file.take(metadata.len() - self.offset), path).map(Some)
    }

    fn take(&mut self, line: &Line<R::Row>, reading: &mut Reading) {
        reading.context.offset = self.offset;
        reading.context.row_identity = None;
        self.offset += line.length as u64;
        let evidence = match &line.content {
            Content::Blank => return,
            Content::Unusable(trouble) => Err(*trouble),
            Content::Row(row, time) => {
                let read = || self.memory.read(reading.classifier, row, *time, reading.context);
                catch_unwind(AssertUnwindSafe(read)).map_err(|_| Trouble::UnreadableRow)
            }
        };
        match evidence {
            Ok(evidence) => reading.hand_over(evidence),
            Err(trouble) if reading.troubles.contains(&trouble) => {}
            Err(trouble) => reading.troubles.push(trouble),
        }
    }
}

/// Gives `None` at the file's end. `bytes` then holds what the agent may still be writing.
fn next_line<R: RowReader>(
    lines: &mut impl BufRead,
    bytes: &mut Vec<u8>,
) -> io::Result<Option<Line<R::Row>>> {
    bytes.clear();
    let length = lines.by_ref().take(MAX_ROW as u64).read_until(b'\n', bytes)?;
    if !bytes.ends_with(b"\n") {
        if length == MAX_ROW {
            let length = length + lines.skip_until(b'\n')?;
            return Ok(Some(Line { length, content: Content::Unusable(Trouble::OversizeRow) }));
        }
        if !is_whole_object(bytes) {
            return Ok(None);
        }
    }
    let content = match catch_unwind(|| R::parse(bytes)) {
        Ok(Some((row, time))) => Content::Row(row, time),
        _ if bytes.trim_ascii().is_empty() => Content::Blank,
        _ => Content::Unusable(Trouble::UnreadableRow),
    };
    Ok(Some(Line { length, content }))
}

/// A file's last row need not end in a newline.
fn is_whole_object(line: &[u8]) -> bool {
    line.trim_ascii_end().ends_with(b"}") && json::parse::<IgnoredAny>(line, false).is_ok()
}

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

fn lines_of(file: impl Read + 'static, path: &Path) -> io::Result<Box<dyn BufRead>> {
    Ok(if is_compressed(path) {
        Box::new(BufReader::with_capacity(BUFFER, zstd::Decoder::new(file)?))
    } else {
        Box::new(BufReader::with_capacity(BUFFER, file))
    })
}
