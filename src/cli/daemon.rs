//! Runs the commands `serve` and `stop`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::output;
use crate::home::Home;
use crate::{control, daemon};

#[derive(Args)]
#[command(after_help = "\
If the config has no exporter, OTEL_EXPORTER_OTLP_* in the environment gives one.

Examples:
  hooktel serve
  OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318 HOOKTEL_INSTANCE_ID=ci hooktel serve")]
pub struct Serve {
    /// The config and state folders of a daemon that a hook starts.
    #[arg(long, num_args = 2, hide = true)]
    folders: Vec<PathBuf>,
    /// The home folder of that hook's user.
    #[arg(long, hide = true)]
    user_home: Option<PathBuf>,
}

impl Serve {
    pub fn run(self, home: impl FnOnce() -> std::io::Result<Home>) -> Result<()> {
        match <[PathBuf; 2]>::try_from(self.folders) {
            Ok([config_dir, state_dir]) => {
                daemon::serve(Home::from_folders(config_dir, state_dir, self.user_home), true)
            }
            Err(_) => daemon::serve(home()?, false),
        }
    }
}

pub fn stop(home: &Home) -> Result<()> {
    output::line(if control::stop(home)? {
        "Stopped the daemon."
    } else {
        "No daemon was running."
    })
}
