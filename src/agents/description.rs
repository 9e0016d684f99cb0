//! Defines all that hooktel must be told of an agent. The rest of the program knows an agent
//! through this description alone.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agents::kit::history::{Followed, Format};
use crate::agents::kit::install::{Places, Recipe};
use crate::agents::kit::inventory::{Layout, Source};
use crate::enrich::classify::Classifier;
use crate::model::event::{Evidence, Lacks, Note, Place, SentEvent};
use crate::model::record::Record;
use crate::spool::Header;
use crate::system::platform;

pub struct Agent {
    /// The value of `--agent`.
    pub flag: &'static str,
    /// The value of `agent_tool`.
    pub tool: &'static str,
    pub title: &'static str,
    pub program: &'static str,
    /// The value of `gen_ai.provider.name`.
    pub provider: &'static str,
    pub payloads: Payloads,
    pub history: Option<History>,
    pub native: Option<Native>,
    /// What settling must find out in another way.
    pub lacks: Lacks,
    pub recipe: Recipe,
    pub sources: Sources,
    pub tools: Tools,
    pub levers: Levers,
    /// The events that it owes besides those of sessions, turns, calls and subagents.
    pub owed_events: &'static [OwedEvent],
    /// Why a turn can lack requests although all is set up well, as a message says it.
    pub why_no_requests: Option<&'static str>,
    /// Patterns for the paths of the worktrees that it makes. Each captures the repository's name.
    pub worktree_layouts: &'static [&'static str],
}

impl Agent {
    pub fn is_installed(&self, places: &Places) -> bool {
        places.moved || places.user.exists() || platform::find_program(self.program).is_some()
    }

    pub fn history_folders(&self, places: &Places) -> Vec<PathBuf> {
        self.history.iter().flat_map(|history| (history.folders)(places)).collect()
    }

    /// The format of a file in its history folders, if that holds any history.
    pub fn format_of(&self, path: &Path) -> Option<&'static dyn Format> {
        self.history.as_ref()?.formats.iter().copied().find(|format| format.holds_history(path))
    }

    pub fn followed_format(&self) -> Option<&'static dyn Followed> {
        self.history.as_ref()?.followed
    }
}

/// Where it looks for instructions, skills, subagents and MCP servers.
pub struct Sources {
    /// Those that are kept with the user's settings, some of which can be for one project.
    pub of_user: fn(&Places) -> Vec<Source>,
    pub of_project: fn(&Path) -> Vec<Source>,
    /// It also reads the folders of skills that several agents have agreed on.
    pub has_shared_skills: bool,
}

/// A folder of one agent's that another reads too.
pub struct Borrowed {
    pub by: &'static Agent,
    /// From a project's root, and from the home if it is read there as well.
    pub path: &'static str,
    pub layout: Layout,
    pub is_also_in_home: bool,
}

/// Turns a payload into an event, or says why it cannot. The note has the payload's id, time,
/// source and agent, and lacks its type.
pub type ReadPayload = fn(&Classifier, &Value, &Header, Note) -> Result<Decoded, String>;

pub struct Payloads {
    /// Whether a hook's payload can only be this agent's, whatever the hook's command says.
    pub is_own: fn(&Value) -> bool,
    /// Other agents run the hooks in its settings too, so the `--agent` flag proves nothing.
    pub has_guests: bool,
    pub read_hook: ReadPayload,
    /// The variables whose values a hook must pass on for `read_hook`.
    pub variables: &'static [&'static str],
    pub notify: Option<Notify>,
    /// The keys that are looked for at the end of a payload that is too large to be read whole.
    pub keys_after_output: &'static [&'static str],
    pub routes: &'static [Route],
}

/// The payloads of `hooktel notify`.
pub struct Notify {
    pub is_own: fn(&Value) -> bool,
    pub read: ReadPayload,
}

/// What one payload says.
#[derive(Debug)]
pub struct Decoded {
    pub sent: SentEvent,
    /// The history of the thread that it came from.
    pub history: Option<PathBuf>,
    pub folder: Option<WorkingFolder>,
    /// The thread that the payload gives as its session, where that may be a subagent.
    pub parent_thread: Option<String>,
}

impl Decoded {
    pub fn of(sent: impl Into<SentEvent>) -> Decoded {
        Decoded { sent: sent.into(), history: None, folder: None, parent_thread: None }
    }
}

#[derive(Debug)]
pub struct WorkingFolder {
    pub path: String,
    /// The folder in which the session began, if that is known.
    pub launched_in: Option<String>,
    /// Further folders that the session has open. Any of them can get it excluded.
    pub others: Vec<String>,
}

impl WorkingFolder {
    pub fn at(path: &str) -> WorkingFolder {
        WorkingFolder { path: path.to_owned(), launched_in: None, others: Vec::new() }
    }
}

/// An HTTP route to which the agent can post its payloads.
pub struct Route {
    pub path: &'static str,
    pub takes_notify: bool,
    /// The agent reads the answer as a decision, so the answer must be empty.
    pub needs_empty_answer: bool,
}

