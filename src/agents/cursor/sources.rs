//! Says where Cursor looks for instructions, skills, subagents and MCP servers.

use crate::install::Places;
use crate::inventory::{Layout, Reach, Source, shared_skills, sources_in};

pub fn sources(places: &Places) -> Vec<Source> {
    let of_user = [
        ("skills", Layout::Skills),
        ("agents", Layout::Subagents),
        ("mcp.json", Layout::servers(&["mcpServers"])),
    ];
    let of_project = [
        ("AGENTS.md", Layout::Instructions),
        (".cursorrules", Layout::Instructions),
        (".cursor/rules", Layout::Instructions),
        (".cursor/skills", Layout::Skills),
        (".cursor/agents", Layout::Subagents),
        (".cursor/mcp.json", Layout::servers(&["mcpServers"])),
    ];
    let mut sources = sources_in(&places.user, Reach::User, &of_user);
    sources.extend(sources_in(&places.project, Reach::Project, &of_project));
    sources.extend(shared_skills(&places.project));
    sources
}
