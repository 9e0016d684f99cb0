//! Reads the history of an agent that appends one JSON object a line to a file, which may be
//! compressed.
//!
//! The saved offset is always the end of a whole row, and each row before it has been read once.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lines::{Line, Lines, is_compressed};
use super::{Context, Followed, Format, Head, Position, Reading, Trouble};
use crate::enrich::classify::Classifier;
use crate::enrich::json;
use crate::model::event::Evidence;
use crate::model::record::time::Nanos;
use crate::system::platform::{self, FileIdentity};

const EXTENSIONS: [&str; 2] = [".jsonl", ".jsonl.zst"];
/// How many rows are read in search of a file's head.
const MAX_HEAD_ROWS: usize = 1000;
/// In a backlog, every event asks for a little more of its history. Rows are held this far ahead,
/// so that most events need not open the file.
const READ_AHEAD: usize = 48 << 10;

/// Reads one agent's rows. It is also the memory of what earlier rows said.
pub trait RowReader: Default + Serialize + DeserializeOwned + Send + 'static {
    type Row<'a>;

    /// Gives a row and its time, or `None` for a line that is no row of this agent's.
    fn parse(line: &[u8]) -> Option<(Self::Row<'_>, Option<Nanos>)>;
    fn read(
        &mut self,
        classifier: &Classifier,
        row: &Self::Row<'_>,
        time: Option<Nanos>,
        context: &mut Context,
    ) -> Vec<Evidence>;
    /// Reads one of a file's first rows, and says whether that completes its head.
    fn read_head(row: &Value, path: &Path, head: &mut Head) -> bool;

    /// Gives what only the end of a file shows. Live capture never comes to one.
    fn finish(&mut self, _classifier: &Classifier, _context: &mut Context) -> Vec<Evidence> {
        Vec::new()
    }

    /// Completes a head by what the file's path says, which is all there is if its first row is lost.
    fn complete_head(_path: &Path, _head: &mut Head) {}

    /// See [`Format::holds_history`].
    fn holds_history(path: &Path) -> bool {
        has_json_lines(path)
    }

    /// See [`Format::resume_arguments`].
    fn resume_arguments(path: &Path, session_id: &str) -> Option<Vec<String>>;

    /// See [`Followed::subagents_beside`].
    fn subagents_beside(_main: &Path, _session_id: &str) -> Vec<(String, PathBuf)> {
        Vec::new()
    }

    /// Looks for a file that is not at the path where it was expected.
    fn find_elsewhere(_expected: &Path) -> Option<PathBuf> {
        None
    }

    /// Hands over what a row says.
    fn take(&mut self, row: &Self::Row<'_>, time: Option<Nanos>, reading: &mut Reading) {
        reading.context.row_identity = None;
        let read = || self.read(reading.classifier, row, time, reading.context);
        match catch_unwind(AssertUnwindSafe(read)) {
            Ok(evidence) => reading.hand_over(evidence),
            Err(_) => reading.note(Trouble::UnreadableRow),
        }
    }

    /// Hands over what a row says that is not a line of its file.
    fn take_bytes(&mut self, bytes: &[u8], reading: &mut Reading) {
        if let Some((row, time)) = parse::<Self>(bytes) {
            return self.take(&row, time, reading);
        }
        match mended(bytes).as_deref().and_then(parse::<Self>) {
            Some((row, time)) => self.take(&row, time, reading),
            None => reading.note(Trouble::UnreadableRow),
        }
    }
}

fn parse<R: RowReader>(bytes: &[u8]) -> Option<(R::Row<'_>, Option<Nanos>)> {
    catch_unwind(|| R::parse(bytes)).ok().flatten()
}

/// A row as plain JSON: within the limits, in valid Unicode, and with each key once.
fn mended(bytes: &[u8]) -> Option<Vec<u8>> {
    serde_json::to_vec(&json::row::<Value>(bytes)?).ok()
}

pub fn has_json_lines(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    EXTENSIONS.iter().any(|extension| name.ends_with(extension.as_bytes()))
}

pub struct JsonLines<R>(PhantomData<fn() -> R>);

impl<R> JsonLines<R> {
    pub const FORMAT: Self = JsonLines(PhantomData);
}

impl<R: RowReader> Format for JsonLines<R> {
    fn holds_history(&self, path: &Path) -> bool {
        R::holds_history(path)
    }

    fn has_text_in_lines(&self) -> bool {
        true
    }

    fn resume_arguments(&self, path: &Path, session_id: &str) -> Option<Vec<String>> {
        R::resume_arguments(path, session_id)
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let mut head = Head::default();
        let mut lines = Lines::open(path)?;
        for number in 0..MAX_HEAD_ROWS {
            let Some(line) = lines.next_line()? else { break };
            let (rows, _) = line.rows(number == 0, json::row);
            if rows.iter().any(|row| R::read_head(row, path, &mut head)) {
                break;
            }
        }
        R::complete_head(path, &mut head);
        Ok(vec![head])
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        let mut bookmark = Bookmark::new(0, None, R::default());
        bookmark.read_on(reading)?;
        reading.context.row_identity = None;
        let evidence = bookmark.memory.finish(reading.classifier, reading.context);
        if !evidence.is_empty() {
            reading.hand_over(evidence);
        }
        Ok(())
    }
}

