//! Gives Codex's hook and notify payloads their types. A key that is missing, or of another shape,
//! is absent.

use std::path::Path;

use serde_json::Value;

use crate::enrich::json::Lenient;

const TURN_COMPLETE: &str = "agent-turn-complete";

pub struct Hook<'a> {
    pub name: &'a str,
    pub session_id: Option<&'a str>,
    pub turn_id: Option<&'a str>,
    /// The subagent that it ran in, or that it starts or stops.
    pub agent_id: Option<&'a str>,
    pub agent_type: Option<&'a str>,
    pub model: Option<&'a str>,
    pub permission_mode: Option<&'a str>,
    pub cwd: Option<&'a str>,
    /// The rollout of the thread that it is about.
    pub rollout_path: Option<&'a str>,
    /// Why it fired, in one word.
    pub trigger: Option<&'a str>,
    pub summary: Option<&'a str>,
    pub prompt: &'a Value,
    pub reply: &'a Value,
    pub error: &'a Value,
    /// A blocking Stop hook has already sent the agent back once in this turn.
    pub is_repeated_stop: bool,
    pub call: Call<'a>,
    pub request: Request<'a>,
}

pub struct Call<'a> {
    pub id: Option<&'a str>,
    pub parent_id: Option<&'a str>,
    pub tool_name: Option<&'a str>,
    pub input: &'a Value,
    pub response: &'a Value,
}

pub struct Request<'a> {
    pub id: Option<&'a str>,
    pub response_id: Option<&'a str>,
    pub attempt: Option<i64>,
    pub is_compaction: bool,
    pub status: Option<&'a str>,
    pub token_usage: &'a Value,
}

impl<'a> Hook<'a> {
    pub fn read(payload: &'a Value) -> Result<Hook<'a>, String> {
        Ok(Hook {
            name: payload.text("hook_event_name").ok_or("the payload has no hook_event_name")?,
            session_id: payload.text("session_id"),
            // Codex sends the second. The first is accepted from scripts that stand in for it.
            turn_id: payload.any_text(&["prompt_id", "turn_id"]),
            agent_id: payload.text("agent_id"),
            agent_type: payload.text("agent_type"),
            model: payload.text("model"),
            permission_mode: payload.text("permission_mode"),
            cwd: payload.any_text(&["workspace_cwd", "cwd"]),
            rollout_path: payload.path("agent_transcript_path").or(payload.path("transcript_path")),
            trigger: payload.any_text(&["trigger", "reason", "kind", "source"]),
            summary: payload.any_text(&["prompt", "last_assistant_message", "message"]),
            prompt: &payload["prompt"],
            reply: &payload["last_assistant_message"],
            error: &payload["error"],
            is_repeated_stop: payload.is_true("stop_hook_active"),
            call: Call {
                id: payload.text("tool_use_id"),
                parent_id: payload.text("parent_tool_use_id"),
                tool_name: payload.text("tool_name"),
                input: &payload["tool_input"],
                response: &payload["tool_response"],
            },
            request: Request {
                id: payload.text("request_id"),
                response_id: payload.text("response_id"),
                attempt: payload.int("attempt_number"),
                is_compaction: payload.text("kind").is_some_and(|kind| kind.contains("compaction")),
                status: payload.text("status"),
                token_usage: &payload["token_usage"],
            },
        })
    }
}

/// What Codex gives its `notify` program.
pub struct Notice<'a> {
    pub kind: &'a str,
    pub thread_id: Option<&'a str>,
    pub turn_id: Option<&'a str>,
    /// A subagent's notice names none.
    pub client: Option<&'a str>,
    pub cwd: Option<&'a str>,
    pub prompts: &'a [Value],
    pub reply: &'a Value,
}

impl<'a> Notice<'a> {
    pub fn read(payload: &'a Value) -> Result<Notice<'a>, String> {
        Ok(Notice {
            kind: payload.text("type").ok_or("the notify payload has no type")?,
            thread_id: payload.text("thread-id"),
            turn_id: payload.text("turn-id"),
            client: payload.text("client"),
            cwd: payload.text("cwd"),
            prompts: payload.items("input-messages"),
            reply: &payload["last-assistant-message"],
        })
    }

    pub fn ends_turn(&self) -> bool {
        self.kind == TURN_COMPLETE
    }
}

pub fn is_end_of_turn_notice(payload: &Value) -> bool {
    payload["type"] == TURN_COMPLETE && payload.get("hook_event_name").is_none()
}

/// The file is called `rollout-TIME-THREAD.jsonl`. A subagent's thread is not its session.
pub fn names_own_rollout(payload: &Value) -> bool {
    let name = payload.text("transcript_path").and_then(|path| Path::new(path).file_name());
    let is_rollout = name.is_some_and(|name| name.as_encoded_bytes().starts_with(b"rollout-"));
    is_rollout && payload.text("session_id").is_some()
}
