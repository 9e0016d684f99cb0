//! Says where Gemini CLI looks for instructions, skills, subagents and MCP servers.

use std::path::Path;

use crate::agents::Sources;
use crate::agents::kit::install::Places;
use crate::agents::kit::inventory::{Layout, Reach, Source, sources_in};

pub const SOURCES: Sources = Sources { of_user, of_project, has_shared_skills: true };

fn of_project(project: &Path) -> Vec<Source> {
    let entries = [
        ("GEMINI.md", Layout::Instructions),
        (".gemini/skills", Layout::Skills),
        (".gemini/agents", Layout::Subagents),
        (".gemini/settings.json", Layout::servers(&["mcpServers"])),
    ];
    sources_in(project, Reach::Project, &entries)
}

fn of_user(places: &Places) -> Vec<Source> {
    let entries = [
        ("GEMINI.md", Layout::Instructions),
        ("skills", Layout::Skills),
        ("agents", Layout::Subagents),
        ("settings.json", Layout::servers(&["mcpServers"])),
    ];
    sources_in(&places.user, Reach::User, &entries)
}
