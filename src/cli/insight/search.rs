//! Runs the command `search`.

use anyhow::{Result, bail};
use clap::Args;

use crate::system::home::Home;

#[derive(Args)]
pub struct Search {}

impl Search {
    pub fn run(self, _home: &Home) -> Result<()> {
        bail!("not built yet")
    }
}