pub struct History {
    /// The folders and files in which it keeps, or has kept, sessions.
    pub folders: fn(&Places) -> Vec<PathBuf>,
    /// A file has the first that fits.
    pub formats: &'static [&'static dyn Format],
    /// The format that live capture reads too.
    pub followed: Option<&'static dyn Followed>,
    /// The requests that it leaves out and native telemetry has, as a message names them.
    pub missing_requests: Option<&'static str>,
}

/// The agent's own OpenTelemetry.
pub struct Native {
    /// How its `service.name` starts.
    pub service: &'static str,
    /// Its `service.version` is its own, and not that of its runtime.
    pub states_version: bool,
    /// The attribute that names a session or a thread.
    pub thread_attribute: &'static str,
    /// The attributes that do so in some of its other log records and spans.
    pub other_thread_attributes: &'static [&'static str],
    /// The log events that `read` has a use for.
    pub events: &'static [&'static str],
    /// Reads a log record's attributes. The place gives its time, agent and thread.
    pub read: fn(&Classifier, &Value, &Place) -> Vec<Evidence>,
    pub policy: NativePolicy,
}

/// What the gateway does with one agent's telemetry. A list adds to the default of the `[gateway]`
/// key of the same name.
pub struct NativePolicy {
    pub drop_events: &'static [&'static str],
    pub summary_attributes: &'static [&'static str],
    pub full_attributes: &'static [&'static str],
    /// Its spans are dropped, but for those that the next two lists name.
    pub is_noisy: bool,
    pub keep_spans: &'static [&'static str],
    pub keep_spans_with: &'static [&'static str],
    pub metric_labels: &'static [&'static str],
    /// Its attributes whose text is a name, and so metadata, whatever that text looks like.
    pub names: &'static [&'static str],
    /// Its other attributes that hold an id, a number or one word, with spaces between them.
    pub metadata: &'static str,
}

impl NativePolicy {
    /// The policy to start from: it takes all text for content until it is told otherwise.
    pub const CLOSED: NativePolicy = NativePolicy {
        drop_events: &[],
        summary_attributes: &[],
        full_attributes: &[],
        is_noisy: false,
        keep_spans: &[],
        keep_spans_with: &[],
        metric_labels: &[],
        names: &[],
        metadata: "",
    };
}

pub struct Tools {
    /// Built-in tools that change files.
    pub editing: &'static [&'static str],
    /// Built-in tools that read a file, whose path is then the call's `summary`.
    pub reading: &'static [&'static str],
    /// Tools that only keep the agent's own to-do list.
    pub planning: &'static [&'static str],
    /// Tools whose whole work is to wait for the user, whatever the permissions.
    pub questions: &'static [&'static str],
    /// Tools that the provider runs, for which no hook fires.
    pub hosted: &'static [&'static str],
    /// Built-in tools that do the job of some shell programs.
    pub stand_ins: &'static [StandIn],
    /// The error says why no rule can be suggested for this agent.
    pub allow_rules: Result<AllowRules, &'static str>,
}

/// What its user can change to waste less. Each setting is tried in the real agent.
pub struct Levers {
    /// The file of instructions for one project.
    pub project_instructions: &'static str,
    /// Where the instructions for all of a user's projects go.
    pub user_instructions: &'static str,
    /// What the user types to have the context replaced by a summary.
    pub compact: &'static str,
    /// It keeps the main conversation in the provider's cache for an hour.
    pub long_cache: Option<Setting>,
    /// It has the context compacted by the time that it has [`COMPACT_AT`] tokens.
    pub early_compaction: Option<Setting>,
    /// It rings the terminal's bell when the agent waits for the user.
    pub bell: Option<Setting>,
    pub remedies: &'static [Remedy],
}

pub const COMPACT_AT: i64 = 200_000;

impl Levers {
    /// All that can be assumed of an agent that is not known.
    pub const COMMON: Levers = Levers {
        project_instructions: "AGENTS.md",
        user_instructions: "each project's AGENTS.md",
        compact: "/compact",
        long_cache: None,
        early_compaction: None,
        bell: None,
        remedies: &[],
    };
}

#[derive(Clone, Copy)]
pub struct Setting {
    pub place: &'static str,
    pub text: &'static str,
}

/// A line of instructions that prevents one of the errors of the agent's own tools.
pub struct Remedy {
    pub error_has: &'static str,
    pub line: &'static str,
}

/// How the user tells an agent not to ask before some calls.
pub struct AllowRules {
    /// Where a rule goes, as a sentence says it.
    pub place: &'static str,
    /// Gives `None` if the agent has no rule that allows just this.
    pub write: fn(&Allowance) -> Option<String>,
}

/// What a rule allows. Its texts hold only letters, digits, blanks and `_-./:`, so none needs
/// quoting.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowance {
    ExactCommand(String),
    /// A command that starts with these words, whatever follows.
    CommandStart(String),
    McpTool {
        tool_name: String,
        server: String,
        tool: String,
    },
    /// Fetching pages from one host.
    Host(String),
}

pub struct StandIn {
    pub programs: &'static [&'static str],
    pub tool: &'static str,
    /// The agent has it in every set-up, not only where it was seen in use.
    pub always: bool,
}

/// An event that the agent sends once for each successful call of some kind.
pub struct OwedEvent {
    pub event_type: &'static str,
    /// What makes it due, as a message says it.
    pub after: &'static str,
    pub is_owed_for: fn(&Record) -> bool,
}
