//! Codex CLI.

mod hooks;
mod native;
mod notify;
mod outcomes;
mod rollout;
mod trust;
mod wiring;

use std::path::Path;

pub use rollout::Memory;
use serde_json::Value;

use super::json::Lenient;

use super::usage::Usage;
use super::{Agent, StandIn};
use crate::record::{EventId, Field, Record};

pub static AGENT: Agent = Agent {
    flag: "codex",
    tool: "codex-cli",
    title: "Codex",
    program: "codex",
    provider: "openai",
    native_service: "codex",
    native_thread: "conversation.id",
    native_events: &[
        "codex.sse_event",
        "codex.websocket_event",
        "codex.api_request",
        "codex.skill_invocation",
        "codex.tool_decision",
        "codex.tool_result",
    ],
    editing_tools: &["apply_patch"],
    hosted_tools: &[rollout::WEB_SEARCH, rollout::IMAGE_GENERATION],
    other_events: &[],
    stand_ins: &[StandIn {
        programs: &["sed", "awk", "perl", "patch"],
        tool: "apply_patch",
        always: true,
    }],
    read_hook: hooks::read,
    read_notify: Some(notify::read),
    read_native: native::read,
    read_row: rollout::read,
    read_head: rollout::read_head,
    find_transcript: |_| None,
    launch_folder: |_, _| None,
    is_own_transcript,
    transcript_folders: &["sessions", "archived_sessions"],
    wiring: wiring::WIRING,
};

/// The file is called `rollout-TIME-THREAD.jsonl`. A subagent's thread is not its session.
fn is_own_transcript(path: &Path, _session_id: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"rollout-"))
}

/// The id of a record that exists once for `key` in its thread. A subagent is a thread of its own.
fn id_in_thread(record: &Record, kind: &str, key: &str) -> EventId {
    EventId::derived(&[
        AGENT.tool,
        record.text(Field::AgentId).unwrap_or(record.str(Field::SessionId)),
        kind,
        key,
    ])
}

fn usage(counts: &Value, keys: [&str; 4]) -> Usage {
    usage_of(keys.map(|key| counts.int(key).unwrap_or(0)))
}

/// Codex counts cached tokens as input too.
fn usage_of([input, output, cache_read, cache_write]: [i64; 4]) -> Usage {
    Usage {
        input: input - cache_read - cache_write,
        output,
        cache_read,
        cache_write,
        ..Usage::default()
    }
}

const USAGE_KEYS: [&str; 4] =
    ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"];
