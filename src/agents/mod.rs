//! What each agent sends and how it is wired. A new agent is one folder and one entry in [`AGENTS`].

mod caller;
mod claude_code;
mod codex;
mod decoder;
mod failure;
pub mod json;
pub mod observation;
pub mod privacy;
mod project;
mod prompts;
pub mod settings;
mod timing;
mod tools;
pub mod transcript;
mod unsupported;
mod usage;

use std::path::{Path, PathBuf};

use serde_json::Value;

pub use decoder::{Arrival, Decoder};
use observation::{Fact, Observation};
pub use project::names_by_path;

use crate::record::Record;
use crate::record::time::Nanos;

pub static AGENTS: &[&Agent] = &[&claude_code::AGENT, &codex::AGENT];

pub struct Agent {
    /// The value of `--agent`.
    pub flag: &'static str,
    /// The value of `agent_tool`.
    pub tool: &'static str,
    pub title: &'static str,
    pub program: &'static str,
    /// The value of `gen_ai.provider.name`.
    pub provider: &'static str,
    /// How its native `service.name` starts.
    pub native_service: &'static str,
    /// The native attribute that names a session or a thread.
    pub native_thread: &'static str,
    /// The native log events that `read_native` has a use for.
    pub native_events: &'static [&'static str],
    /// Built-in tools that change files.
    pub editing_tools: &'static [&'static str],
    /// Tools that the provider runs, for which no hook fires.
    pub hosted_tools: &'static [&'static str],
    /// The hook events that it is known to have, besides those in its wiring.
    other_events: &'static [&'static str],
    /// Built-in tools that do the job of some shell programs.
    pub stand_ins: &'static [StandIn],
    /// Adds what is particular to this agent to a hook payload's observation.
    read_hook: fn(&Decoder, &Value, &mut Observation),
    read_notify: Option<fn(&Decoder, &Value, &mut Observation)>,
    /// Reads a native log record's attributes. The record gives its time and session.
    read_native: fn(&Decoder, &Value, &Record) -> Vec<Fact>,
    /// Reads a transcript's line, unless it was written after the given time.
    read_row: fn(&Decoder, &[u8], &mut transcript::Cursor, Nanos) -> transcript::Row,
    /// Reads one of a transcript's first rows, and says whether that completes its head.
    read_head: fn(&Value, &Path, &mut transcript::Head) -> bool,
    /// Looks for a transcript that is not at the path where it was expected.
    find_transcript: fn(&Path) -> Option<PathBuf>,
    /// The folder in which a session began, given its working directory and its transcript's path.
    launch_folder: for<'a> fn(&'a str, &Path) -> Option<&'a str>,
    /// Whether a path is one that only this agent gives to the transcript of a session with this
    /// id.
    is_own_transcript: fn(&Path, &str) -> bool,
    /// Where its transcripts are, below its settings folder.
    pub transcript_folders: &'static [&'static str],
    pub wiring: settings::Wiring,
}

pub struct StandIn {
    pub programs: &'static [&'static str],
    pub tool: &'static str,
    /// The agent has it in every set-up, not only where it was seen in use.
    pub always: bool,
}

/// Finds an agent by its flag or its `agent_tool`.
pub fn named(name: &str) -> Option<&'static Agent> {
    AGENTS.iter().copied().find(|agent| agent.flag == name || agent.tool == name)
}

pub fn of_service(service_name: &str) -> Option<&'static Agent> {
    AGENTS.iter().copied().find(|agent| service_name.starts_with(agent.native_service))
}
