//! Codex CLI.

mod hooks;
mod native;
mod notify;
mod rollout;
mod trust;
mod wiring;

use std::path::Path;

use serde_json::Value;

use super::json::Lenient;
use super::tools::{mentions, number_after};
use super::usage::Usage;
use super::{Agent, Decoder, StandIn};
use crate::record::{EventId, Field, Outcome, Record};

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
    stand_ins: &[StandIn {
        programs: &["sed", "awk", "perl", "patch"],
        tool: "apply_patch",
        always: true,
    }],
    read_hook: hooks::read,
    read_notify: Some(notify::read),
    read_native: native::read,
    read_row: rollout::read,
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

/// Codex counts cached tokens as input too.
fn usage(counts: &Value, keys: [&str; 4]) -> Usage {
    let [input, output, cache_read, cache_write] = keys.map(|key| counts.int(key).unwrap_or(0));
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

/// Reads an outcome from the text that the model got. Says whether it states one.
fn close_by_wording(decoder: &Decoder, record: &mut Record, text: &str) -> bool {
    // The command's own output follows the header, and may say anything.
    let (header, output) = text.split_once("\nOutput:").unwrap_or((text, ""));
    match number_after(header, "Process exited with code ")
        .or_else(|| number_after(header, "Exit code: "))
    {
        Some(code) => close_by_exit_code(decoder, record, code, output),
        None if mentions(header, &["rejected(", "rejected by user"]) => {
            record.close_with(Outcome::Denied)
        }
        None if mentions(header, &["aborted by user"]) => record.close_with(Outcome::Interrupted),
        None if mentions(
            header,
            &["verification failed", "exec_command failed", "failed to parse"],
        ) =>
        {
            decoder.fail_call(record, text, None)
        }
        None => return false,
    }
    true
}

fn close_by_exit_code(decoder: &Decoder, record: &mut Record, code: i64, output: &str) {
    match code {
        0 => {
            record.close_with(Outcome::Ok);
            record.set(Field::ExitCode, code);
        }
        // Codex ended the process itself, as it does with one that outlives the session.
        -1 => record.close_with(Outcome::Abandoned),
        _ => decoder.fail_call(record, output, Some(code)),
    }
}
