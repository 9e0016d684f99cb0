//! Describes Claude Code. Nothing outside this folder knows its keys, files or wording.

mod database;
mod hooks;
mod native;
mod paths;
mod policy;
mod settings;
mod sources;
mod status_line;
mod tools;
mod transcript;
mod wire;

use super::{Agent, History, Levers, OwedEvent, Payloads, Remedy, Route, Setting, StandIn, Tools};
use crate::agents::kit::history::JsonLines;
use crate::model::event::Lacks;
use crate::model::record::{EventId, Field};
use tools::EDITING_TOOLS;

const TRANSCRIPTS: JsonLines<transcript::Memory> = JsonLines::FORMAT;

pub static AGENT: Agent = Agent {
    flag: "claude-code",
    tool: "claude-code",
    title: "Claude Code",
    program: "claude",
    provider: "anthropic",
    payloads: Payloads {
        is_own: wire::names_own_transcript,
        has_guests: true,
        read_hook: hooks::read,
        variables: &[],
        notify: None,
        keys_after_output: &[
            "tool_use_id",
            "tool_name",
            "hook_event_name",
            "session_id",
            "prompt_id",
            "duration_ms",
        ],
        routes: &[Route {
            path: "/hooks/claude-code",
            takes_notify: false,
            needs_empty_answer: true,
        }],
    },
    history: Some(History {
        folders: paths::history_folders,
        formats: &[&TRANSCRIPTS, &database::OldDatabase],
        followed: Some(&TRANSCRIPTS),
        missing_requests: Some("Claude Code's compactions"),
    }),
    native: Some(native::NATIVE),
    lacks: Lacks::NOTHING,
    recipe: settings::RECIPE,
    sources: sources::SOURCES,
    tools: Tools {
        editing: EDITING_TOOLS,
        reading: &["Read"],
        planning: &["TodoWrite", "TaskCreate", "TaskUpdate"],
        questions: tools::QUESTIONS,
        hosted: &[],
        stand_ins: &[
            StandIn { programs: &["cat", "head", "tail"], tool: "Read", always: true },
            StandIn { programs: &["sed", "awk", "perl", "patch"], tool: "Edit", always: true },
            StandIn { programs: &["curl", "wget"], tool: "WebFetch", always: true },
            StandIn { programs: &["grep", "rg"], tool: "Grep", always: false },
            StandIn { programs: &["find", "fd", "ls"], tool: "Glob", always: false },
        ],
        allow_rules: Ok(tools::ALLOW_RULES),
    },
    levers: Levers {
        project_instructions: "CLAUDE.md",
        user_instructions: "~/.claude/CLAUDE.md",
        compact: "/compact",
        long_cache: Some(setting(r#""promptCacheTtl": "1h""#)),
        early_compaction: Some(setting(r#""autoCompactWindow": 200000"#)),
        bell: Some(setting(r#""preferredNotifChannel": "terminal_bell""#)),
        remedies: &[
            Remedy {
                error_has: "String to replace not found",
                line: "Read the lines that you are about to edit, unless you have just seen them.",
            },
            Remedy {
                error_has: "modified since read",
                line: "After a formatter or a script has run, read a file again before you edit it.",
            },
        ],
    },
    owed_events: &[
        OwedEvent {
            event_type: "TaskCreated",
            after: "a task was created",
            is_owed_for: |call| call.str(Field::ToolName) == "TaskCreate",
        },
        OwedEvent {
            event_type: "TaskCompleted",
            after: "a task was completed",
            is_owed_for: |call| call.str(Field::Trigger) == tools::COMPLETES_TASK,
        },
    ],
    why_no_requests: None,
    worktree_layouts: &[],
};

/// Not tied to a session, because a fork copies earlier requests into its own transcript.
fn request_event_id(request_id: &str) -> EventId {
    EventId::derived(&[AGENT.tool, "request", request_id])
}

const fn setting(text: &'static str) -> Setting {
    Setting { place: "~/.claude/settings.json", text }
}
