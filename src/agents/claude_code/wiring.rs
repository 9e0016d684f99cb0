//! Claude Code's settings files.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jsonc_parser::cst::CstObject;
use semver::Version;
use serde_json::{Value, json};

use crate::agents::json::Lenient;
use crate::agents::settings::versions::StrictVersions;
use crate::agents::settings::{
    Added, Inspection, NativeTarget, Options, Places, Plan, Scope, Wiring, hooks, is_hooktel,
};
use crate::config::environment::variable;
use crate::platform;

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

pub const WIRING: Wiring = Wiring {
    folder_variable: "CLAUDE_CONFIG_DIR",
    folder_name: ".claude",
    // Left out, because a hook on them changes what the agent does even if it is silent: WorktreeCreate and
    // WorktreeRemove replace its own handling, MessageDisplay blocks its output, PreModelSwitch can cancel the
    // switch, and PreCompact and PostCompact add a line to the model's context.
    events: &[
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
    ],
    strict_versions: Some(StrictVersions {
        tolerant_from: Version::new(2, 1, 101),
        known_from: &KNOWN_FROM,
    }),
    hook_timeout_seconds: 5,
    reads_byte_order_mark: true,
    needs_guard: true,
    hooks_file,
    wire,
    unwire,
    inspect,
};

fn hooks_file(places: &Places, scope: Scope) -> PathBuf {
    match scope {
        Scope::User => places.user.join("settings.json"),
        Scope::Project => places.project.join(".claude/settings.json"),
        Scope::Local => places.project.join(".claude/settings.local.json"),
    }
}

fn mcp_file(places: &Places) -> PathBuf {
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

/// The variables that are ours: those on record that still have our value, or, if the record is lost, the gateway's.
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

/// Sets our variables to point at `target`, or removes them. Says no if the user has native telemetry of their own.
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
    ours.iter()
        .filter(|name| !added.contains_key(*name))
        .for_each(|name| hooks::remove_member(settings, "env", name));
    Ok(true)
}

fn wire(places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
    let mut pointed = true;
    plan.edit_json(&hooks_file(places, Scope::User), |settings, added| {
        point_native(settings, added, options.native.as_ref()).map(|done| pointed = done)
    })?;
    if !pointed {
        plan.note("Claude Code already has native telemetry settings, which were left alone. Tokens will come from its transcripts.");
    }
    if options.mcp {
        let arguments = options.arguments(&["mcp"]);
        plan.edit_json(&mcp_file(places), |settings, _| {
            let servers = settings
                .object_value_or_create("mcpServers")
                .context("\"mcpServers\" is not an object")?;
            let known = servers
                .get("hooktel")
                .and_then(|server| server.to_serde_value())
                .unwrap_or_default();
            if known["command"] != options.program || known["args"] != json!(arguments) {
                servers.get("hooktel").into_iter().for_each(|old| old.remove());
                servers.append(
                    "hooktel",
                    hooks::object([
                        ("type", "stdio".into()),
                        ("command", options.program.as_str().into()),
                        ("args", arguments.into()),
                    ]),
                );
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn unwire(places: &Places, plan: &mut Plan) -> Result<()> {
    plan.undo_json(&hooks_file(places, Scope::User), |settings, added| {
        point_native(settings, added, None).map(drop)
    })?;
    plan.undo_json(&mcp_file(places), |settings, _| {
        let server = settings
            .object_value("mcpServers")
            .and_then(|servers| servers.get("hooktel")?.to_serde_value());
        if server.is_some_and(|server| server.text("command").is_some_and(is_hooktel)) {
            hooks::remove_member(settings, "mcpServers", "hooktel");
        }
        Ok(())
    })
}

fn inspect(places: &Places) -> Inspection {
    let mut inspection = Inspection::default();
    let managed =
        platform::administrators_folder("claude-code", "ClaudeCode").join("managed-settings.json");
    let mut files =
        Scope::ALL.map(|scope| (hooks_file(places, scope), scope != Scope::User)).to_vec();
    files.dedup_by(|later, earlier| later.0 == earlier.0);
    let mut disabled = None;
    // Later files override earlier ones.
    for (file, from_project) in files.into_iter().chain([(managed.clone(), false)]) {
        let settings = inspection.read_json(&file, &WIRING);
        let [url, headers] = ["ENDPOINT", "HEADERS"]
            .map(|name| settings["env"].text(&format!("OTEL_EXPORTER_OTLP_{name}")));
        if let Some((url, headers)) = url.zip(headers) {
            inspection.native = Some((url.to_owned(), headers.to_owned()));
        }
        let found = hooks::find(&settings, &file, from_project);
        if file == managed && settings.is_true("allowManagedHooksOnly") {
            inspection.hooks.clear();
        }
        inspection.hooks.extend(found);
        let plugins = settings["enabledPlugins"].as_object().into_iter().flatten();
        if plugins
            .into_iter()
            .any(|(name, enabled)| name.starts_with("hooktel@") && *enabled == true)
        {
            let plugin = serde_json::from_str(include_str!(
                "../../../config/claude-plugin/hooks/hooks.json"
            ))
            .unwrap_or_default();
            inspection.hooks.extend(hooks::find(&plugin, &file, false));
        }
        if let Some(disables) = settings["disableAllHooks"].as_bool() {
            disabled = disables.then_some(file);
        }
    }
    inspection.obstacles.extend(disabled.map(|file| {
        (format!("{} sets disableAllHooks", file.display()), "remove that setting".to_owned())
    }));
    inspection
}
