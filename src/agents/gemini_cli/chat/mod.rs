//! Finds and opens Gemini CLI's chat files.
//!
//! A chat is appended JSON lines. Old versions wrote one JSON document instead, with the same
//! messages in it.

mod messages;
mod paths;

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::history::{Format, Head, JsonLines, Position, Reading, RowReader, Trouble};
use crate::platform;
use messages::Memory;

const LINES: JsonLines<Memory> = JsonLines::FORMAT;
const MAX_DOCUMENT: u64 = 512 << 20;

pub struct Chats;

impl Format for Chats {
    fn holds_history(&self, path: &Path) -> bool {
        paths::is_chat(path)
    }

    fn head(&self, path: &Path) -> Head {
        if !is_document(path) {
            return LINES.head(path);
        }
        let mut head = Head::default();
        if let Ok(document) = Document::read(path) {
            Memory::read_head(&document.heading(), path, &mut head);
        }
        head
    }

    fn subagents_beside(&self, main: &Path, session_id: &str) -> Vec<(String, PathBuf)> {
        paths::subagents_beside(main, session_id)
    }

    fn start(&self) -> Box<dyn Position> {
        Box::new(ChatPosition(LINES.start()))
    }

    fn resume(&self, saved: &Value) -> serde_json::Result<Box<dyn Position>> {
        LINES.resume(saved)
    }
}

fn is_document(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}

/// Only an import reads a document, and does so in one go. So the lines alone have a position.
struct ChatPosition(Box<dyn Position>);

impl Position for ChatPosition {
    fn read_on(&mut self, reading: &mut Reading) -> io::Result<()> {
        if !is_document(&reading.context.path) {
            return self.0.read_on(reading);
        }
        let document = Document::read(&reading.context.path)?;
        let heading = document.heading().to_string();
        let messages = document.messages.iter().map(|message| message.get());
        let mut memory = Memory::default();
        for text in [heading.as_str()].into_iter().chain(messages) {
            let Some((row, time)) = Memory::parse(text.as_bytes()) else {
                reading.troubles.push(Trouble::UnreadableRow);
                continue;
            };
            reading.context.row_identity = None;
            let evidence = memory.read(reading.classifier, &row, time, reading.context);
            reading.hand_over(evidence);
        }
        Ok(())
    }

    fn save(&self) -> serde_json::Result<Value> {
        self.0.save()
    }

    fn has_moved(&self) -> bool {
        self.0.has_moved()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    session_id: String,
    start_time: Option<String>,
    kind: Option<String>,
    messages: Vec<Box<RawValue>>,
}

impl Document {
    fn read(path: &Path) -> io::Result<Document> {
        let file = platform::open_regular(path)?.take(MAX_DOCUMENT);
        Ok(serde_json::from_reader(BufReader::new(file))?)
    }

    /// What the first line of a newer chat says.
    fn heading(&self) -> Value {
        let mut heading = Map::new();
        heading.insert("sessionId".to_owned(), self.session_id.clone().into());
        heading.insert("startTime".to_owned(), self.start_time.clone().into());
        heading.insert("kind".to_owned(), self.kind.clone().into());
        heading.into()
    }
}
