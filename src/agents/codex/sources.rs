//! Says where Codex looks for instructions, skills, subagents and MCP servers.

use std::path::Path;

use crate::agents::Sources;
use crate::agents::kit::install::Places;
use crate::agents::kit::inventory::{Layout, Reach, Source, sources_in};

pub const SOURCES: Sources = Sources { of_user, of_project, has_shared_skills: true };

fn of_project(project: &Path) -> Vec<Source> {
    let entries = [
        ("AGENTS.md", Layout::Instructions),
        ("AGENTS.override.md", Layout::Instructions),
        (".codex/skills", Layout::Skills),
        (".codex/agents", Layout::Subagents),
        (".codex/config.toml", Layout::servers(&["mcp_servers"])),
    ];
    sources_in(project, Reach::Project, &entries)
}

fn of_user(places: &Places) -> Vec<Source> {
    let entries = [
        ("AGENTS.md", Layout::Instructions),
        ("AGENTS.override.md", Layout::Instructions),
        ("skills", Layout::Skills),
        ("agents", Layout::Subagents),
        ("config.toml", Layout::servers(&["mcp_servers"])),
    ];
    sources_in(&places.user, Reach::User, &entries)
}
