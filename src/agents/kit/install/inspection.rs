//! Defines what an agent's settings can say about hooktel, in terms that all agents share.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Guard, Scope};
use crate::system::platform;

#[derive(Debug, Default)]
pub struct Inspection {
    pub hooks: Vec<Installed>,
    /// Settings that keep every hook from running.
    pub obstacles: Vec<Fault>,
    /// An administrator's setting that keeps hooks from running, which `init` cannot mend.
    pub policy: Option<Fault>,
    /// Why hooks that an administrator has installed do not run. The user's own would.
    pub overruled_hooks: Option<String>,
    /// The user may not read one of the settings files, so it could hold hooks of ours unseen.
    pub has_closed_file: bool,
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
    pub guard: Guard,
    /// Why it does not see every event of its type, if so.
    pub narrowing: Option<String>,
    pub scope: Scope,
    /// It looks for its program in hooktel's own folder before the `PATH`.
    pub searches_own_folder: bool,
    /// What the user must do, if the agent skips it until they have reviewed it.
    pub how_to_trust: Option<&'static str>,
}

impl Installed {
    pub fn words(&self) -> Vec<String> {
        platform::unquote(&self.command).unwrap_or_default()
    }
}

impl Inspection {
    pub fn has_managed_hooks(&self) -> bool {
        self.hooks.iter().any(|hook| hook.scope == Scope::Managed)
    }

    /// Whether something other than a missing `init` may be why no hook was found.
    pub fn may_be_blocked(&self) -> bool {
        self.policy.is_some() || self.has_closed_file || self.overruled_hooks.is_some()
    }

    /// Takes note of an administrator's `setting`, which lets only managed hooks run.
    pub fn allow_managed_hooks_only(&mut self, file: &Path, setting: &str) {
        self.hooks.retain(|hook| hook.scope == Scope::Managed);
        if self.hooks.is_empty() {
            self.policy.get_or_insert(Fault::new(
                format!("the policy in {} sets {setting}, so only managed hooks run", file.display()),
                "ask your administrator to run `sudo hooktel init --scope managed`; until then, `hooktel import` reads the transcripts",
            ));
        }
    }

    /// Takes note of an administrator's `setting`, which lets no hook run.
    pub fn forbid_all_hooks(&mut self, file: &Path, setting: &str) {
        self.policy = Some(Fault::new(
            format!("the policy in {} sets {setting}, so no hook runs", file.display()),
            "ask your administrator to lift that; until then, `hooktel import` reads the transcripts",
        ));
    }

    /// Gives what was read from a file. One that could not be read is noted as an obstacle.
    pub fn unless_broken<T: Default>(&mut self, read: Result<T>) -> T {
        read.unwrap_or_else(|error| {
            let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
            let is_closed = kind == Some(io::ErrorKind::PermissionDenied);
            self.has_closed_file |= is_closed;
            let fix = if is_closed {
                "ask the file's owner to let you read it, because the agent runs with your rights"
            } else {
                "mend the file; the agent cannot use settings that it cannot parse"
            };
            self.obstacles.push(Fault::new(format!("{error:#}"), fix));
            T::default()
        })
    }
}
