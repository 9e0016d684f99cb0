//! Claude Code.

mod hooks;
mod native;
mod transcript;
mod wiring;

use std::path::Path;

use super::{Agent, StandIn};
use crate::record::EventId;

pub static AGENT: Agent = Agent {
    flag: "claude-code",
    tool: "claude-code",
    title: "Claude Code",
    program: "claude",
    provider: "anthropic",
    native_service: "claude-code",
    native_thread: "session.id",
    native_events: &["api_request", "api_error", "tool_decision", "tool_result"],
    editing_tools: &["Edit", "MultiEdit", "Write", "NotebookEdit"],
    stand_ins: &[
        StandIn { programs: &["cat", "head", "tail"], tool: "Read", always: true },
        StandIn { programs: &["sed", "awk", "perl", "patch"], tool: "Edit", always: true },
        StandIn { programs: &["curl", "wget"], tool: "WebFetch", always: true },
        StandIn { programs: &["grep", "rg"], tool: "Grep", always: false },
        StandIn { programs: &["find", "fd", "ls"], tool: "Glob", always: false },
    ],
    read_hook: hooks::read,
    read_notify: None,
    read_native: native::read,
    read_row: transcript::read,
    is_own_transcript,
    transcript_folders: &["projects"],
    wiring: wiring::WIRING,
};

/// Not tied to a session, because a fork copies earlier requests into its own transcript.
fn request_event_id(request_id: &str) -> EventId {
    EventId::derived(&[AGENT.tool, "request", request_id])
}

/// The path ends in `projects/PROJECT/SESSION.jsonl`.
fn is_own_transcript(path: &Path, session_id: &str) -> bool {
    let in_projects = path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("projects"));
    in_projects && path.file_stem().is_some_and(|name| name == session_id)
}
