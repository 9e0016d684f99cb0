//! Describes OpenCode. Nothing outside this folder knows its keys, files or wording.
//!
//! It has no command hooks, so `plugin.js` runs one for each event that matters. The plugin and the
//! histories give the same messages and parts, which the same code reads.

mod calls;
mod history;
mod hooks;
mod managed;
mod replies;
mod servers;
mod settings;
mod sources;

use super::{Agent, History, Levers, Native, NativePolicy, Payloads, StandIn, Tools};
use crate::model::event::Lacks;

const METADATA: &str = "\
    ai.model.id ai.response.id ai.response.msToFinish ai.response.msToFirstChunk ai.usage.* \
    message.id";

pub static AGENT: Agent = Agent {
    flag: "opencode",
    tool: "opencode",
    title: "OpenCode",
    program: "opencode",
    provider: "opencode",
    payloads: Payloads {
        is_own: |payload| payload.get(hooks::EVENT_KEY).is_some(),
        has_guests: false,
        read_hook: hooks::read,
        variables: &[],
        notify: None,
        keys_after_output: &[],
        routes: &[],
    },
    history: Some(History {
        folders: history::folders,
        formats: history::FORMATS,
        followed: None,
        missing_requests: None,
    }),
    native: Some(NATIVE),
    lacks: Lacks::NOTHING,
    recipe: settings::RECIPE,
    sources: sources::SOURCES,
    tools: Tools {
        editing: calls::WORDING.editing_tools,
        reading: &["read"],
        planning: &["todowrite"],
        questions: &["question", "plan_exit"],
        hosted: &[],
        stand_ins: &[
            StandIn { programs: &["cat", "head", "tail"], tool: "read", always: true },
            StandIn { programs: &["sed", "awk", "perl", "patch"], tool: "edit", always: false },
            StandIn { programs: &["curl", "wget"], tool: "webfetch", always: true },
            StandIn { programs: &["grep", "rg"], tool: "grep", always: true },
            StandIn { programs: &["find", "fd", "ls"], tool: "glob", always: true },
        ],
        allow_rules: Ok(calls::ALLOW_RULES),
    },
    levers: Levers { user_instructions: "~/.config/opencode/AGENTS.md", ..Levers::COMMON },
    owed_events: &[],
    why_no_requests: None,
    worktree_layouts: &[],
};

/// It exits without sending its last batch, so nothing is counted from its telemetry.
const NATIVE: Native = Native {
    service: "opencode",
    states_version: true,
    thread_attribute: "session.id",
    other_thread_attributes: &[],
    events: &[],
    read: |_, _, _| Vec::new(),
    policy: NativePolicy {
        is_noisy: true,
        keep_spans: &["Tool.execute", "ai.streamText.doStream"],
        full_attributes: &[
            "ai.prompt*",
            "ai.request.headers.*",
            "ai.response.text",
            "ai.response.toolCalls",
        ],
        names: &["service.version", "tool.name", "modelID", "providerID", "gen_ai.system"],
        metadata: METADATA,
        ..NativePolicy::CLOSED
    },
};
