//! Reads the two forms that Codex wrote until September 2025.
//!
//! Both have a heading, and then the model's items with nothing around them: no times, no model and
//! no tokens. The first is one JSON document, and the second has a line for each item.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::rows::{Meta, ResponseItem, is_early_heading};
use super::{Memory, Reader};
use crate::agents::codex::tools::WORDING;
use crate::agents::kit::history::{Document, Format, Head, Reading, RowReader, Trouble};
use crate::enrich::classify::prompts::{PERSON, inside};
use crate::enrich::json::{self, Lenient};
use crate::model::event::Evidence;
use crate::model::record::{EventId, time};

const KEY_OF_ROWS: &str = "items";

#[derive(Clone, Debug, PartialEq)]
pub enum Early {
    Lines,
    /// A thread was saved again and again under new ids. A hash of the items so far is all that
    /// its files have in common.
    Document {
        items_so_far: String,
    },
}

fn with_item(so_far: &str, item: &Value) -> String {
    EventId::derived(&[so_far, &item.to_string()]).to_string()
}

fn typed(item: &Value) -> ResponseItem<'_> {
    ResponseItem::deserialize(item).unwrap_or_default()
}

fn folder_in(message: &str) -> Option<&str> {
    let context = inside(message, "environment_context")?;
    let in_words = || context.lines().find_map(|it| it.strip_prefix("Current working directory: "));
    inside(context, "cwd").or_else(in_words)
}

impl Reader<'_> {
    pub(super) fn bare_row(&mut self, row: &Value) {
        if is_early_heading(row) && !self.memory.has_begun {
            let is_document = self.context.path.extension().is_some_and(|it| it == "json");
            let document = Early::Document { items_so_far: String::new() };
            self.memory.early = Some(if is_document { document } else { Early::Lines });
            self.evidence.push(Evidence::Untimed);
            return self.session_meta(&Meta::deserialize(row).unwrap_or_default());
        }
        if row["record_type"].is_string() {
            return;
        }
        match &mut self.memory.early {
            None => return self.report("row without timestamp".to_owned()),
            Some(Early::Document { items_so_far }) => *items_so_far = with_item(items_so_far, row),
            Some(Early::Lines) => {}
        }
        let text = json::first_text(&row["content"]);
        // With some providers the items are the messages of a chat.
        if row["role"] == "tool" {
            let item = json!({"call_id": row["tool_call_id"], "output": text});
            self.call_output(&typed(&item));
        } else if let calls @ [_, ..] = row.items("tool_calls") {
            for call in calls {
                let function = &call["function"];
                let [name, arguments] = [&function["name"], &function["arguments"]];
                let item = json!({"call_id": call["id"], "name": name, "arguments": arguments});
                self.call(&typed(&item));
            }
        } else if row["role"] != "user" {
            self.response_item(row.text("type").unwrap_or("message"), &typed(row));
        } else if let Some(folder) = folder_in(text) {
            self.context.enter_folder(self.classifier, folder, None);
        } else if WORDING.sender_of(text) == PERSON {
            self.prompt(text);
        }
    }
}

pub struct Documents;

fn open(path: &Path) -> Result<Document, Trouble> {
    let mut document = Document::open(path, KEY_OF_ROWS)?;
    let session = &document.heading["session"];
    let saved_at = session.text("timestamp").filter(|it| time::written(it).is_some());
    let (id, saved_at) = session.text("id").zip(saved_at).ok_or(Trouble::UnknownFormat)?;
    document.heading = json!({"id": id, "timestamp": saved_at});
    Ok(document)
}

impl Format for Documents {
    fn holds_history(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"rollout-") && name.ends_with(b".json")
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let (document, mut head) = (open(path)?, Head { is_snapshot: true, ..Head::default() });
        Memory::read_head(&document.heading, path, &mut head);
        head.shared_ids.extend(document.rows().next().map(|first| with_item("", &first)));
        Ok(vec![head])
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        open(&reading.context.path)?.read_as_lines::<Memory>(reading);
        Ok(())
    }
}
