//! Keeps the payloads of agents that hooktel recognises but does not support.
//!
//! Each becomes one plain record under its own agent's name. None gets an outcome: these agents
//! report some failed calls as successes, or not at all, so any count of them would be wrong.

mod senders;

use serde_json::Value;

pub use senders::{TELLTALE_VARIABLES, certain_sender, likely_sender};

use super::{Decoded, WorkingFolder};
use crate::agents::kit::hooks::event_of_hook;
use crate::enrich::classify::{Classifier, Wording};
use crate::enrich::json::Lenient;
use crate::enrich::shell::Language;
use crate::model::event::{CallAccount, Learned, Note};
use crate::model::record::{Field, ToolType};
use crate::spool::Header;

const WORDING: Wording = Wording {
    command_key: "command",
    language: Language::Unknown,
    subject_keys: &["command", "description"],
    editing_tools: &[],
    replacement: None,
    invalid_inputs: &[],
    exit_code_line: None,
    error_tags: None,
    senders: &[],
    typed: str::trim,
};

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
    mut note: Note,
) -> Result<Decoded, String> {
    note.set_type(&event_name(payload).ok_or("the payload has no hook_event_name")?);
    let mut call = CallAccount::of(note);
    describe(classifier, payload, &mut call);
    let folder = payload.any_text(&["workspaceRoot", "cwd"]).map(WorkingFolder::at);
    Ok(Decoded { folder, ..Decoded::of(event_of_hook(call)) })
}

fn describe(classifier: &Classifier, payload: &Value, call: &mut CallAccount) {
    call.place.session.update(payload.any_text(&["session_id", "sessionId"]));
    call.place.model.update(payload.text("model"));
    call.id.update(payload.any_text(&["tool_use_id", "toolUseId"]));
    let prompt = payload.text("prompt").unwrap_or_default();
    classifier.privacy.set_line(&mut call.details, Field::Summary, prompt);
    classifier.privacy.add_detail(&mut call.details, "prompt", &payload["prompt"]);

    let Some(tool_name) = payload.any_text(&["tool_name", "toolName"]) else { return };
    let input_keys = ["tool_input", "toolInput", "toolArgs"];
    let input = input_keys.iter().find_map(|key| payload.get(key)).unwrap_or(&Value::Null);
    classifier.privacy.add_detail(&mut call.details, "input", input);
    if SHELL_TOOLS.contains(&tool_name) {
        classifier.describe_call(&WORDING, call, tool_name, ToolType::Bash, input);
    } else {
        // What kind of tool a name stands for differs from agent to agent.
        call.tool.name.update(Some(tool_name));
    }
}
