//! Puts hooktel into Gemini CLI's settings files, takes it out, and inspects them.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jsonc_parser::cst::CstObject;
use serde_json::{Value, json};

use super::AGENT;
use super::trust::{self, Trust};
use crate::agents::kit::install::hook_groups::{HookGroups, Layout, Style, input_value};
use crate::agents::kit::install::{
    Added, Dialect, Events, Fault, Folder, Guard, Inspection, MovedBy, NativeSetting, NativeTarget,
    Options, Places, Plan, Recipe, Scope, Traits, Withheld, mcp_server,
};
use crate::enrich::json::Lenient;
use crate::model::record::event_type::{
    PERMISSION_REQUEST, POST_TOOL, PRE_TOOL, PROMPT, SESSION_END, SESSION_START, STOP,
};
use crate::system::platform;

pub const OWN_NAMES: &[(&str, &str)] = &[
    (SESSION_START, "SessionStart"),
    (PROMPT, "BeforeAgent"),
    (PRE_TOOL, "BeforeTool"),
    (PERMISSION_REQUEST, "Notification"),
    (POST_TOOL, "AfterTool"),
    (STOP, "AfterAgent"),
    (SESSION_END, "SessionEnd"),
];

pub const RECIPE: Recipe = Recipe {
    folder: Folder { usual: ".gemini", moved_by: MovedBy::ParentPath("GEMINI_CLI_HOME") },
    // With no receiver it exits late, and prints its retries among its own output.
    is_native_by_default: false,
    events: Events {
        all: &[SESSION_START, PROMPT, PRE_TOOL, PERMISSION_REQUEST, POST_TOOL, STOP, SESSION_END],
        withheld: &[Withheld {
            events: &["PreCompact", "PreCompress"],
            harm: "runs before nearly every request, whether or not anything is compressed",
            evidence: None,
        }],
        strict_versions: None,
    },
    traits: Traits::USUAL,
    hooks_file: settings_file,
    add_hooks,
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
    // It takes the text of a hook that fails for a denial. Its time-outs are in milliseconds.
    style: Style {
        layout: Layout::Groups,
        timeout: 5000,
        guard: Guard::Group,
        keeps_old_guard: false,
    },
    own_names: OWN_NAMES,
    dialect: Dialect::WithComments,
};

const TELEMETRY: &str = "telemetry";
const NATIVE_COST: &str = "While nothing answers at its telemetry's address, Gemini CLI exits about \
    8 s late and prints its retries on stdout. `hooktel init --agent gemini-cli --native off` \
    undoes this.";

fn settings_file(places: &Places, scope: Scope) -> PathBuf {
    match scope {
        Scope::User => places.user.join("settings.json"),
        Scope::Project | Scope::Local => places.project.join(".gemini/settings.json"),
        Scope::Managed => {
            platform::administrators_folder("gemini-cli", "GeminiCli").join("settings.json")
        }
    }
}

fn telemetry_for(target: &NativeTarget) -> Value {
    let mut telemetry = json!({
        "enabled": true,
        "otlpProtocol": "http",
        "otlpEndpoint": target.url,
        "logPrompts": false,
    });
    if let Some(token) = &target.token {
        telemetry["otlpHeaders"] = json!({"Authorization": format!("Bearer {token}")});
    }
    telemetry
}

/// Points the telemetry at `target`, or removes ours. Says no if the user has settings of their
/// own.
fn point_native(settings: &CstObject, added: &mut Added, target: Option<&NativeTarget>) -> bool {
    let member = settings.get(TELEMETRY);
    let present = member.as_ref().and_then(|member| member.to_serde_value());
    if let Some(present) = &present {
        let is_on_record = added.get(TELEMETRY).map(String::as_str) == present.text("otlpEndpoint");
        let has_our_token = present["otlpHeaders"].to_string().contains("Bearer hkti_");
        if !(is_on_record && !added.is_empty() || has_our_token) {
            return false;
        }
    }
    added.clear();
    added.extend(target.map(|target| (TELEMETRY.to_owned(), target.url.clone())));
    match (member, target.map(telemetry_for)) {
        (_, wanted) if wanted == present => {}
        (Some(member), Some(wanted)) => member.set_value(input_value(&wanted)),
        (Some(member), None) => member.remove(),
        (None, Some(wanted)) => drop(settings.append(TELEMETRY, input_value(&wanted))),
        (None, None) => {}
    }
    true
}

