//! Says where Codex looks for instructions, skills, subagents and MCP servers.

use crate::install::Places;
use crate::inventory::{Layout, Reach, Source, shared_skills, sources_in};

pub fn sources(places: &Places) -> Vec<Source> {
    let of_user = [
        ("AGENTS.md", Layout::Instructions),
        ("AGENTS.override.md", Layout::Instructions),
        ("skills", Layout::Skills),
        ("agents", Layout::Subagents),
        ("config.toml", Layout::servers(&["mcp_servers"])),
    ];
    let of_project = [
        ("AGENTS.md", Layout::Instructions),
        ("AGENTS.override.md", Layout::Instructions),
        (".codex/skills", Layout::Skills),
        (".codex/agents", Layout::Subagents),
        (".codex/config.toml", Layout::servers(&["mcp_servers"])),
    ];
    let mut sources = sources_in(&places.user, Reach::User, &of_user);
    sources.extend(sources_in(&places.project, Reach::Project, &of_project));
    sources.extend(shared_skills(&places.project));
    sources
}
