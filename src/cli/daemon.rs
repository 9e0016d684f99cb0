//! Runs the commands `serve`, `standby`, `catch-up` and `stop`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::{catch_up, output};
use crate::daemon;
use crate::spool::standby::{self, Deputy};
use crate::store::control;
use crate::system::home::Home;

#[derive(Args)]
#[command(after_help = "\
If the config has no exporter, OTEL_EXPORTER_OTLP_* in the environment gives one.

Examples:
  hooktel serve
  OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318 HOOKTEL_INSTANCE_ID=ci hooktel serve")]
pub struct Serve {
    #[command(flatten)]
    folders: Folders,
}

/// The home of a process that a hook starts, which has no environment.
#[derive(Args)]
struct Folders {
    /// The config and state folders.
    #[arg(long, num_args = 2, hide = true)]
    folders: Vec<PathBuf>,
    /// The home folder of that hook's user.
    #[arg(long, hide = true)]
    user_home: Option<PathBuf>,
}

impl Folders {
    fn home(self) -> Option<Home> {
        let [config_dir, state_dir] = self.folders.try_into().ok()?;
        Some(Home::from_folders(config_dir, state_dir, self.user_home))
    }
}

impl Serve {
    pub fn run(self, home: impl FnOnce() -> std::io::Result<Home>) -> Result<()> {
        match self.folders.home() {
            Some(home) => daemon::serve(home, true),
            None => daemon::serve(home()?, false),
        }
    }
}

#[derive(Args)]
pub struct Standby {
    #[command(flatten)]
    folders: Folders,
    /// Wait for the daemon that started this process to end.
    #[arg(long)]
    deputy: bool,
}

impl Standby {
    pub fn run(self) -> Result<()> {
        let home = self.folders.home().context("only a hook or the daemon runs this")?;
        Ok(if self.deputy { Deputy::serve(&home) } else { standby::wait_for_lock(&home) }?)
    }
}

#[derive(Args)]
pub struct CatchUp {
    #[command(flatten)]
    folders: Folders,
}

impl CatchUp {
    pub fn run(self) -> Result<()> {
        catch_up::for_daemon(&self.folders.home().context("only the daemon runs this")?)
    }
}

pub fn stop(home: &Home) -> Result<()> {
    output::line(if control::stop(home)? {
        "Stopped the daemon."
    } else {
        "No daemon was running."
    })
}