fn add_hooks(places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
    ensure!(
        options.command(&[]).iter().all(|word| !word.contains('$')),
        "Gemini CLI would take the $ in hooktel's path or home for a variable; use one without it"
    );
    HOOKS.install(places, options, plan)
}

fn add_extras(places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
    let own_file = settings_file(places, Scope::User);
    let mut is_pointed = true;
    plan.edit_json(&own_file, |settings, added| {
        is_pointed = point_native(settings, added, options.native.as_ref());
        Ok(())
    })?;
    match options.native {
        Some(_) if is_pointed => plan.note(NATIVE_COST),
        Some(_) => plan.note("Gemini CLI already has telemetry settings, which were left alone."),
        None => {}
    }
    if options.mcp {
        let entry = json!({"command": options.program, "args": options.arguments(&["mcp"])});
        mcp_server::register(plan, &own_file, "mcpServers", &entry)?;
    }
    Ok(())
}

fn remove_extras(places: &Places, plan: &mut Plan) -> Result<()> {
    let own_file = settings_file(places, Scope::User);
    plan.undo_json(&own_file, |settings, added| {
        point_native(settings, added, None);
        Ok(())
    })?;
    mcp_server::unregister(plan, &own_file, "mcpServers")
}

fn inspect(places: &Places) -> Inspection {
    let mut inspection = Inspection::default();
    let files = HOOKS.inspect(places, &mut inspection);
    // The administrator's settings override the project's, and those the user's.
    let mut switches = files.iter().rev().map(|(file, it)| (file, &it["hooksConfig"]["enabled"]));
    if let Some((file, Value::Bool(false))) = switches.find(|(_, switch)| switch.is_boolean()) {
        if *file == settings_file(places, Scope::Managed) {
            inspection.forbid_all_hooks(file, "hooksConfig.enabled to false");
        } else {
            let cause = format!("{} sets hooksConfig.enabled to false", file.display());
            inspection.obstacles.push(Fault::new(cause, "remove that setting"));
        }
    }
    for (file, settings) in &files {
        let disabled = settings["hooksConfig"].items("disabled").iter().filter_map(Value::as_str);
        let is_ours = |name: &str| inspection.hooks.iter().any(|it| name.starts_with(&it.command));
        if disabled.into_iter().any(is_ours) {
            let cause = format!("{} lists hooktel's hook in hooksConfig.disabled", file.display());
            inspection.obstacles.push(Fault::new(cause, "take it off that list"));
        }
    }
    let own_settings = &files[0].1;
    inspection.native = native_setting(&own_settings[TELEMETRY]);
    if own_settings["security"]["folderTrust"]["enabled"] != false {
        inspect_trust(places, &mut inspection);
    }
    inspection
}

fn inspect_trust(places: &Places, inspection: &mut Inspection) {
    let folder = places.project.display();
    match inspection.unless_broken(trust::of_project(places)) {
        Trust::Given => {}
        Trust::Refused => inspection.obstacles.push(Fault::new(
            format!("{folder} is an untrusted folder, in which Gemini CLI runs no hook"),
            "trust it with `/permissions` in Gemini CLI",
        )),
        Trust::Undecided => {
            inspection.advice = Some(format!(
                "Gemini CLI runs no hook in an untrusted folder, and does not trust {folder} yet; \
                 trust it when you are asked, or give a headless run --skip-trust"
            ))
        }
    }
}

fn native_setting(telemetry: &Value) -> Option<NativeSetting> {
    Some(NativeSetting {
        url: telemetry.text("otlpEndpoint")?.to_owned(),
        headers: telemetry["otlpHeaders"].text("Authorization")?.to_owned(),
    })
}
