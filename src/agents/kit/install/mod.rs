//! Carries out an agent's recipe: puts hooktel into its settings, takes it out again, and reads
//! what is there.
//!
//! All edits are worked out in a [`Plan`] before any file is written. A plan can merge into JSON or
//! TOML, or own a whole file. It keeps a backup of each file, and a record from which `uninstall`
//! undoes exactly what `init` did.

mod command;
mod dialect;
mod forgetting;
mod guard;
pub mod hook_groups;
mod inspection;
pub mod mcp_server;
mod places;
mod plan;
pub mod program;
mod record;
mod status_line;
mod versions;

use std::path::PathBuf;

use anyhow::Result;

pub use command::{extra_arguments, is_hooktel};
pub use dialect::{Dialect, read_json};
pub use forgetting::forget_project;
pub use guard::Guard;
pub use inspection::{Fault, Inspection, Installed, NativeSetting};
pub use places::{Folder, MovedBy, Places, Scope, project_root};
pub use plan::{Change, Plan};
pub use record::{Added, InstallRecord, Notify};
pub use status_line::StatusLine;
pub use versions::{Events, StrictVersions, Withheld};

/// How hooktel is installed in one agent.
pub struct Recipe {
    pub folder: Folder,
    /// `init` points its native telemetry at the gateway unless it is told otherwise.
    pub is_native_by_default: bool,
    pub events: Events,
    pub traits: Traits,
    pub hooks_file: fn(&Places, Scope) -> PathBuf,
    pub add_hooks: fn(&Places, &Options, &mut Plan) -> Result<()>,
    pub remove_hooks: fn(&Places, Scope, &mut Plan) -> Result<()>,
    /// Adds all but the hooks, such as native telemetry. That always goes in the user's own files.
    pub add_extras: fn(&Places, &Options, &mut Plan) -> Result<()>,
    pub remove_extras: fn(&Places, &mut Plan) -> Result<()>,
    pub inspect: fn(&Places) -> Inspection,
}

/// Where an agent departs from what most do.
pub struct Traits {
    /// It appends a hook's payload to the command line, instead of writing it to standard input.
    pub sends_here_document: bool,
    /// The first version that runs hooks, where older ones can only be wired by their `notify`.
    pub has_hooks_from: Option<&'static str>,
    /// What wiring it would cost a user who has not asked for this agent, if anything.
    pub harm_of_wiring: fn(&Places, Scope) -> Option<String>,
    pub status_line: Option<&'static StatusLine>,
}

impl Traits {
    pub const USUAL: Traits = Traits {
        sends_here_document: false,
        has_hooks_from: None,
        harm_of_wiring: |_, _| None,
        status_line: None,
    };
}

impl Recipe {
    /// Where the settings are for this shell and working directory.
    pub fn places(&self) -> Result<Places> {
        self.folder.places()
    }

    /// Whether a scope's hooks are in the file that a project checks in. In the home folder, that
    /// file can be the user's own.
    pub fn is_checked_in(&self, places: &Places, scope: Scope) -> bool {
        let file = |scope| (self.hooks_file)(places, scope);
        file(scope) == file(Scope::Project) && file(scope) != file(Scope::User)
    }

    /// The words of a hook. Those that others share hold nobody's own path, and name their scope so
    /// that an event which also comes through the user's hook counts once.
    pub fn hook_words(&self, flag: &str, places: &Places, options: &Options) -> Vec<String> {
        let shared = |program: &str, scope: &str| {
            [program, "hook", "--agent", flag, "--scope", scope].map(str::to_owned).to_vec()
        };
        match options.scope {
            Scope::Managed => shared(&options.program, "managed"),
            scope if self.is_checked_in(places, scope) => shared("hooktel", "project"),
            _ => options.command(&["hook", "--agent", flag]),
        }
    }
}

/// What `init` was asked for.
#[derive(Clone)]
pub struct Options {
    pub program: String,
    /// `--home DIR`, if one was given.
    pub home_arguments: Vec<String>,
    pub scope: Scope,
    pub native: Option<NativeTarget>,
    pub mcp: bool,
    pub notify: bool,
    /// The version of the agent that will read the settings, if it is known.
    pub agent_version: Option<String>,
}

#[derive(Clone)]
pub struct NativeTarget {
    pub url: String,
    pub token: Option<String>,
}

impl Options {
    /// The arguments of a hooktel command, for the home that is being installed.
    pub fn arguments(&self, command: &[&str]) -> Vec<String> {
        let mut arguments: Vec<String> = command.iter().map(|word| word.to_string()).collect();
        arguments.extend_from_slice(&self.home_arguments);
        arguments
    }

    /// The same, after the program's path.
    pub fn command(&self, command: &[&str]) -> Vec<String> {
        [vec![self.program.clone()], self.arguments(command)].concat()
    }
}
