//! Describes Cursor, both the editor and its CLI. Nothing outside this folder knows its keys, files
//! or wording.
//!
//! It is built from Cursor's documentation and from payloads that people have published. It has not
//! been run with Cursor itself.

mod history;
mod hooks;
mod settings;
mod sources;
mod tools;

use super::{Agent, History, Levers, Payloads, StandIn, Tools};
use crate::model::event::Lacks;

pub static AGENT: Agent = Agent {
    flag: "cursor",
    tool: "cursor",
    title: "Cursor",
    program: "cursor-agent",
    provider: "cursor",
    payloads: Payloads {
        is_own: |payload| payload.get("cursor_version").is_some(),
        has_guests: false,
        read_hook: hooks::read,
        variables: &[],
        notify: None,
        keys_after_output: &["tool_use_id", "hook_event_name", "cursor_version", "duration"],
        routes: &[],
    },
    history: Some(History {
        folders: history::folders,
        formats: history::FORMATS,
        followed: None,
        missing_requests: None,
    }),
    native: None,
    lacks: Lacks::NOTHING,
    recipe: settings::RECIPE,
    sources: sources::SOURCES,
    tools: Tools {
        editing: tools::WORDING.editing_tools,
        reading: &["Read", "read_file", "read_file_v2"],
        planning: &["TodoWrite", "todo_write"],
        questions: &["AskQuestion"],
        hosted: &[],
        stand_ins: &[
            StandIn { programs: &["cat", "head", "tail"], tool: "Read", always: true },
            StandIn { programs: &["grep", "rg"], tool: "Grep", always: true },
        ],
        allow_rules: Err("hooktel knows no rules for this agent"),
    },
    levers: Levers { compact: "/summarize", ..Levers::COMMON },
    owed_events: &[],
    why_no_requests: Some("Cursor counts tokens only in its editor, so nothing can fill these in"),
    worktree_layouts: &[r"/\.cursor/worktrees/([^/]+)/[^/]+"],
};