impl<R: RowReader> Followed for JsonLines<R> {
    fn subagents_beside(&self, main: &Path, session_id: &str) -> Vec<(String, PathBuf)> {
        R::subagents_beside(main, session_id)
    }

    fn start(&self) -> Box<dyn Position> {
        Box::new(Bookmark::new(0, None, R::default()))
    }

    fn resume(&self, saved: &Value) -> serde_json::Result<Box<dyn Position>> {
        Ok(Box::new(Bookmark::<R>::deserialize(saved)?))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Bookmark<R: RowReader> {
    offset: u64,
    file: Option<FileIdentity>,
    memory: R,
    /// The lines that follow the offset, of which the first was written too late to be read yet.
    #[serde(skip)]
    ahead: VecDeque<HeldLine>,
}

/// A line that is damaged, or not due yet.
struct HeldLine {
    length: usize,
    /// Only a damaged line has more than one.
    rows: Vec<HeldRow>,
    trouble: Option<Trouble>,
}

impl HeldLine {
    fn is_after(&self, until: Option<Nanos>) -> bool {
        self.rows.iter().any(|row| is_after(row.time, until))
    }
}

fn is_after(time: Option<Nanos>, until: Option<Nanos>) -> bool {
    until.is_some() && time > until
}

struct HeldRow {
    bytes: Vec<u8>,
    time: Option<Nanos>,
}

impl HeldRow {
    fn of<R: RowReader>(bytes: &[u8]) -> Option<HeldRow> {
        let hold = |bytes: Vec<u8>| {
            let time = parse::<R>(&bytes)?.1;
            Some(HeldRow { bytes, time })
        };
        hold(bytes.to_vec()).or_else(|| hold(mended(bytes)?))
    }
}

impl<R: RowReader> Position for Bookmark<R> {
    fn read_on(&mut self, reading: &mut Reading) -> io::Result<()> {
        while let Some(line) = self.ahead.pop_front_if(|line| !line.is_after(reading.until)) {
            self.take(&line, reading);
        }
        if !self.ahead.is_empty() {
            return Ok(());
        }
        let Some(mut lines) = self.open_rest(reading)? else { return Ok(()) };
        let mut bytes_ahead = 0;
        while bytes_ahead < READ_AHEAD
            && let Some(line) = lines.next_line()?
        {
            if self.ahead.is_empty() && self.take_at_once(&line, reading) {
                continue;
            }
            let is_unfinished = line.bytes.is_ok_and(may_be_unfinished);
            // The agent may still be writing it. An import does not come back for the rest.
            if is_unfinished && !reading.context.replaying {
                break;
            }
            let is_first = self.offset == 0 && bytes_ahead == 0;
            let (rows, trouble) = line.rows(is_first && !is_unfinished, HeldRow::of::<R>);
            let mut line = HeldLine { length: line.length, rows, trouble };
            if is_unfinished {
                reading.context.is_cut_short = line.trouble.take().is_some();
            }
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

impl<R: RowReader> Bookmark<R> {
    fn new(offset: u64, file: Option<FileIdentity>, memory: R) -> Self {
        Bookmark { offset, file, memory, ahead: VecDeque::new() }
    }

    /// Opens what follows the offset, unless nothing does.
    fn open_rest(&mut self, reading: &mut Reading) -> io::Result<Option<Lines>> {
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
        Lines::of(file.take(metadata.len() - self.offset), path).map(Some)
    }

    fn pass(&mut self, length: usize, reading: &mut Reading) {
        reading.context.offset = self.offset;
        self.offset += length as u64;
    }

    /// Takes a line that is one sound row and is due, as nearly all are. Says whether it was.
    fn take_at_once(&mut self, line: &Line, reading: &mut Reading) -> bool {
        let Some((row, time)) = line.sound_bytes().and_then(parse::<R>) else { return false };
        let is_due = !is_after(time, reading.until);
        if is_due {
            self.pass(line.length, reading);
            self.memory.take(&row, time, reading);
        }
        is_due
    }

    fn take(&mut self, line: &HeldLine, reading: &mut Reading) {
        self.pass(line.length, reading);
        if let Some(trouble) = line.trouble {
            reading.note(trouble);
        }
        for row in &line.rows {
            self.memory.take_bytes(&row.bytes, reading);
        }
    }
}

/// A file's last row need not end in a newline.
fn may_be_unfinished(line: &[u8]) -> bool {
    !line.ends_with(b"\n") && json::row::<IgnoredAny>(line).is_none()
}
