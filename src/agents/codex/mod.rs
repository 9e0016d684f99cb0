//! Describes Codex CLI. Nothing outside this folder knows its keys, files or wording.

mod hooks;
mod native;
mod notify;
mod outcomes;
mod prompts;
mod rollout;
mod settings;
mod sources;
mod tools;
mod trust;
mod wire;

use std::path::PathBuf;

use serde_json::Value;

use super::{Agent, History, Levers, Notify, Payloads, Remedy, Route, Setting, StandIn, Tools};
use crate::agents::kit::history::{JsonLines, places};
use crate::agents::kit::install::Places;
use crate::enrich::json::Lenient;
use crate::model::event::{Lacks, Learned, Place, Usage};
use crate::model::record::EventId;

const ROLLOUTS: JsonLines<rollout::Memory> = JsonLines::FORMAT;

pub static AGENT: Agent = Agent {
    flag: "codex",
    tool: "codex-cli",
    title: "Codex",
    program: "codex",
    provider: "openai",
    payloads: Payloads {
        is_own: wire::names_own_rollout,
        has_guests: true,
        read_hook: hooks::read,
        variables: &[],
        notify: Some(Notify { is_own: wire::is_end_of_turn_notice, read: notify::read }),
        keys_after_output: &[
            "tool_use_id",
            "tool_name",
            "hook_event_name",
            "session_id",
            "turn_id",
        ],
        routes: &[Route { path: "/codex/notify", takes_notify: true, needs_empty_answer: false }],
    },
    history: Some(History {
        folders: history_folders,
        formats: &[&ROLLOUTS, &rollout::Documents],
        followed: Some(&ROLLOUTS),
        missing_requests: None,
    }),
    native: Some(native::NATIVE),
    lacks: Lacks::NOTHING,
    recipe: settings::RECIPE,
    sources: sources::SOURCES,
    tools: Tools {
        editing: tools::WORDING.editing_tools,
        reading: &[],
        planning: &["update_plan"],
        questions: tools::QUESTIONS,
        hosted: &[rollout::WEB_SEARCH, rollout::IMAGE_GENERATION],
        stand_ins: &[StandIn {
            programs: &["sed", "awk", "perl", "patch"],
            tool: "apply_patch",
            always: true,
        }],
        allow_rules: Err("a rule would also let it run outside the sandbox"),
    },
    levers: Levers {
        user_instructions: "~/.codex/AGENTS.md",
        early_compaction: Some(Setting {
            place: "~/.codex/config.toml, above its first table",
            text: "model_auto_compact_token_limit = 200000",
        }),
        remedies: &[Remedy {
            error_has: "Failed to find expected lines",
            line: "Copy a patch's context lines from the file as it is now, read as UTF-8 (in PowerShell, with `-Encoding UTF8`), and keep each hunk small.",
        }],
        ..Levers::COMMON
    },
    owed_events: &[],
    why_no_requests: None,
    // It keeps them in its own folder, under a short id.
    worktree_layouts: &[
        r"/\.codex/worktrees/[^/]+/([^/]+)",
        r"codex[^/]*/worktrees/[0-9a-f]{4}[^/]*/([^/]+)",
        // The desktop app makes a folder for each chat that has no project.
        r"/Documents/(Codex)/20[0-9]{2}-",
    ],
};

/// Editors and packages that bring their own Codex give it a folder of its own.
fn history_folders(places: &Places) -> Vec<PathBuf> {
    let mut homes = places::listed_in(&places.user);
    homes.extend(places::in_home(&[
        "Library/Developer/Xcode/CodingAssistant/codex",
        "snap/codex/current",
    ]));
    let caches = [".cache", ".local/share", "Library/Caches", "AppData/Local"];
    homes.extend(places::in_base_folders("XDG_CACHE_HOME", &caches, "JetBrains/*/aia/codex"));
    homes.iter().flat_map(|home| [home.join("sessions"), home.join("archived_sessions")]).collect()
}

/// The id of a record that exists once for `key` in its thread. A subagent is a thread of its own.
fn id_in_thread(place: &Place, kind: &str, key: &str) -> EventId {
    EventId::derived(&[AGENT.tool, thread_of(place), kind, key])
}

fn thread_of(place: &Place) -> &str {
    place.subagent.as_deref().unwrap_or(place.session.or_empty())
}

fn usage(counts: &Value, keys: [&str; 4]) -> Usage {
    usage_of(keys.map(|key| counts.count(key)))
}

/// Codex counts cached tokens as input too.
fn usage_of([input, output, cache_read, cache_write]: [i64; 4]) -> Usage {
    Usage::of_whole_prompt(input, output, cache_read, cache_write)
}
