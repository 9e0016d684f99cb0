//! Finds and opens Gemini CLI's chat files.
//!
//! A chat is appended JSON lines. Old versions wrote one JSON document instead, with the same
//! messages in it.

mod messages;
mod paths;
mod projects;
mod rows;

use std::path::Path;

use crate::agents::kit::history::{Document, Format, Head, JsonLines, Reading, RowReader, Trouble};
use messages::Memory;
pub use paths::history_folders;

pub const LINES: JsonLines<Memory> = JsonLines::FORMAT;
const KEY_OF_ROWS: &str = "messages";

pub struct Documents;

impl Format for Documents {
    fn holds_history(&self, path: &Path) -> bool {
        paths::is_chat(path, ".json")
    }

    fn resume_arguments(&self, path: &Path, session_id: &str) -> Option<Vec<String>> {
        Memory::resume_arguments(path, session_id)
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let mut head = Head::default();
        Memory::read_head(&Document::open(path, KEY_OF_ROWS)?.heading, path, &mut head);
        Memory::complete_head(path, &mut head);
        Ok(vec![head])
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        Document::open(&reading.context.path, KEY_OF_ROWS)?.read_as_lines::<Memory>(reading);
        Ok(())
    }
}
