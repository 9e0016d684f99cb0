//! Says where OpenCode looks for instructions, skills, subagents and MCP servers.

use std::path::Path;

use crate::agents::Sources;
use crate::agents::kit::install::Places;
use crate::agents::kit::inventory::{Layout, Reach, Source, sources_in};

pub const SOURCES: Sources = Sources { of_user, of_project, has_shared_skills: true };

fn of_project(project: &Path) -> Vec<Source> {
    let entries = [
        ("AGENTS.md", Layout::Instructions),
        (".opencode/skill", Layout::Skills),
        (".opencode/skills", Layout::Skills),
        (".opencode/agent", Layout::Subagents),
        (".opencode/agents", Layout::Subagents),
        ("opencode.json", Layout::servers(&["mcp"])),
        ("opencode.jsonc", Layout::servers(&["mcp"])),
    ];
    sources_in(project, Reach::Project, &entries)
}

fn of_user(places: &Places) -> Vec<Source> {
    let entries = [
        ("AGENTS.md", Layout::Instructions),
        ("skill", Layout::Skills),
        ("skills", Layout::Skills),
        ("agent", Layout::Subagents),
        ("agents", Layout::Subagents),
        ("opencode.json", Layout::servers(&["mcp"])),
        ("opencode.jsonc", Layout::servers(&["mcp"])),
    ];
    sources_in(&places.user, Reach::User, &entries)
}
