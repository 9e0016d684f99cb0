//! Carries out an agent's recipe: puts hooktel into its settings, takes it out again, and reads
//! what is there.
//!
//! All edits are worked out in a [`Plan`] before any file is written. A plan can merge into JSON or
//! TOML, or own a whole file. It keeps a backup of each file, and a record from which `uninstall`
//! undoes exactly what `init` did.

mod command;
mod dialect;
pub mod hook_groups;
mod inspection;
pub mod mcp_server;
mod places;
mod plan;
mod record;
mod versions;

use anyhow::Result;

pub use command::{extra_arguments, is_hooktel};
pub use dialect::{Dialect, read_json};
pub use inspection::{Fault, Inspection, Installed, NativeSetting};
pub use places::{Folder, MovedBy, Places, Scope, project_root};
pub use plan::{Change, Plan};
pub use record::{Added, InstallRecord};
pub use versions::{Events, StrictVersions, Withheld};

/// How hooktel is installed in one agent.
pub struct Recipe {
    pub folder: Folder,
    /// `init` points its native telemetry at the gateway unless it is told otherwise.
    pub is_native_by_default: bool,
    pub events: Events,
    pub install: fn(&Places, &Options, &mut Plan) -> Result<()>,
    pub uninstall: fn(&Places, &mut Plan) -> Result<()>,
    pub inspect: fn(&Places) -> Inspection,
}

impl Recipe {
    /// Where the settings are for this shell and working directory.
    pub fn places(&self) -> Result<Places> {
        self.folder.places()
    }
}

/// What `init` was asked for.
pub struct Options {
    pub program: String,
    /// `--home DIR`, if one was given.
    pub home_arguments: Vec<String>,
    pub scope: Scope,
    pub native: Option<NativeTarget>,
    pub mcp: bool,
    /// The version of the agent that will read the settings, if it is known.
    pub agent_version: Option<String>,
}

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
