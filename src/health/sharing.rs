//! Checks for what goes wrong when users or containers share a home. Only a fault gives a receipt.

use std::time::Duration;

use super::setup::Setup;
use super::verdict::{Boundary, Check, Receipt};
use crate::model::record::time;
use crate::store::control::{self, Request};
use crate::system::platform;

const OWN_FILES: Check = Check(Boundary::Transport, "file owners", "");
const TRANSCRIPTS: Check = Check(Boundary::Transport, "transcripts", "");
const PATIENCE: Duration = Duration::from_secs(1);
const SEPARATE_HOMES: &str = "the daemon and the agent run in different containers or as different \
    users. Give each its own HOOKTEL_HOME, or let both see the agent's folder at one path; then run \
    `hooktel stop`";

/// Finds a file in the state folder that belongs to someone else, and is closed to this user.
pub fn foreign_file(setup: &Setup) -> Option<Receipt> {
    let state = &setup.home.state_dir;
    let above = state.ancestors().find(|folder| folder.exists()).map(ToOwned::to_owned);
    let within = walkdir::WalkDir::new(state).into_iter().flatten().map(|entry| entry.into_path());
    let (path, owner) = above.into_iter().chain(within).find_map(|path| {
        let owner = platform::owner_who_keeps_us_out(&path)?;
        Some((path, owner))
    })?;
    let owner = if owner == 0 { "root".to_owned() } else { format!("user {owner}") };
    Some(OWN_FILES.failed(
        format!(
            "{} belongs to {owner}, who has run hooktel in this home, perhaps in a container",
            path.display()
        ),
        format!(
            "end that user's daemon, and take the files back: sudo chown -R \"$USER\" {}",
            state.display()
        ),
    ))
}

/// Asks the daemon whether it can open the agents' transcripts, from which tokens and outcomes
/// come.
pub fn transcripts_out_of_reach(setup: &Setup) -> Option<Receipt> {
    let mut folders = Vec::new();
    for (agent, places) in &setup.places {
        if agent.followed_format().is_none() {
            continue;
        }
        for folder in agent.history_folders(places).into_iter().filter(|it| it.is_dir()) {
            if let Some(identity) = platform::FileIdentity::at(&folder) {
                folders.push((folder, identity));
            }
        }
    }
    let response = control::ask(&setup.home, &Request::LookFor(folders), PATIENCE).ok()?;
    let daemon = format!("the daemon (process {})", response.daemon_state.pid);
    if let Some(folder) = response.unseen.first() {
        let evidence =
            format!("{daemon} cannot see {}, so tokens and outcomes go missing", folder.display());
        return Some(TRANSCRIPTS.failed(evidence, SEPARATE_HOMES));
    }
    let age = time::now() - response.daemon_state.transcript_out_of_reach?;
    let evidence = format!(
        "{} ago, {daemon} could not open the transcript of an agent in another container or of another user",
        time::spoken(age / time::MILLI)
    );
    (age < time::span(setup.manifest.ttl)).then(|| TRANSCRIPTS.failed(evidence, SEPARATE_HOMES))
}
