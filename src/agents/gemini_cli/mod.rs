//! Describes Gemini CLI. Nothing outside this folder knows its keys, files or wording.
//!
//! Its hooks give the times, and have no ids. Its chat files give the ids, the tokens, and the
//! calls for which no hook fires.

mod chat;
mod hooks;
mod native;
mod outcomes;
mod settings;
mod sources;
mod tools;
mod trust;

use super::{Agent, History, Levers, Payloads, StandIn, Tools};
use crate::model::event::{Lacks, Usage};

pub static AGENT: Agent = Agent {
    flag: "gemini-cli",
    tool: "gemini-cli",
    title: "Gemini CLI",
    program: "gemini",
    provider: "gcp.gemini",
    payloads: Payloads {
        is_own: hooks::is_own,
        has_guests: false,
        read_hook: hooks::read,
        variables: &[],
        notify: None,
        keys_after_output: &[],
        routes: &[],
    },
    history: Some(History {
        folders: chat::history_folders,
        formats: &[&chat::LINES, &chat::Documents],
        followed: Some(&chat::LINES),
        missing_requests: Some("Gemini CLI's routing and compression"),
    }),
    native: Some(native::NATIVE),
    lacks: Lacks::ALL,
    recipe: settings::RECIPE,
    sources: sources::SOURCES,
    tools: Tools {
        editing: tools::WORDING.editing_tools,
        reading: &["read_file"],
        planning: &["write_todos"],
        questions: &["ask_user", "exit_plan_mode"],
        hosted: &[],
        stand_ins: &[
            StandIn { programs: &["cat", "head", "tail"], tool: "read_file", always: true },
            StandIn { programs: &["sed", "awk", "perl", "patch"], tool: "replace", always: true },
            StandIn { programs: &["curl", "wget"], tool: "web_fetch", always: true },
            StandIn { programs: &["grep", "rg"], tool: "grep_search", always: false },
            StandIn { programs: &["find", "fd", "ls"], tool: "glob", always: true },
        ],
        allow_rules: Ok(tools::ALLOW_RULES),
    },
    levers: Levers {
        project_instructions: "GEMINI.md",
        user_instructions: "~/.gemini/GEMINI.md",
        compact: "/compress",
        ..Levers::COMMON
    },
    owed_events: &[],
    why_no_requests: None,
    worktree_layouts: &[],
};

/// A request's tokens as the Gemini API counts them.
struct Tokens {
    /// It includes `cached`.
    prompt: i64,
    cached: i64,
    /// What the provider's own tools added to the prompt.
    of_tools: i64,
    /// It leaves out `thoughts`.
    reply: i64,
    thoughts: i64,
}

impl Tokens {
    fn usage(self) -> Usage {
        Usage {
            input: self.prompt - self.cached + self.of_tools,
            output: self.reply + self.thoughts,
            cache_read: self.cached,
            ..Usage::default()
        }
    }
}
