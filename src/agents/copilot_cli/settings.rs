//! Gives Copilot CLI a hooks file of hooktel's own, removes it, and inspects its settings.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::wire::{ERROR_OCCURRED, PRE_COMPACT};
use super::{AGENT, FOLDER_VARIABLE, USUAL_FOLDER};
use crate::agents::kit::install::hook_groups::{HookGroups, Layout, Style};
use crate::agents::kit::install::{
    Dialect, Events, Fault, Folder, Guard, Inspection, MovedBy, Options, Places, Plan, Recipe,
    Scope, StatusLine, Traits, mcp_server, read_json,
};
use crate::agents::kit::status::{Origin, Status, amount};
use crate::enrich::json::Lenient;
use crate::model::record::event_type::{
    PERMISSION_REQUEST, POST_TOOL, POST_TOOL_FAILURE, PRE_TOOL, PROMPT, SESSION_END, SESSION_START,
    STOP, SUBAGENT_START, SUBAGENT_STOP,
};
use crate::system::config::environment::variable;
use crate::system::platform;

/// `permissionRequest` is left out. It fires even when nobody is asked, and can deny a call.
const OWN_NAMES: &[(&str, &str)] = &[
    (SESSION_START, "sessionStart"),
    (PROMPT, "userPromptSubmitted"),
    (PRE_TOOL, "preToolUse"),
    (PERMISSION_REQUEST, "notification"),
    (POST_TOOL, "postToolUse"),
    (POST_TOOL_FAILURE, "postToolUseFailure"),
    (SUBAGENT_START, "subagentStart"),
    (SUBAGENT_STOP, "subagentStop"),
    (ERROR_OCCURRED, "errorOccurred"),
    (PRE_COMPACT, "preCompact"),
    (STOP, "agentStop"),
    (SESSION_END, "sessionEnd"),
];

pub const RECIPE: Recipe = Recipe {
    folder: Folder { usual: USUAL_FOLDER, moved_by: MovedBy::OwnPath(FOLDER_VARIABLE) },
    // Only its environment can switch that on.
    is_native_by_default: false,
    events: Events {
        all: &[
            SESSION_START,
            PROMPT,
            PRE_TOOL,
            PERMISSION_REQUEST,
            POST_TOOL,
            POST_TOOL_FAILURE,
            SUBAGENT_START,
            SUBAGENT_STOP,
            ERROR_OCCURRED,
            PRE_COMPACT,
            STOP,
            SESSION_END,
        ],
        withheld: &[],
        strict_versions: None,
    },
    traits: Traits { status_line: Some(&STATUS_LINE), ..Traits::USUAL },
    hooks_file,
    add_hooks: |places, options, plan| HOOKS.install(places, options, plan),
    remove_hooks: |places, scope, plan| {
        STATUS_LINE.remove(places, scope, plan)?;
        HOOKS.uninstall(places, scope, plan)
    },
    add_extras,
    remove_extras,
    inspect,
};

static HOOKS: HookGroups = HookGroups {
    flag: AGENT.flag,
    title: AGENT.title,
    program: AGENT.program,
    recipe: &AGENT.recipe,
    // It denies a call whose `preToolUse` hook fails.
    style: Style { layout: Layout::Flat, timeout: 5, guard: Guard::Group, keeps_old_guard: false },
    own_names: OWN_NAMES,
    dialect: Dialect::Plain,
};

static STATUS_LINE: StatusLine = StatusLine {
    files: |places| vec![(Scope::User, places.user.join("settings.json"))],
    read: read_status,
};

/// It tells no cost in money, and nothing of a cache or a plan.
fn read_status(input: &Value) -> Status {
    let session_id = input.text("session_id").map(str::to_owned);
    Status {
        origin: Origin { session_id, ..Origin::default() },
        // Its `used_percentage` counts only the last request's tokens.
        context_percent: amount(&input["context_window"]["current_context_used_percentage"]),
        ..Status::default()
    }
}

const HOW_TO_TRUST: &str = "trust this folder when Copilot CLI asks, or give it --trust-folder, \
    because it skips a project's hooks in an untrusted folder";

fn hooks_file(places: &Places, scope: Scope) -> PathBuf {
    match scope {
        Scope::User => places.user.join("hooks/hooktel.json"),
        Scope::Project | Scope::Local => places.project.join(".github/hooks/hooktel.json"),
        // Unlike the managed settings, this is in the same place on macOS.
        Scope::Managed => "/etc/github-copilot/policy.d/hooktel.json".into(),
    }
}

fn mcp_file(places: &Places) -> PathBuf {
    places.user.join("mcp-config.json")
}

fn add_extras(places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
    if options.native.is_some() {
        plan.note(
            "Copilot CLI sends native telemetry only where OTEL_EXPORTER_OTLP_ENDPOINT says, so \
             that was not wired. Its tokens come from its transcripts.",
        );
    }
    if options.mcp {
        let arguments = options.arguments(&["mcp"]);
        let entry =
            json!({"type": "local", "command": options.program, "args": arguments, "tools": ["*"]});
        mcp_server::register(plan, &mcp_file(places), "mcpServers", &entry)?;
    }
    Ok(())
}

fn remove_extras(places: &Places, plan: &mut Plan) -> Result<()> {
    mcp_server::unregister(plan, &mcp_file(places), "mcpServers")
}

fn inspect(places: &Places) -> Inspection {
    let mut inspection = Inspection::default();
    let mut files = HOOKS.inspect(places, &mut inspection);
    for file in [
        places.user.join("config.json"),
        places.user.join("settings.json"),
        places.project.join(".github/copilot/settings.json"),
        places.project.join(".github/copilot/settings.local.json"),
    ] {
        let settings = inspection.unless_broken(read_json(&file));
        files.push((file, settings));
    }
    let policy_file = platform::administrators_folder("github-copilot", "GitHubCopilot")
        .join("managed-settings.json");
    if inspection.unless_broken(read_json(&policy_file)).is_true("allowManagedHooksOnly") {
        inspection.allow_managed_hooks_only(&policy_file, "allowManagedHooksOnly");
    }
    let can_be_disabled = !inspection.has_managed_hooks();
    for (file, _) in files.iter().filter(|(_, it)| can_be_disabled && it.is_true("disableAllHooks"))
    {
        let cause = format!("{} sets disableAllHooks", file.display());
        inspection.obstacles.push(Fault::new(cause, "remove that setting"));
    }
    let mut own_files = files.iter().filter(|(file, _)| file.starts_with(&places.user));
    let is_trusted = variable("COPILOT_ALLOW_ALL").is_some_and(|value| value == "true")
        || own_files.any(|(_, settings)| trusts(settings, &places.project));
    for hook in inspection.hooks.iter_mut().filter(|hook| hook.scope.is_in_project() && !is_trusted)
    {
        hook.how_to_trust = Some(HOW_TO_TRUST);
    }
    inspection
}

fn trusts(settings: &Value, project: &Path) -> bool {
    let folders = settings.items("trustedFolders").iter().chain(settings.items("trusted_folders"));
    // On macOS even `/tmp` is a link, and a working directory is known by its real path.
    let real_path = |folder: &str| Path::new(folder).canonicalize().unwrap_or(folder.into());
    folders.filter_map(Value::as_str).any(|folder| project.starts_with(real_path(folder)))
}
