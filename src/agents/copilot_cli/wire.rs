//! Gives Copilot CLI's hook payloads their types.
//!
//! The spelling of an event in the settings picks one of two dialects. Its own is in camel case and
//! names no event. The other imitates Claude Code's, and is what that agent's hooks get.

use std::borrow::Cow;

use serde_json::Value;

use super::TRANSCRIPT;
use super::tools::own_name;
use crate::enrich::json::{self, Lenient};
use crate::model::record::event_type;
use crate::model::record::time::{self, MILLI, Nanos};

/// It fires for every call that a rule could concern, whether or not anyone is asked.
pub const PERMISSION_CHECK: &str = "PermissionCheck";
pub const ERROR_OCCURRED: &str = "ErrorOccurred";
pub const NOTIFICATION: &str = "Notification";
pub const PRE_COMPACT: &str = "PreCompact";

/// A key that gives away the event of a payload that names none. The first that is there holds.
const TELLING_KEYS: &[(&str, &str)] = &[
    ("permissionSuggestions", PERMISSION_CHECK),
    ("serverName", "PreMcpToolCall"),
    ("toolResult", event_type::POST_TOOL),
    ("errorContext", ERROR_OCCURRED),
    ("toolName", event_type::PRE_TOOL),
    ("transformedPrompt", "UserPromptTransformed"),
    ("prompt", event_type::PROMPT),
    ("agentName", event_type::SUBAGENT_START),
    ("stopReason", event_type::STOP),
    ("notification_type", NOTIFICATION),
    ("source", event_type::SESSION_START),
    ("reason", event_type::SESSION_END),
    ("trigger", PRE_COMPACT),
];

pub struct Hook<'a> {
    pub event_type: &'a str,
    pub sent_at: Option<Nanos>,
    /// Inside a subagent this is mostly the subagent's id.
    pub session_id: Option<&'a str>,
    pub agent_id: Option<&'a str>,
    pub agent_type: Option<&'a str>,
    pub parent_agent_id: Option<&'a str>,
    pub cwd: Option<&'a str>,
    pub transcript_path: Option<&'a str>,
    pub traceparent: Option<&'a str>,
    pub trigger: Option<&'a str>,
    pub prompt: Option<&'a str>,
    pub message: Option<&'a str>,
    pub tool_name: Option<&'a str>,
    pub input: Cow<'a, Value>,
    pub result_type: Option<&'a str>,
    pub result: &'a str,
    pub error: &'a str,
}

impl<'a> Hook<'a> {
    pub fn read(payload: &'a Value) -> Result<Hook<'a>, String> {
        let result = payload.get("toolResult").unwrap_or(&payload["tool_result"]);
        Ok(Hook {
            event_type: event_type_of(payload).ok_or("the payload is of no known event")?,
            sent_at: time_of(&payload["timestamp"]),
            session_id: payload.any_text(&["sessionId", "session_id"]),
            agent_id: payload.any_text(&["agentId", "agent_id"]),
            agent_type: payload.any_text(&["agentType", "agent_type", "agentName", "agent_name"]),
            parent_agent_id: payload.any_text(&["parentAgentId", "parent_agent_id"]),
            cwd: payload.text("cwd"),
            transcript_path: payload.path("transcriptPath").or(payload.path("transcript_path")),
            traceparent: payload.text("traceparent"),
            trigger: payload.any_text(&["source", "reason", "trigger", "notification_type"]),
            prompt: payload.text("prompt"),
            message: payload.any_text(&["message", "response", "last_assistant_message"]),
            tool_name: payload.any_text(&["toolName", "tool_name"]).map(own_name),
            input: input_of(payload),
            result_type: result.any_text(&["resultType", "result_type"]),
            result: result
                .any_text(&["textResultForLlm", "text_result_for_llm"])
                .unwrap_or_default(),
            error: json::first_text(&payload["error"]),
        })
    }
}

fn event_type_of(payload: &Value) -> Option<&str> {
    let has = |key: &str| payload.get(key).is_some();
    let told = || TELLING_KEYS.iter().find(|(key, _)| has(key)).map(|(_, event)| *event);
    Some(match payload.text("hook_event_name").or_else(told)? {
        event_type::PRE_TOOL if has("error") => event_type::POST_TOOL_FAILURE,
        event_type::SUBAGENT_START if has("stopReason") => event_type::SUBAGENT_STOP,
        event_type::PERMISSION_REQUEST => PERMISSION_CHECK,
        NOTIFICATION if payload["notification_type"] == "permission_prompt" => {
            event_type::PERMISSION_REQUEST
        }
        other => other,
    })
}

fn time_of(timestamp: &Value) -> Option<Nanos> {
    match timestamp.as_i64() {
        Some(millis) => millis.checked_mul(MILLI).filter(|time| *time > 0),
        None => time::from_rfc3339(timestamp.as_str()?),
    }
}

/// Old versions send the arguments as JSON inside a string.
fn input_of(payload: &Value) -> Cow<'_, Value> {
    let keys = ["toolArgs", "tool_input", "toolInput", "arguments"];
    let input = keys.iter().find_map(|key| payload.get(key)).unwrap_or(&Value::Null);
    let inner = input.as_str().and_then(|text| json::parse::<Value>(text.as_bytes(), false).ok());
    inner.map_or(Cow::Borrowed(input), |parsed| Cow::Owned(parsed.value))
}

/// It dates its payloads, names its transcript only when it stops, and gives its calls no id.
pub fn is_own(payload: &Value) -> bool {
    let has = |key: &str| payload.get(key).is_some();
    let is_its_transcript = match payload.get("transcriptPath").or(payload.get("transcript_path")) {
        Some(path) => path.as_str().is_some_and(|path| path.ends_with(TRANSCRIPT)),
        None => !has("tool_use_id"),
    };
    has("timestamp") && (has("sessionId") || has("session_id")) && is_its_transcript
}
