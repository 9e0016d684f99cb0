//! Keeps the payloads of agents that hooktel recognises but does not support.
//!
//! Each becomes one plain record under its own agent's name. None gets an outcome: these agents
//! report some failed calls as successes, or not at all, so any count of them would be wrong.

mod senders;

use serde_json::Value;

pub use senders::{TELLTALE_VARIABLES, certain_sender, likely_sender};

use super::{Decoded, WorkingFolder};
use crate::enrich::classify::{Classifier, Wording};
use crate::enrich::json::Lenient;
use crate::enrich::shell::Language;
use crate::model::event::Event;
use crate::model::record::{Field, Record, ToolType};
use crate::spool::Header;

const WORDING: Wording = Wording {
    command_key: "command",
    language: Language::Unknown,
    subject_keys: &["command", "description"],
    replacement: None,
    invalid_inputs: &[],
    exit_code_line: None,
    error_tags: None,
    senders: &[],
    typed: str::trim,
};

/// Each field, and the keys under which one of these agents sends it.
const COPIED: &[(Field, &[&str])] = &[
    (Field::SessionId, &["session_id", "sessionId"]),
    (Field::ToolUseId, &["tool_use_id", "toolUseId"]),
    (Field::Model, &["model"]),
];
const SHELL_TOOLS: &[&str] = &["Bash", "bash", "run_terminal_command", "run_in_terminal"];

/// The event's name as Claude Code would spell it.
fn event_name(payload: &Value) -> Option<String> {
    let name = payload.any_text(&["hook_event_name", "hookEventName"])?;
    let mut spelt = String::new();
    for word in name.split('_') {
        let mut letters = word.chars();
        spelt.extend(letters.next().map(|initial| initial.to_ascii_uppercase()));
        spelt.extend(letters);
    }
    Some(spelt)
}

pub fn read(
    classifier: &Classifier,
    payload: &Value,
    _header: &Header,
    mut record: Record,
) -> Result<Decoded, String> {
    record.set(Field::EventType, event_name(payload).ok_or("the payload has no hook_event_name")?);
    describe(classifier, payload, &mut record);
    let folder = payload.any_text(&["workspaceRoot", "cwd"]).map(WorkingFolder::at);
    Ok(Decoded { folder, ..Decoded::of(Event::of(record)) })
}

fn describe(classifier: &Classifier, payload: &Value, record: &mut Record) {
    for (field, keys) in COPIED {
        record.set_some(*field, payload.any_text(keys));
    }
    let prompt = payload.text("prompt").unwrap_or_default();
    classifier.privacy.set_line(record, Field::Summary, prompt);
    classifier.privacy.add_detail(record, "prompt", &payload["prompt"]);

    let Some(tool_name) = payload.any_text(&["tool_name", "toolName"]) else { return };
    let input_keys = ["tool_input", "toolInput", "toolArgs"];
    let input = input_keys.iter().find_map(|key| payload.get(key)).unwrap_or(&Value::Null);
    classifier.privacy.add_detail(record, "input", input);
    if SHELL_TOOLS.contains(&tool_name) {
        classifier.describe_call(&WORDING, record, tool_name, ToolType::Bash, input);
    } else {
        // What kind of tool a name stands for differs from agent to agent.
        record.set(Field::ToolName, tool_name);
    }
}
