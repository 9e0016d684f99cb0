//! Says where Gemini CLI looks for instructions, skills, subagents and MCP servers.

use crate::install::Places;
use crate::inventory::{Layout, Reach, Source, shared_skills, sources_in};

pub fn sources(places: &Places) -> Vec<Source> {
    let of_user = [
        ("GEMINI.md", Layout::Instructions),
        ("skills", Layout::Skills),
        ("agents", Layout::Subagents),
        ("settings.json", Layout::servers(&["mcpServers"])),
    ];
    let of_project = [
        ("GEMINI.md", Layout::Instructions),
        (".gemini/skills", Layout::Skills),
        (".gemini/agents", Layout::Subagents),
        (".gemini/settings.json", Layout::servers(&["mcpServers"])),
    ];
    let mut sources = sources_in(&places.user, Reach::User, &of_user);
    sources.extend(sources_in(&places.project, Reach::Project, &of_project));
    sources.extend(shared_skills(&places.project));
    sources
}
