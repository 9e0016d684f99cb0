//! Describes GitHub Copilot CLI. Nothing outside this folder knows its keys, files or wording.
//!
//! Its hooks give the times, and have no ids. Its transcript gives the ids, the tokens and the
//! denials, a moment after the hooks.

mod hooks;
mod settings;
mod sources;
mod tools;
mod transcript;
mod wire;

use std::path::PathBuf;

use super::{Agent, History, Levers, Native, NativePolicy, Payloads, StandIn, Tools};
use crate::agents::kit::history::{JsonLines, places};
use crate::agents::kit::install::Places;
use crate::model::event::Lacks;

const METADATA: &str = "\
    github.copilot.cost github.copilot.current_tokens github.copilot.error_status_code \
    github.copilot.hook.duration github.copilot.hook.invocation_id github.copilot.interaction_id \
    github.copilot.messages_length github.copilot.server_duration github.copilot.token_limit \
    github.copilot.turn_count github.copilot.turn_id";

pub static AGENT: Agent = Agent {
    flag: "copilot-cli",
    tool: "copilot-cli",
    title: "Copilot CLI",
    program: "copilot",
    provider: "github",
    payloads: Payloads {
        is_own: wire::is_own,
        has_guests: true,
        read_hook: hooks::read,
        // The last tells the user's hooks from a project's, which get the same events.
        variables: &["HOME", FOLDER_VARIABLE, "COPILOT_HOOK_DIR"],
        notify: None,
        keys_after_output: &[],
        routes: &[],
    },
    history: Some(History {
        folders: history_folders,
        formats: &[&TRANSCRIPTS, &transcript::EarlySessions, &transcript::SessionStore],
        followed: Some(&TRANSCRIPTS),
        missing_requests: None,
    }),
    native: Some(NATIVE),
    lacks: Lacks::ALL,
    recipe: settings::RECIPE,
    sources: sources::SOURCES,
    tools: Tools {
        editing: tools::WORDING.editing_tools,
        reading: &["view"],
        planning: &["update_todo", "report_intent"],
        questions: tools::QUESTIONS,
        hosted: &[],
        stand_ins: &[
            StandIn { programs: &["cat", "head", "tail"], tool: "view", always: true },
            StandIn { programs: &["sed", "awk", "perl", "patch"], tool: "edit", always: false },
            StandIn { programs: &["curl", "wget"], tool: "web_fetch", always: false },
            StandIn { programs: &["grep", "rg"], tool: "grep", always: false },
            StandIn { programs: &["find", "fd", "ls"], tool: "glob", always: false },
        ],
        allow_rules: Ok(tools::ALLOW_RULES),
    },
    levers: Levers { user_instructions: "~/.copilot/copilot-instructions.md", ..Levers::COMMON },
    owed_events: &[],
    why_no_requests: Some(
        "an old Copilot CLI gives only a sum for each run, which belongs to no turn; upgrade it",
    ),
    worktree_layouts: &[r"/copilot-worktrees/([^/]+)/"],
};

/// Old versions went by the variables for a user's state and config, if those were set.
fn history_folders(places: &Places) -> Vec<PathBuf> {
    let mut homes = vec![places.user.clone()];
    homes.extend(places::in_base_folders("XDG_STATE_HOME", &[".local/state"], USUAL_FOLDER));
    homes.extend(places::in_base_folders("XDG_CONFIG_HOME", &[".config"], USUAL_FOLDER));
    let names = [SESSIONS_FOLDER, "history-session-state", SESSION_STORE];
    homes.iter().flat_map(|home| names.map(|name| home.join(name))).collect()
}

const FOLDER_VARIABLE: &str = "COPILOT_HOME";
const USUAL_FOLDER: &str = ".copilot";
const SESSIONS_FOLDER: &str = "session-state";
const SESSION_STORE: &str = "session-store.db";
const TRANSCRIPT: &str = "events.jsonl";
const TRANSCRIPTS: JsonLines<transcript::Memory> = JsonLines::FORMAT;

/// It sends traces and metrics, which say nothing that its transcript lacks.
const NATIVE: Native = Native {
    service: "github-copilot",
    states_version: true,
    thread_attribute: "gen_ai.conversation.id",
    other_thread_attributes: &[],
    events: &[],
    read: |_, _, _| Vec::new(),
    policy: NativePolicy {
        metric_labels: &["gen_ai.request.model", "gen_ai.tool.name"],
        names: &[
            "service.version",
            "error.type",
            "gen_ai.operation.name",
            "gen_ai.provider.name",
            "gen_ai.agent.name",
            "gen_ai.token.type",
            "gen_ai.tool.name",
            "gen_ai.tool.type",
            "gen_ai.response.finish_reasons",
            "github.copilot.initiator",
            "github.copilot.permission.kind",
            "github.copilot.permission.result",
        ],
        metadata: METADATA,
        ..NativePolicy::CLOSED
    },
};
