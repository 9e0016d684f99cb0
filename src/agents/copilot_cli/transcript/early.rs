//! Reads the documents in which the first versions kept their sessions, as the rows that later
//! versions would have written. They have no tokens, and do not name their folder.

use std::path::Path;

use serde_json::{Value, json};

use super::Memory;
use crate::agents::kit::history::{Document, Format, Head, Reading, RowReader, Trouble};
use crate::enrich::json::{self, Lenient};

const KEY_OF_ROWS: &str = "timeline";

pub struct EarlySessions;

fn start_of(heading: &Value) -> Value {
    let data = json!({"sessionId": heading["sessionId"]});
    json!({"type": "session.start", "id": heading["sessionId"], "timestamp": heading["startTime"], "data": data})
}

/// The types and the data of the rows that stand for an entry.
fn rows_of(entry: &Value) -> Vec<(&str, Value)> {
    let (call, result) = (&entry["callId"], &entry["result"]);
    let inner = entry.text("arguments").and_then(|text| json::row::<Value>(text.as_bytes()));
    let arguments = inner.as_ref().unwrap_or(&entry["arguments"]);
    let start = (
        "tool.execution_start",
        json!({"toolCallId": call, "toolName": entry["name"], "arguments": arguments}),
    );
    let log = result.text("log").unwrap_or_default();
    // Later versions call a command a success whatever its exit code.
    let has_exit_code =
        log.trim_end().strip_suffix('>').is_some_and(|it| it.ends_with(char::is_numeric));
    let end = json!({
        "toolCallId": call,
        "success": result["type"] == "success" || result["type"] == "failure" && has_exit_code && entry["name"] == "bash",
        "result": log,
        "error": {"code": result["type"], "message": log},
    });
    match entry.text("type").unwrap_or_default() {
        "user" => vec![("user.message", json!({"content": entry["text"]}))],
        "copilot" => vec![("assistant.message", json!({"content": entry["text"]}))],
        "tool_call_requested" => vec![start],
        "tool_call_completed" => vec![start, ("tool.execution_complete", end)],
        "info" | "error" | "warning" | "reasoning" => Vec::new(),
        other => vec![(other, Value::Null)],
    }
}

impl Format for EarlySessions {
    fn holds_history(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let is_in_sessions_folder = path.ancestors().any(|it| it.ends_with(super::SESSIONS_FOLDER));
        name.starts_with(b"session_") && name.ends_with(b".json") && !is_in_sessions_folder
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let mut head = Head::default();
        Memory::read_head(&start_of(&Document::open(path, KEY_OF_ROWS)?.heading), path, &mut head);
        Ok(vec![head])
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        let document = Document::open(&reading.context.path, KEY_OF_ROWS)?;
        let mut memory = Memory::default();
        memory.take_bytes(start_of(&document.heading).to_string().as_bytes(), reading);
        document.each_row(reading, |bytes, reading| {
            let entry = json::row::<Value>(bytes).unwrap_or_default();
            for (row_type, data) in rows_of(&entry) {
                let id = format!("{} {row_type}", entry.text("id").unwrap_or_default());
                let row = json!({"type": row_type, "id": id, "timestamp": entry["timestamp"], "data": data});
                memory.take_bytes(row.to_string().as_bytes(), reading);
            }
        });
        Ok(())
    }
}
