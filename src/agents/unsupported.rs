//! Payloads of agents that hooktel recognises but does not support.
//!
//! Each becomes one plain record under its own agent's name. None gets an outcome: these agents
//! report some failed calls as successes, or not at all, so any count of them would be wrong.

use serde_json::Value;

use super::Decoder;
use super::json::Lenient;
use crate::record::{Field, Record, ToolType, event};

/// Each field, and the keys under which one of these agents sends it.
const COPIED: &[(Field, &[&str])] = &[
    (Field::SessionId, &["conversation_id", "session_id", "sessionId"]),
    (Field::ToolUseId, &["tool_use_id", "toolUseId"]),
    (Field::Model, &["model"]),
    (Field::AgentVersion, &["cursor_version"]),
];
const SHELL_TOOLS: &[&str] =
    &["Bash", "bash", "Shell", "run_terminal_command", "run_shell_command", "run_in_terminal"];

fn first_text<'a>(payload: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| payload.text(key))
}

/// The event's name as Claude Code would spell it.
pub fn event_type(payload: &Value) -> Option<String> {
    let Some(name) = first_text(payload, &["hook_event_name", "hookEventName", "hookName"]) else {
        // Of the events that Copilot CLI takes from Claude Code's settings, only this one has no
        // name.
        return payload.get("agentName").map(|_| event::SUBAGENT_START.to_owned());
    };
    if name == "beforeSubmitPrompt" {
        return Some(event::PROMPT.to_owned());
    }
    let mut spelt = String::new();
    for word in name.split('_') {
        let mut letters = word.chars();
        spelt.extend(letters.next().map(|initial| initial.to_ascii_uppercase()));
        spelt.extend(letters);
    }
    Some(spelt)
}

/// The folder that the agent works in. Cursor's `cwd` can be empty, or its own settings folder.
pub fn working_folder(payload: &Value) -> Option<&str> {
    let workspace = payload["workspace_roots"][0].as_str();
    workspace.or(first_text(payload, &["workspaceRoot", "cwd"]))
}

pub fn read(decoder: &Decoder, payload: &Value, record: &mut Record) {
    for (field, keys) in COPIED {
        record.set_some(*field, first_text(payload, keys));
    }
    let prompt = payload.text("prompt").unwrap_or_default();
    decoder.privacy.set_line(record, Field::Summary, prompt);
    decoder.privacy.add_detail(record, "prompt", &payload["prompt"]);

    let Some(tool_name) = first_text(payload, &["tool_name", "toolName"]) else { return };
    let input_keys = ["tool_input", "toolInput", "toolArgs"];
    let input = input_keys.iter().find_map(|key| payload.get(key)).unwrap_or(&Value::Null);
    decoder.privacy.add_detail(record, "input", input);
    if SHELL_TOOLS.contains(&tool_name) {
        decoder.describe_call(record, tool_name, ToolType::Bash, input);
    } else {
        // What kind of tool a name stands for differs from agent to agent.
        record.set(Field::ToolName, tool_name);
    }
}
