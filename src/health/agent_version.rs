//! Finds out which version of an agent is in use.

use std::time::Instant;

use super::process::run;
use crate::agents::Agent;
use crate::agents::kit::install::Places;
use crate::system::platform;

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
    let folders = agent.history_folders(places).into_iter();
    let files = folders.flat_map(|folder| walkdir::WalkDir::new(folder).max_depth(2)).flatten();
    let (newest, format) = files
        .filter_map(|file| agent.format_of(file.path()).map(|format| (file, format)))
        .max_by_key(|(file, _)| file.metadata().ok().and_then(|it| it.modified().ok()))?;
    let heads = format.heads(newest.path()).ok()?;
    heads.into_iter().max_by_key(|head| head.started)?.agent_version
}
