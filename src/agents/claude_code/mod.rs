//! Claude Code.

mod hooks;
mod native;
mod transcript;
mod wiring;

use std::path::{Path, PathBuf};

pub use transcript::Memory;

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
    hosted_tools: &[],
    other_events: &[
        "PreCompact",
        "PostCompact",
        "PreModelSwitch",
        "MessageDisplay",
        "FileChanged",
        "WorktreeCreate",
        "WorktreeRemove",
    ],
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
    read_head: transcript::read_head,
    find_transcript: find_subagents_transcript,
    launch_folder,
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

/// A subagent's transcript is expected at `SESSION/subagents/agent-ID.jsonl`. A workflow's agents
/// have theirs further down, and old versions keep it beside the session's.
fn find_subagents_transcript(expected: &Path) -> Option<PathBuf> {
    let name = expected.file_name()?;
    let subagents = expected.parent().filter(|folder| folder.ends_with("subagents"))?;
    let beside_session = subagents.parent()?.with_file_name(name);
    if beside_session.exists() {
        return Some(beside_session);
    }
    let entries = walkdir::WalkDir::new(subagents).max_depth(2).into_iter().flatten();
    entries
        .filter(|entry| entry.file_type().is_dir())
        .map(|folder| folder.path().join(name))
        .find(|path| path.exists())
}

/// A transcript's folder is named after the one in which its session began, with a dash for all
/// that is no letter or digit.
fn launch_folder<'a>(cwd: &'a str, transcript: &Path) -> Option<&'a str> {
    let name = transcript.parent()?.file_name()?.to_str()?;
    let start = cwd.get(..name.len())?;
    let dashed = start.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    (dashed == name).then_some(start)
}
