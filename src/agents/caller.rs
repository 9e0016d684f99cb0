//! Tells from a hook payload which agent sent it.
//!
//! The `--agent` flag only says whose settings hold the hook, and several other agents run the
//! hooks in Claude Code's settings. The payload counts before the environment, because an agent
//! that another one starts inherits its variables.

use std::path::Path;

use serde_json::Value;

use super::json::Lenient;
use super::{AGENTS, Agent};
use crate::spool::Header;

#[derive(Clone, Copy)]
pub enum Caller {
    Supported(&'static Agent),
    /// An agent whose events are kept as they come, under this `agent_tool`.
    Unsupported(&'static str),
}

impl Caller {
    /// The value of `agent_tool`.
    pub fn tool(self) -> &'static str {
        match self {
            Caller::Supported(agent) => agent.tool,
            Caller::Unsupported(tool) => tool,
        }
    }

    /// `flagged` is the agent that the hook's command names.
    pub fn of(payload: &Value, header: &Header, flagged: &'static Agent) -> Caller {
        let has = |key: &str| payload.get(key).is_some();
        if header.notify {
            return Caller::Supported(flagged);
        }
        if has("cursor_version") {
            return Caller::Unsupported("cursor");
        }
        if has("hookEventName") {
            return Caller::Unsupported("grok");
        }
        if let Some(agent) = owner_of_transcript(payload) {
            return Caller::Supported(agent);
        }
        if has("timestamp") {
            return Caller::Unsupported(sender_with_timestamp(payload));
        }
        if header.devin {
            return Caller::Unsupported("devin");
        }
        Caller::Supported(flagged)
    }
}

fn owner_of_transcript(payload: &Value) -> Option<&'static Agent> {
    let transcript = Path::new(payload.text("transcript_path")?);
    let session_id = payload.text("session_id")?;
    AGENTS.iter().copied().find(|agent| (agent.is_own_transcript)(transcript, session_id))
}

/// Neither Claude Code nor Codex sends a `timestamp`. Copilot CLI, Gemini CLI and VS Code do.
fn sender_with_timestamp(payload: &Value) -> &'static str {
    let transcript = payload.text("transcript_path").or(payload.text("transcriptPath"));
    match transcript {
        Some(path) if path.ends_with("events.jsonl") => "copilot-cli",
        Some(path) if path.contains("/chats/session-") => "gemini-cli",
        // Copilot CLI names its transcript only when it stops, and gives its calls no id.
        None if payload.get("tool_use_id").is_none() => "copilot-cli",
        _ => "other",
    }
}
