//! Runs the command `statusline`.

use anyhow::{Result, bail};
use clap::Args;

use crate::system::home::Home;

#[derive(Args)]
pub struct Statusline {}

impl Statusline {
    pub fn run(self, _home: Result<Home>) -> Result<()> {
        bail!("not built yet")
    }
}
