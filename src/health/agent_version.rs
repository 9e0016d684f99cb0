//! Finds out which version of an agent is in use.

use std::time::Instant;

use super::process::run;
use crate::agents::Agent;
use crate::install::Places;
use crate::platform;

/// The version of the agent on the `PATH`.
pub fn installed_version(agent: &Agent, deadline: Instant) -> Option<String> {
    platform::find_program(agent.program)?;
    let (status, output) =
        run(&mut platform::shell(&format!("{} --version", agent.program)), b"", deadline).ok()?;
    let is_version =
        |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
    output.split_whitespace().find(is_version).filter(|_| status.success()).map(str::to_owned)
}

/// The version that began the newest session. An editor's copy of the agent is on no `PATH`.
pub fn last_used_version(agent: &Agent, places: &Places) -> Option<String> {
    let format = agent.history_format()?;
    let folders = agent.history_folders(places).into_iter();
    let files = folders.flat_map(|folder| walkdir::WalkDir::new(folder).max_depth(2)).flatten();
    let newest = files
        .filter(|file| format.holds_history(file.path()))
        .max_by_key(|file| file.metadata().ok().and_then(|metadata| metadata.modified().ok()))?;
    format.head(newest.path()).agent_version
}
