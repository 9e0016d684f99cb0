//! Says where Claude Code looks for instructions, skills, subagents and MCP servers.

use std::path::Path;

use serde_json::Value;

use super::settings::mcp_file;
use crate::agents::Sources;
use crate::agents::kit::install::{Places, read_json};
use crate::agents::kit::inventory::{Layout, Reach, Source, sources_in};
use crate::enrich::json::Lenient;

pub const SOURCES: Sources = Sources { of_user, of_project, has_shared_skills: false };

fn of_project(project: &Path) -> Vec<Source> {
    let entries = [
        ("CLAUDE.md", Layout::Instructions),
        ("CLAUDE.local.md", Layout::Instructions),
        ("AGENTS.md", Layout::Instructions),
        (".claude/CLAUDE.md", Layout::Instructions),
        (".claude/rules", Layout::Instructions),
        (".claude/skills", Layout::Skills),
        (".claude/commands", Layout::Commands),
        (".claude/agents", Layout::Subagents),
        (".mcp.json", Layout::servers(&["mcpServers"])),
    ];
    let mut sources = sources_in(project, Reach::Project, &entries);
    let settings = ["settings.json", "settings.local.json"]
        .map(|file| read_json(&project.join(".claude").join(file)).unwrap_or_default());
    for source in sources.iter_mut().filter(|source| matches!(source.layout, Layout::Servers(_))) {
        source.switched_off =
            settings.iter().flat_map(|it| names(it, "disabledMcpjsonServers")).collect();
    }
    sources
}

fn names(settings: &Value, key: &str) -> Vec<String> {
    settings.items(key).iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn of_user(places: &Places) -> Vec<Source> {
    let entries = [
        ("CLAUDE.md", Layout::Instructions),
        ("rules", Layout::Instructions),
        ("skills", Layout::Skills),
        ("commands", Layout::Commands),
        ("agents", Layout::Subagents),
    ];
    let mut sources = sources_in(&places.user, Reach::User, &entries);
    let project = places.project.to_string_lossy();
    let state = read_json(&mcp_file(places)).unwrap_or_default();
    for (keys, reach) in [
        (&["mcpServers"][..], Reach::User),
        (&["projects", &project, "mcpServers"], Reach::Project),
    ] {
        let layout = Layout::servers(keys);
        let switched_off = names(&state["projects"][project.as_ref()], "disabledMcpServers");
        sources.push(Source {
            path: mcp_file(places),
            layout,
            reach,
            prefix: String::new(),
            switched_off,
        });
    }
    sources.extend(of_plugins(places));
    sources
}

/// The plugins that the user has switched on for all projects.
fn of_plugins(places: &Places) -> Vec<Source> {
    let [settings, installed] = ["settings.json", "plugins/installed_plugins.json"]
        .map(|file| read_json(&places.user.join(file)).unwrap_or_default());
    let plugins = settings["enabledPlugins"].as_object().into_iter().flatten();
    let parts = [
        ("skills", Layout::Skills),
        ("commands", Layout::Commands),
        ("agents", Layout::Subagents),
        (".mcp.json", Layout::servers(&["mcpServers"])),
        // A plugin may also list its servers at the top of that file.
        (".mcp.json", Layout::servers(&[])),
    ];
    let mut sources = Vec::new();
    for (id, _) in plugins.filter(|(_, is_on)| **is_on == true) {
        let installs = &installed["plugins"][id];
        // Old versions have one install, and not a list of them.
        let Some(folder) = installs.get(0).unwrap_or(installs).text("installPath") else {
            continue;
        };
        let name = id.split('@').next().unwrap_or(id);
        for mut source in sources_in(Path::new(folder), Reach::User, &parts) {
            source.prefix = match source.layout {
                Layout::Servers(_) => format!("plugin:{name}:"),
                _ => format!("{name}:"),
            };
            sources.push(source);
        }
    }
    sources
}
