//! Defines what an agent's settings can say about hooktel, in terms that all agents share.

use std::path::PathBuf;

use anyhow::Result;

use crate::platform;

#[derive(Debug, Default)]
pub struct Inspection {
    pub hooks: Vec<Installed>,
    /// Settings that keep every hook from running.
    pub obstacles: Vec<Fault>,
    pub native: Option<NativeSetting>,
    /// What the user should change although everything works on this machine.
    pub advice: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: String,
    pub fix: String,
}

impl Fault {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Fault {
        Fault { cause: cause.into(), fix: fix.into() }
    }
}

/// Where the agent sends its own logs.
#[derive(Debug)]
pub struct NativeSetting {
    pub url: String,
    pub headers: String,
}

/// One of our hooks.
#[derive(Clone, Debug)]
pub struct Installed {
    pub file: PathBuf,
    /// The type of the records that it gives.
    pub event: String,
    /// Its command line, without the guard that would hide hooktel's own failure.
    pub command: String,
    pub is_guarded: bool,
    /// Why it does not see every event of its type, if so.
    pub narrowing: Option<String>,
    /// It is in a repository's file, not the user's own.
    pub from_project: bool,
    /// What the user must do, if the agent skips it until they have reviewed it.
    pub how_to_trust: Option<&'static str>,
}

impl Installed {
    pub fn words(&self) -> Vec<String> {
        platform::unquote(&self.command).unwrap_or_default()
    }
}

impl Inspection {
    /// Gives what was read from a file. One that could not be read is noted as an obstacle.
    pub fn unless_broken<T: Default>(&mut self, read: Result<T>) -> T {
        read.unwrap_or_else(|error| {
            let fix = "mend the file; the agent cannot use settings that it cannot parse";
            self.obstacles.push(Fault::new(format!("{error:#}"), fix));
            T::default()
        })
    }
}
