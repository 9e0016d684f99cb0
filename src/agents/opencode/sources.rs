//! Says where OpenCode looks for instructions, skills, subagents and MCP servers.

use crate::install::Places;
use crate::inventory::{Layout, Reach, Source, shared_skills, sources_in};

pub fn sources(places: &Places) -> Vec<Source> {
    let of_user = [
        ("AGENTS.md", Layout::Instructions),
        ("skill", Layout::Skills),
        ("skills", Layout::Skills),
        ("agent", Layout::Subagents),
        ("agents", Layout::Subagents),
        ("opencode.json", Layout::servers(&["mcp"])),
        ("opencode.jsonc", Layout::servers(&["mcp"])),
    ];
    let of_project = [
        ("AGENTS.md", Layout::Instructions),
        (".opencode/skill", Layout::Skills),
        (".opencode/skills", Layout::Skills),
        (".opencode/agent", Layout::Subagents),
        (".opencode/agents", Layout::Subagents),
        ("opencode.json", Layout::servers(&["mcp"])),
        ("opencode.jsonc", Layout::servers(&["mcp"])),
    ];
    let mut sources = sources_in(&places.user, Reach::User, &of_user);
    sources.extend(sources_in(&places.project, Reach::Project, &of_project));
    sources.extend(shared_skills(&places.project));
    sources
}
