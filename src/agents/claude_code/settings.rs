//! Puts hooktel into Claude Code's settings files, takes it out, and inspects them.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jsonc_parser::cst::CstObject;
use semver::Version;
use serde_json::{Value, json};

use super::{AGENT, policy, status_line};
use crate::agents::kit::install::hook_groups::{self, HookGroups, Layout, Style};
use crate::agents::kit::install::{
    Added, Dialect, Events, Folder, Guard, Inspection, MovedBy, NativeSetting, NativeTarget,
    Options, Places, Plan, Recipe, Scope, StatusLine, StrictVersions, Traits, Withheld, mcp_server,
    read_json,
};
use crate::enrich::json::Lenient;
use crate::system::config::environment::variable;

const PLUGIN_HOOKS: &str = include_str!("../../../config/claude-plugin/hooks/hooks.json");

/// Each version is a release in which the events were found. Some came a few releases earlier.
static KNOWN_FROM: [(Version, &[&str]); 6] = [
    (
        Version::new(1, 0, 51),
        &["PreToolUse", "PostToolUse", "Notification", "Stop", "SubagentStop", "PreCompact"],
    ),
    (Version::new(1, 0, 128), &["UserPromptSubmit", "SessionStart", "SessionEnd"]),
    (Version::new(2, 0, 58), &["PostToolUseFailure", "SubagentStart", "PermissionRequest"]),
    (Version::new(2, 1, 37), &["Setup", "TeammateIdle", "TaskCompleted"]),
    (
        Version::new(2, 1, 72),
        &["Elicitation", "ElicitationResult", "ConfigChange", "InstructionsLoaded"],
    ),
    (Version::new(2, 1, 100), &["StopFailure", "PermissionDenied", "TaskCreated", "CwdChanged"]),
];

pub const EVENTS: &[&str] = &[
    "Setup",
    "SessionStart",
    "SessionEnd",
    "InstructionsLoaded",
    "UserPromptSubmit",
    "UserPromptExpansion",
    "PreSkillShellCommand",
    "PreToolUse",
    "PermissionRequest",
    "PermissionDenied",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "Notification",
    "Stop",
    "StopFailure",
    "Interrupt",
    "SubagentStart",
    "SubagentStop",
    "TeammateIdle",
    "TaskCreated",
    "TaskCompleted",
    "PostModelSwitch",
    "Elicitation",
    "ElicitationResult",
    "ConfigChange",
    "CwdChanged",
    "DirectoryAdded",
];

/// A hook on most of these changes what the agent does, even if it is silent.
const WITHHELD: &[Withheld] = &[
    Withheld {
        events: &["PreCompact", "PostCompact"],
        harm: "adds a line to the model's context",
        evidence: Some("`Compaction` and `SessionStart` with trigger=compact"),
    },
    Withheld {
        events: &["PreModelSwitch"],
        harm: "can cancel the switch",
        evidence: Some("the `PostModelSwitch` records"),
    },
    Withheld { events: &["MessageDisplay"], harm: "blocks the agent's output", evidence: None },
    Withheld { events: &["FileChanged"], harm: "needs a list of files to watch", evidence: None },
    Withheld {
        events: &["WorktreeCreate", "WorktreeRemove"],
        harm: "replaces the agent's own handling of worktrees",
        evidence: None,
    },
];

