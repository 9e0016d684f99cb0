//! Says where Copilot CLI looks for instructions, skills, subagents and MCP servers.

use crate::install::Places;
use crate::inventory::{Layout, Reach, Source, shared_skills, sources_in};

pub fn sources(places: &Places) -> Vec<Source> {
    let of_user = [
        ("copilot-instructions.md", Layout::Instructions),
        ("skills", Layout::Skills),
        ("agents", Layout::Subagents),
        ("mcp-config.json", Layout::servers(&["mcpServers"])),
    ];
    let of_project = [
        ("AGENTS.md", Layout::Instructions),
        (".github/copilot-instructions.md", Layout::Instructions),
        (".github/instructions", Layout::Instructions),
        (".github/skills", Layout::Skills),
        (".github/agents", Layout::Subagents),
        (".mcp.json", Layout::servers(&["mcpServers"])),
    ];
    let mut sources = sources_in(&places.user, Reach::User, &of_user);
    sources.extend(sources_in(&places.project, Reach::Project, &of_project));
    sources.extend(shared_skills(&places.project));
    sources
}
