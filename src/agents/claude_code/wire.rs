//! Gives Claude Code's hook payloads their types. A key that is missing, or of another shape, is
//! absent.
//!
//! Scripts that post to `/events` use the same keys, and a few more that are read here too.

use serde_json::Value;

use super::paths::is_own_transcript;
use super::tools::Invocation;
use crate::enrich::json::Lenient;

/// The keys under which an event says, in one word, why it fired.
const TRIGGER_KEYS: &[&str] = &[
    "trigger",
    "reason",
    "notification_type",
    "expansion_type",
    "load_reason",
    "kind",
    "action",
    "source",
];
/// The keys that say in a line what an event was about, the best first.
const SUMMARY_KEYS: &[&str] =
    &["prompt", "last_assistant_message", "message", "task_subject", "file_path", "new_cwd"];

pub struct Hook<'a> {
    pub name: &'a str,
    pub session_id: Option<&'a str>,
    /// Old versions give a turn no id.
    pub turn_id: Option<&'a str>,
    /// The subagent that it ran in, or that it starts or stops.
    pub agent_id: Option<&'a str>,
    pub agent_type: Option<&'a str>,
    pub request_id: Option<&'a str>,
    pub task_id: Option<&'a str>,
    pub model: Option<&'a str>,
    pub context_window: Option<i64>,
    pub permission_mode: Option<&'a str>,
    /// The server that an elicitation comes from.
    pub mcp_server_name: Option<&'a str>,
    pub cwd: Option<&'a str>,
    /// Inside a subagent this is still the main thread's.
    pub transcript_path: Option<&'a str>,
    pub agent_transcript_path: Option<&'a str>,
    pub trigger: Option<&'a str>,
    pub summary: Option<&'a str>,
    pub prompt: &'a Value,
    pub reply: &'a Value,
    pub compact_summary: &'a Value,
    pub error: &'a Value,
    pub error_details: Option<&'a str>,
    /// The skill that the user typed after a slash.
    pub typed_skill: Option<&'a str>,
    pub call: Call<'a>,
    /// The calls of a `PostToolBatch`.
    pub batch: Vec<Call<'a>>,
}

pub struct Call<'a> {
    pub id: Option<&'a str>,
    pub parent_id: Option<&'a str>,
    pub tool: Invocation<'a>,
    pub response: &'a Value,
    pub duration_ms: Option<i64>,
    pub is_interrupt: bool,
}

impl<'a> Hook<'a> {
    pub fn read(payload: &'a Value) -> Result<Hook<'a>, String> {
        let is_slash_command = payload.text("expansion_type") == Some("slash_command");
        Ok(Hook {
            name: payload.text("hook_event_name").ok_or("the payload has no hook_event_name")?,
            session_id: payload.text("session_id"),
            turn_id: payload.any_text(&["prompt_id", "turn_id"]),
            agent_id: payload.text("agent_id"),
            agent_type: payload.text("agent_type"),
            request_id: payload.text("request_id"),
            task_id: payload.text("task_id"),
            model: payload.any_text(&["model", "to_model"]),
            context_window: payload["context_window"].int("context_window_size"),
            permission_mode: payload.text("permission_mode"),
            mcp_server_name: payload.text("mcp_server_name"),
            cwd: payload.any_text(&["workspace_cwd", "cwd"]),
            transcript_path: payload.path("transcript_path"),
            agent_transcript_path: payload.path("agent_transcript_path"),
            trigger: payload.any_text(TRIGGER_KEYS),
            summary: payload.any_text(SUMMARY_KEYS),
            prompt: &payload["prompt"],
            reply: &payload["last_assistant_message"],
            compact_summary: &payload["compact_summary"],
            error: &payload["error"],
            error_details: payload.any_text(&["error_details", "last_assistant_message"]),
            typed_skill: payload.text("command_name").filter(|_| is_slash_command),
            call: Call::read(payload),
            batch: payload.items("tool_calls").iter().map(Call::read).collect(),
        })
    }

    pub fn has_own_transcript(&self) -> bool {
        let session_id = self.session_id.unwrap_or_default();
        self.transcript_path.is_some_and(|path| is_own_transcript(path.as_ref(), session_id))
    }
}

impl<'a> Call<'a> {
    fn read(call: &'a Value) -> Call<'a> {
        Call {
            id: call.text("tool_use_id"),
            parent_id: call.text("parent_tool_use_id"),
            tool: Invocation {
                name: call.text("tool_name"),
                mcp_server: call["mcp_server"].text("name"),
                input: &call["tool_input"],
            },
            response: &call["tool_response"],
            duration_ms: call.int("duration_ms").filter(|millis| *millis >= 0),
            is_interrupt: call.is_true("is_interrupt"),
        }
    }
}

pub fn names_own_transcript(payload: &Value) -> bool {
    let named = payload.text("transcript_path").zip(payload.text("session_id"));
    named.is_some_and(|(path, session_id)| is_own_transcript(path.as_ref(), session_id))
}
