//! Reads the two forms that Codex wrote until September 2025.
//!
//! Both have a heading, and then the model's items with nothing around them: no times, no model and
//! no tokens. The first is one JSON document, and the second has a line for each item.

use std::path::Path;

use serde_json::{Value, json};

use super::{Memory, Reader};
use crate::agents::codex::tools::WORDING;
use crate::classify::prompts::{PERSON, inside};
use crate::event::Evidence;
use crate::history::{Document, Format, Head, Reading, RowReader, Trouble};
use crate::json::{self, Lenient};
use crate::record::time;

const KEY_OF_ROWS: &str = "items";
/// The key under which a document's heading is given its `first_reply`.
const FIRST_REPLY: &str = "first_reply";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Early {
    /// The id of the model's first item. The oldest versions saved a thread again and again under
    /// new ids, and only this is the same in all its files.
    pub first_reply: Option<String>,
}

pub fn is_heading(row: &Value) -> bool {
    row["type"].is_null() && row["id"].is_string() && row["timestamp"].is_string()
}

pub fn is_bare(row: &Value) -> bool {
    let is_item = ["type", "role", "record_type"].iter().any(|key| row[key].is_string());
    is_heading(row) || is_item && row["timestamp"].is_null() && row["payload"].is_null()
}

fn folder_in(message: &str) -> Option<&str> {
    let context = inside(message, "environment_context")?;
    let in_words = || context.lines().find_map(|it| it.strip_prefix("Current working directory: "));
    inside(context, "cwd").or_else(in_words)
}

impl Reader<'_> {
    pub(super) fn bare_row(&mut self, row: &Value) {
        if is_heading(row) && !self.memory.has_begun {
            self.memory.early =
                Some(Early { first_reply: row.text(FIRST_REPLY).map(str::to_owned) });
            self.evidence.push(Evidence::Untimed);
            return self.session_meta(row);
        }
        if row["record_type"].is_string() {
            return;
        }
        if self.memory.early.is_none() {
            return self.report("row without timestamp".to_owned());
        }
        let text = json::first_text(&row["content"]);
        if row["role"] != "user" {
            self.response_item(row.text("type").unwrap_or("message"), row);
        } else if let Some(folder) = folder_in(text) {
            self.context.enter_folder(self.classifier, folder, None);
        } else if WORDING.sender_of(text) == PERSON {
            self.prompt(&row["content"]);
        }
    }
}

pub struct Documents;

fn open(path: &Path) -> Result<Document, Trouble> {
    let mut document = Document::open(path, KEY_OF_ROWS)?;
    let first_reply = document.rows().find_map(|row| Some(row.text("id")?.to_owned()));
    let session = &document.heading["session"];
    let saved_at = session.text("timestamp").filter(|it| time::written(it).is_some());
    let (id, saved_at) = session.text("id").zip(saved_at).ok_or(Trouble::UnknownFormat)?;
    document.heading = json!({"id": id, "timestamp": saved_at, FIRST_REPLY: first_reply});
    Ok(document)
}

impl Format for Documents {
    fn holds_history(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"rollout-") && name.ends_with(b".json")
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let (heading, mut head) = (open(path)?.heading, Head::default());
        Memory::read_head(&heading, path, &mut head);
        head.shared_ids.extend(heading.text(FIRST_REPLY).map(str::to_owned));
        Ok(vec![head])
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        open(&reading.context.path)?.read_as_lines::<Memory>(reading);
        Ok(())
    }
}
