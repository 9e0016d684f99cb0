//! Writes hooktel's plugin into OpenCode's settings folder, removes it, and inspects it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::hooks::{PERMISSION_REPLY, REQUEST_END};
use super::servers::CONFIG_FILES;
use super::{AGENT, managed};
use crate::agents::kit::install::{
    Events, Fault, Folder, Guard, Inspection, Installed, MovedBy, Options, Places, Plan, Recipe,
    Scope, Traits, mcp_server,
};
use crate::model::record::event_type;
use crate::system::config::environment::variable;
use crate::system::config::file;
use crate::system::platform;

const PLUGIN: &str = include_str!("plugin.js");
/// How the plugin's line starts that holds the hook's words, as a JSON list.
const COMMAND_LINE: &str = "const COMMAND = ";
/// OpenCode installs this package into each of its settings folders. With any plugin, it waits for
/// that.
const AWAITED_PACKAGE: &str = "node_modules/@opencode-ai/plugin";

const EVENTS: &[&str] = &[
    event_type::SESSION_START,
    event_type::PROMPT,
    event_type::PRE_TOOL,
    event_type::PERMISSION_REQUEST,
    PERMISSION_REPLY,
    event_type::POST_TOOL,
    event_type::POST_TOOL_FAILURE,
    REQUEST_END,
    event_type::SUBAGENT_START,
    event_type::SUBAGENT_STOP,
    event_type::STOP,
    event_type::STOP_FAILURE,
    event_type::INTERRUPT,
    event_type::SESSION_END,
];

pub const RECIPE: Recipe = Recipe {
    folder: Folder { usual: ".config/opencode", moved_by: MovedBy::ParentPath("XDG_CONFIG_HOME") },
    is_native_by_default: false,
    events: Events { all: EVENTS, withheld: &[], strict_versions: None },
    traits: Traits { harm_of_wiring, ..Traits::USUAL },
    hooks_file: |places, scope| plugin_in(&settings_folder(places, scope)),
    add_hooks,
    remove_hooks,
    add_extras,
    remove_extras,
    inspect,
};

fn settings_folder(places: &Places, scope: Scope) -> PathBuf {
    match scope {
        Scope::User => places.user.clone(),
        Scope::Project | Scope::Local => places.project.join(".opencode"),
        Scope::Managed => platform::administrators_folder("opencode", "opencode"),
    }
}

fn plugin_in(folder: &Path) -> PathBuf {
    folder.join("plugins/hooktel.js")
}

fn plugin_text(command: &[String]) -> String {
    let line = |line: &str| match line.starts_with(COMMAND_LINE) {
        true => format!("{COMMAND_LINE}{};\n", json!(command)),
        false => format!("{line}\n"),
    };
    PLUGIN.lines().map(line).collect()
}

fn command_in(plugin: &str) -> Option<Vec<String>> {
    let list = plugin.lines().find_map(|line| line.strip_prefix(COMMAND_LINE))?;
    serde_json::from_str(list.trim_end().strip_suffix(';')?).ok()
}

/// What the plugin costs, while that is more than a moment.
fn cost_in(folder: &Path, scope: Scope) -> Option<String> {
    (!folder.join(AWAITED_PACKAGE).exists()).then(|| {
        format!(
            "with any plugin, OpenCode's start waits until it has installed @opencode-ai/plugin \
             into {}. That happens once, but while the npm registry cannot be reached every start \
             waits over a minute; on such a machine, {} and use `hooktel import`",
            folder.display(),
            scope.how_to_run("uninstall", AGENT.flag)
        )
    })
}

/// A plugin that is already there costs no more for being renewed.
fn harm_of_wiring(places: &Places, scope: Scope) -> Option<String> {
    let folder = settings_folder(places, scope);
    let has_package = folder.join(AWAITED_PACKAGE).exists();
    (!has_package && !plugin_in(&folder).exists()).then(|| {
        "with a plugin, its start waits for an npm package, and over a minute while the registry \
         cannot be reached"
            .to_owned()
    })
}

fn add_hooks(places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
    let folder = settings_folder(places, options.scope);
    let text = plugin_text(&RECIPE.hook_words(AGENT.flag, places, options));
    plan.edit_text(&plugin_in(&folder), false, |_, _| Ok(text))?;
    if options.scope == Scope::Managed {
        managed::list_plugin(plan, &folder, &plugin_in(&folder))?;
        plan.note("OpenCode is wired by a plugin. With any plugin, its start waits over a minute on a machine that cannot reach the npm registry.");
    } else if let Some(cost) = cost_in(&folder, options.scope) {
        plan.note(format!("OpenCode is wired by a plugin. Note that {cost}."));
    }
    Ok(())
}

fn remove_hooks(places: &Places, scope: Scope, plan: &mut Plan) -> Result<()> {
    let folder = settings_folder(places, scope);
    if scope == Scope::Managed {
        managed::unlist_plugin(plan, &folder, &plugin_in(&folder))?;
    }
    plan.remove_own_file(&plugin_in(&folder), |text| command_in(text).is_some())
}

fn add_extras(places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
    if options.native.is_some() {
        plan.note("OpenCode's native telemetry adds nothing to its plugin, so it was not wired.");
    }
    if options.mcp {
        let files = CONFIG_FILES.map(|name| places.user.join(name));
        let file = files.iter().find(|file| file.exists()).unwrap_or(&files[0]);
        let entry = json!({"type": "local", "command": options.command(&["mcp"])});
        mcp_server::register(plan, file, "mcp", &entry)?;
    }
    Ok(())
}

fn remove_extras(places: &Places, plan: &mut Plan) -> Result<()> {
    for name in CONFIG_FILES {
        mcp_server::unregister(plan, &places.user.join(name), "mcp")?;
    }
    Ok(())
}

fn inspect(places: &Places) -> Inspection {
    let mut inspection = Inspection::default();
    for scope in [Scope::User, Scope::Project, Scope::Managed] {
        let folder = settings_folder(places, scope);
        let file = plugin_in(&folder);
        let text = inspection.unless_broken(file::read(&file)).unwrap_or_default();
        let Some(words) = command_in(&text) else { continue };
        let Ok(command) = platform::quote(&words) else { continue };
        inspection.hooks.extend(EVENTS.iter().map(|event| Installed {
            file: file.clone(),
            event: event.to_string(),
            command: command.clone(),
            // The plugin starts the program itself, on any system.
            guard: Guard::Portable,
            narrowing: None,
            scope,
            searches_own_folder: words.first().is_some_and(|program| program == "hooktel"),
            how_to_trust: None,
        }));
        // OpenCode says nothing of a plugin that does not load.
        if !text.lines().eq(plugin_text(&words).lines()) {
            inspection.obstacles.push(Fault::new(
                format!("{} is not this version's plugin", file.display()),
                scope.how_to_run("init", AGENT.flag),
            ));
        }
        let package_folder = if scope == Scope::Managed { &places.user } else { &folder };
        inspection.advice = inspection.advice.or(cost_in(package_folder, scope));
    }
    if !inspection.hooks.is_empty() && super::history::version_2::is_in_use(places) {
        let cause = "the latest session is OpenCode 2's, which does not load this plugin";
        inspection
            .obstacles
            .push(Fault::new(cause, "run `hooktel import` to capture its sessions"));
    }
    if variable("OPENCODE_PURE").is_some_and(|value| matches!(&*value, "1" | "true")) {
        let fault = Fault::new("OPENCODE_PURE makes OpenCode skip every plugin", "unset it");
        inspection.obstacles.push(fault);
    }
    inspection
}