pub const RECIPE: Recipe = Recipe {
    folder: Folder { usual: ".claude", moved_by: MovedBy::OwnPath("CLAUDE_CONFIG_DIR") },
    is_native_by_default: true,
    events: Events {
        all: EVENTS,
        withheld: WITHHELD,
        strict_versions: Some(StrictVersions {
            tolerant_from: Version::new(2, 1, 101),
            known_from: &KNOWN_FROM,
        }),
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
    own_names: &[],
    style: Style {
        layout: Layout::Groups,
        timeout: 5,
        guard: Guard::Group,
        keeps_old_guard: false,
    },
    dialect: Dialect::WithByteOrderMark,
};

static STATUS_LINE: StatusLine = StatusLine {
    files: |places| {
        let scopes = [Scope::User, Scope::Project, Scope::Local];
        scopes.map(|scope| (scope, hooks_file(places, scope))).to_vec()
    },
    read: status_line::read,
};

fn hooks_file(places: &Places, scope: Scope) -> PathBuf {
    match scope {
        Scope::User => places.user.join("settings.json"),
        Scope::Project => places.project.join(".claude/settings.json"),
        Scope::Local => places.project.join(".claude/settings.local.json"),
        Scope::Managed => policy::managed_folder().join("managed-settings.json"),
    }
}

pub fn mcp_file(places: &Places) -> PathBuf {
    if places.moved { places.user.join(".claude.json") } else { places.user.with_extension("json") }
}

fn native_variables(target: &NativeTarget) -> Vec<(&'static str, String)> {
    let fixed = [
        ("CLAUDE_CODE_ENABLE_TELEMETRY", "1"),
        ("CLAUDE_CODE_ENHANCED_TELEMETRY_BETA", "1"),
        ("OTEL_LOGS_EXPORTER", "otlp"),
        ("OTEL_METRICS_EXPORTER", "otlp"),
        ("OTEL_TRACES_EXPORTER", "otlp"),
        ("OTEL_LOGS_EXPORT_INTERVAL", "1000"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &target.url),
    ];
    let token = target
        .token
        .as_ref()
        .map(|token| ("OTEL_EXPORTER_OTLP_HEADERS", format!("Authorization=Bearer {token}")));
    fixed.into_iter().map(|(name, value)| (name, value.to_owned())).chain(token).collect()
}

/// The variables that are ours: those on record that still have our value, or, if the record is
/// lost, the gateway's.
fn our_variables(env: &Value, added: &Added) -> Vec<String> {
    if added.is_empty()
        && env
            .text("OTEL_EXPORTER_OTLP_HEADERS")
            .is_some_and(|headers| headers.contains("Bearer hkti_"))
    {
        let any = NativeTarget { url: String::new(), token: Some(String::new()) };
        return native_variables(&any).into_iter().map(|(name, _)| name.to_owned()).collect();
    }
    added
        .iter()
        .filter(|(name, value)| env.text(name) == Some(value))
        .map(|(name, _)| name.clone())
        .collect()
}

fn env_of(settings: &CstObject) -> Value {
    settings.object_value("env").and_then(|env| env.to_serde_value()).unwrap_or_default()
}

/// Sets our variables to point at `target`, or removes them. Says no if the user has native
/// telemetry of their own.
fn point_native(
    settings: &CstObject,
    added: &mut Added,
    target: Option<&NativeTarget>,
) -> Result<bool> {
    let env = env_of(settings);
    let ours = our_variables(&env, added);
    let decides = |name: &str| {
        name == "CLAUDE_CODE_ENABLE_TELEMETRY"
            || name.starts_with("OTEL_") && name.contains("EXPORTER")
    };
    let in_settings = env
        .as_object()
        .is_some_and(|env| env.keys().any(|name| decides(name) && !ours.contains(name)));
    let in_shell = ours.is_empty()
        && variable("CLAUDE_CODE_ENABLE_TELEMETRY").is_some_and(|on| on != "0")
        && variable("CLAUDECODE").is_none();
    if target.is_some() && (in_settings || in_shell) {
        return Ok(false);
    }
    let wanted = target.map(native_variables).unwrap_or_default();
    added.clear();
    for (name, value) in wanted
        .into_iter()
        .filter(|(name, _)| env[*name].is_null() || ours.iter().any(|own| own == name))
    {
        let variables =
            settings.object_value_or_create("env").context("\"env\" is not an object")?;
        match variables.get(name) {
            Some(_) if env.text(name) == Some(&value) => {}
            Some(old) => old.set_value(value.as_str().into()),
            None => drop(variables.append(name, value.as_str().into())),
        }
        added.insert(name.to_owned(), value);
    }
    for name in ours.iter().filter(|name| !added.contains_key(*name)) {
        hook_groups::remove_member(settings, "env", name);
    }
    Ok(true)
}

fn add_extras(places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
    let mut pointed = true;
    plan.edit_json(&hooks_file(places, Scope::User), |settings, added| {
        pointed = point_native(settings, added, options.native.as_ref())?;
        Ok(())
    })?;
    if !pointed {
        plan.note("Claude Code already has native telemetry settings, which were left alone. Tokens will come from its transcripts.");
    }
    if options.mcp {
        let arguments = options.arguments(&["mcp"]);
        let entry = json!({"type": "stdio", "command": options.program, "args": arguments});
        mcp_server::register(plan, &mcp_file(places), "mcpServers", &entry)?;
    }
    Ok(())
}

fn remove_extras(places: &Places, plan: &mut Plan) -> Result<()> {
    plan.undo_json(&hooks_file(places, Scope::User), |settings, added| {
        point_native(settings, added, None).map(drop)
    })?;
    mcp_server::unregister(plan, &mcp_file(places), "mcpServers")
}

fn inspect(places: &Places) -> Inspection {
    let mut inspection = Inspection::default();
    let mut files = Scope::ALL.map(|scope| (hooks_file(places, scope), scope)).to_vec();
    files.dedup_by(|later, earlier| later.0 == earlier.0);
    files.extend(policy::more_files(places).into_iter().map(|file| (file, Scope::Managed)));
    let higher_policy = policy::above_local_files(places);
    let mut read = Vec::new();
    for (file, scope) in files {
        if let Some(policy) =
            higher_policy.as_ref().filter(|it| scope == Scope::Managed && **it != file)
        {
            if !HOOKS.find(&read_json(&file).unwrap_or_default(), &file, scope).is_empty() {
                inspection.overruled_hooks = Some(format!(
                    "Claude Code ignores the hooks in {}, because it has the policy in {}",
                    file.display(),
                    policy.display()
                ));
            }
            continue;
        }
        let settings = HOOKS.read(&file, &mut inspection);
        inspection.native = native_setting(&settings["env"]).or(inspection.native);
        let mut found = HOOKS.find(&settings, &file, scope);
        if enables_our_plugin(&settings) {
            let plugin = serde_json::from_str(PLUGIN_HOOKS).unwrap_or_default();
            // A project can switch the plugin on, but has no say in its command.
            let scope = if scope == Scope::Managed { scope } else { Scope::User };
            found.extend(HOOKS.find(&plugin, &file, scope));
        }
        inspection.hooks.extend(found.into_iter().map(|found| found.hook));
        read.push(policy::SettingsFile { file, scope, settings });
    }
    policy::apply(&read, &mut inspection);
    let script = read.iter().find(|it| it.settings["hooks"].to_string().contains("send_event.py"));
    inspection.advice = script.map(|script| {
        format!(
            "{} still runs send_event.py. What it posts to hooktel counts once, but it slows every \
             tool call, and you can remove it",
            script.file.display()
        )
    });
    inspection
}

fn native_setting(env: &Value) -> Option<NativeSetting> {
    Some(NativeSetting {
        url: env.text("OTEL_EXPORTER_OTLP_ENDPOINT")?.to_owned(),
        headers: env.text("OTEL_EXPORTER_OTLP_HEADERS")?.to_owned(),
    })
}

fn enables_our_plugin(settings: &Value) -> bool {
    let mut plugins = settings["enabledPlugins"].as_object().into_iter().flatten();
    plugins.any(|(name, enabled)| name.starts_with("hooktel@") && *enabled == true)
}
