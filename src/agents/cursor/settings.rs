//! Puts hooktel into Cursor's `hooks.json`, takes it out, and inspects that file.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::AGENT;
use crate::agents::kit::install::hook_groups::{HookGroups, Layout, Style};
use crate::agents::kit::install::{
    Dialect, Events, Folder, Guard, Inspection, MovedBy, Options, Places, Plan, Recipe, Scope,
    Traits, mcp_server,
};
use crate::model::record::event_type::{
    POST_TOOL, POST_TOOL_FAILURE, SESSION_END, SESSION_START, STOP, SUBAGENT_STOP,
};
use crate::system::platform;

/// It names the server of an MCP call, which the call's own events do not.
const AFTER_MCP: &str = "AfterMCPExecution";

/// None of these can block anything. Both ends of a call repeat its input and give its duration.
pub const OWN_NAMES: &[(&str, &str)] = &[
    (SESSION_START, "sessionStart"),
    (POST_TOOL, "postToolUse"),
    (POST_TOOL_FAILURE, "postToolUseFailure"),
    (AFTER_MCP, "afterMCPExecution"),
    (SUBAGENT_STOP, "subagentStop"),
    (STOP, "stop"),
    (SESSION_END, "sessionEnd"),
];

/// The documented events that are not installed.
const OTHER_EVENTS: &[&str] = &[
    "beforeSubmitPrompt",
    "preToolUse",
    "subagentStart",
    "beforeMCPExecution",
    "beforeShellExecution",
    "afterShellExecution",
    "beforeReadFile",
    "afterFileEdit",
    "preCompact",
    "afterAgentResponse",
    "afterAgentThought",
    "workspaceOpen",
    "beforeTabFileRead",
    "afterTabFileEdit",
];

pub const RECIPE: Recipe = Recipe {
    folder: Folder { usual: ".cursor", moved_by: MovedBy::Nothing },
    is_native_by_default: false,
    events: Events {
        all: &[
            SESSION_START,
            POST_TOOL,
            POST_TOOL_FAILURE,
            AFTER_MCP,
            SUBAGENT_STOP,
            STOP,
            SESSION_END,
        ],
        withheld: &[],
        strict_versions: None,
    },
    traits: Traits { sends_here_document: true, ..Traits::USUAL },
    hooks_file,
    add_hooks: |places, options, plan| HOOKS.install(places, options, plan),
    remove_hooks: |places, scope, plan| HOOKS.uninstall(places, scope, plan),
    add_extras,
    remove_extras,
    inspect,
};

static HOOKS: HookGroups = HookGroups {
    flag: AGENT.flag,
    title: AGENT.title,
    program: AGENT.program,
    recipe: &AGENT.recipe,
    style: Style {
        layout: Layout::Flat,
        timeout: 5,
        guard: Guard::ThroughSh,
        keeps_old_guard: false,
    },
    own_names: OWN_NAMES,
    dialect: Dialect::Plain,
};

fn hooks_file(places: &Places, scope: Scope) -> PathBuf {
    match scope {
        Scope::User => places.user.join("hooks.json"),
        Scope::Project | Scope::Local => places.project.join(".cursor/hooks.json"),
        Scope::Managed => platform::administrators_folder("cursor", "Cursor").join("hooks.json"),
    }
}

fn mcp_file(places: &Places) -> PathBuf {
    places.user.join("mcp.json")
}

fn add_extras(places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
    if options.mcp {
        let entry = json!({"command": options.program, "args": options.arguments(&["mcp"])});
        mcp_server::register(plan, &mcp_file(places), "mcpServers", &entry)?;
    }
    Ok(())
}

fn remove_extras(places: &Places, plan: &mut Plan) -> Result<()> {
    mcp_server::unregister(plan, &mcp_file(places), "mcpServers")
}

/// A later version may know more events, so an unknown one is cause for advice and no failure.
fn inspect(places: &Places) -> Inspection {
    let mut inspection = Inspection::default();
    let is_known = |event: &str| {
        OTHER_EVENTS.contains(&event) || OWN_NAMES.iter().any(|(_, own)| *own == event)
    };
    for (file, settings) in HOOKS.inspect(places, &mut inspection) {
        let mut events = settings["hooks"].as_object().into_iter().flat_map(|hooks| hooks.keys());
        if let Some(unknown) = events.find(|event| !is_known(event)) {
            inspection.advice = Some(format!(
                "Cursor's CLI ignores all of {} if it does not know the event {unknown:?}; check its spelling",
                file.display()
            ));
        }
    }
    if inspection.hooks.iter().all(|hook| hook.scope.is_in_project()) {
        let advice = "Cursor runs a project's hooks only in a workspace that you have trusted";
        inspection.advice.get_or_insert(advice.to_owned());
    }
    inspection
}
