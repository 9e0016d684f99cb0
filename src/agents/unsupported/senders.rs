//! Recognises the agents that run the hooks in Claude Code's settings. Each function gives a value
//! for `agent_tool`.

use serde_json::Value;

/// Devin CLI's payloads have nothing that is known to tell them apart.
const DEVIN_VARIABLE: &str = "DEVIN_PROJECT_DIR";
/// The variables that a hook looks for in its environment, since they give its caller away.
pub const TELLTALE_VARIABLES: &[&str] = &[DEVIN_VARIABLE];

/// Goes by a key that only one agent sends.
pub fn certain_sender(payload: &Value) -> Option<&'static str> {
    payload.get("hookEventName").map(|_| "grok")
}

/// For a payload that no supported agent claims. `variables` are those that the hook found.
pub fn likely_sender(payload: &Value, variables: &[String]) -> Option<&'static str> {
    if payload.get("timestamp").is_some() {
        // Neither Claude Code nor Codex sends one, and VS Code does.
        Some("other")
    } else if variables.iter().any(|name| name == DEVIN_VARIABLE) {
        Some("devin")
    } else {
        None
    }
}
