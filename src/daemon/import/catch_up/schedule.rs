//! Has the daemon catch up from time to time, before an agent can delete its transcripts.
//!
//! The work is done in a process of its own, which gives way to the agents and gives all its memory
//! back.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::process::Command;
use tokio::sync::watch;

use super::is_wanted;
use crate::agents::HistoryPlaces;
use crate::system::config::Config;
use crate::system::home::Home;

/// A daemon is started by a session that begins, whose first events come first.
const FIRST_PAUSE: Duration = Duration::from_secs(3);
const INTERVAL: Duration = Duration::from_secs(5 * 60);

pub async fn repeat(home: &Home, mut config: watch::Receiver<Arc<Config>>) {
    tokio::time::sleep(FIRST_PAUSE).await;
    while config.wait_for(|config| is_wanted(config)).await.is_ok() {
        if let Err(error) = run_once(home).await {
            tracing::warn!("cannot catch up on the agents' histories: {error:#}");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn run_once(home: &Home) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(home.arguments_of("catch-up"));
    command.envs(HistoryPlaces::known(home).variables);
    command.envs(home.user_home.as_ref().map(|folder| ("HOME", folder)));
    // If it outlived the daemon, it would start another.
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
