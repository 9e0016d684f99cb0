//! Holds the table of agents, and one folder for each with all that is true of it alone.
//!
//! The rest of hooktel asks an agent's description, an [`Agent`], and never names one. A new agent
//! is a folder, its `mod` line and its entry in [`AGENTS`].

mod claude_code;
mod codex;
mod copilot_cli;
mod cursor;
mod decode;
mod description;
mod gemini_cli;
mod history_places;
pub mod kit;
#[cfg(test)]
mod made_up;
mod opencode;
mod routes;
mod unsupported;
mod user_folders;

pub use decode::{Arrival, decode, decode_value, unparsed};
pub use description::*;
pub use history_places::HistoryPlaces;
pub use user_folders::{SHARED_SKILLS, UserFolders};

use decode::trace_of;
use routes::delivery;

use crate::agents::kit::inventory::Layout;
use crate::enrich::classify::Classifier;
use crate::enrich::classify::project::Projects;
use crate::spool::hook::WantedVariables;
use crate::system::config::Config;

/// The first is the one that is meant where a hook or a post names none.
pub static AGENTS: &[&Agent] = &[
    &claude_code::AGENT,
    &codex::AGENT,
    &gemini_cli::AGENT,
    &copilot_cli::AGENT,
    &opencode::AGENT,
    &cursor::AGENT,
    #[cfg(test)]
    &made_up::AGENT,
];

static BORROWED: [Borrowed; 8] = [
    everywhere(&opencode::AGENT, ".claude/skills", Layout::Skills),
    in_projects(&copilot_cli::AGENT, ".claude/skills", Layout::Skills),
    in_projects(&copilot_cli::AGENT, ".claude/commands", Layout::Commands),
    in_projects(&copilot_cli::AGENT, ".claude/agents", Layout::Subagents),
    everywhere(&cursor::AGENT, ".claude/skills", Layout::Skills),
    everywhere(&cursor::AGENT, ".claude/agents", Layout::Subagents),
    everywhere(&cursor::AGENT, ".codex/skills", Layout::Skills),
    everywhere(&cursor::AGENT, ".codex/agents", Layout::Subagents),
];

const fn everywhere(by: &'static Agent, path: &'static str, layout: Layout) -> Borrowed {
    Borrowed { by, path, layout, is_also_in_home: true }
}

const fn in_projects(by: &'static Agent, path: &'static str, layout: Layout) -> Borrowed {
    Borrowed { by, path, layout, is_also_in_home: false }
}

/// The `service.name` of all that hooktel exports. It is the same for every agent, because saved
/// queries depend on it.
pub const SERVICE_NAME: &str = "claude-code-hooks";

/// Finds an agent by its flag or its `agent_tool`.
pub fn named(name: &str) -> Option<&'static Agent> {
    AGENTS.iter().copied().find(|agent| agent.flag == name || agent.tool == name)
}

/// Finds the agent whose native telemetry has this `service.name`.
pub fn of_service(service_name: &str) -> Option<(&'static Agent, &'static Native)> {
    let mut natives = AGENTS.iter().filter_map(|agent| Some((*agent, agent.native.as_ref()?)));
    natives.find(|(_, native)| service_name.starts_with(native.service))
}

/// One name of each agent, as a message lists them.
pub fn either(name_of: impl Fn(&Agent) -> &'static str) -> String {
    let names: Vec<&str> = AGENTS.iter().map(|agent| name_of(agent)).collect();
    listed(&names, "or")
}

/// Names as a sentence lists them, with a word such as "or" before the last.
pub fn listed(names: &[&str], last_word: &str) -> String {
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {last_word} {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// What a hook takes from its environment for the agents' readers.
pub fn wanted_variables() -> WantedVariables {
    let values = AGENTS.iter().flat_map(|agent| agent.payloads.variables);
    WantedVariables { presence: unsupported::TELLTALE_VARIABLES, values: values.copied().collect() }
}

pub fn projects() -> Projects {
    Projects::new(AGENTS.iter().flat_map(|agent| agent.worktree_layouts).copied().collect())
}

pub fn classifier(config: &Config, fingerprint_key: &str) -> Classifier {
    Classifier::new(config, fingerprint_key, projects())
}
