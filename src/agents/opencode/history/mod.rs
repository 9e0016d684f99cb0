//! Reads OpenCode's histories for `import`, one session at a time.
//!
//! Versions 1.2 and later have a database, and those before them a file for each message and part.
//! A session keeps its id when it is moved from one to the other.

mod database;
mod files;
mod messages;
mod predecessor;
pub mod version_2;

use std::path::PathBuf;

use crate::agents::kit::history::{Format, places};
use crate::agents::kit::install::Places;
use crate::system::config::environment::variable;
use files::Files;

pub const FORMATS: &[&dyn Format] = &[&database::Databases, &Files::Together, &Files::ByProject];

/// Each release channel has a database of its own. Their folder also holds whole checkouts.
pub fn folders(places: &Places) -> Vec<PathBuf> {
    let usual =
        [".local/share", ".var/app/ai.opencode.opencode/data", "snap/*/current/.local/share"];
    let homes = places::in_base_folders("XDG_DATA_HOME", &usual, "opencode");
    let mut found = vec![places.project.join(".opencode/opencode.db")];
    if let Some(chosen) = variable("OPENCODE_DB") {
        found.push(homes.first().cloned().unwrap_or_default().join(chosen));
    }
    for home in homes {
        found.extend(
            places::matching(&home, "*").into_iter().filter(|it| FORMATS[0].holds_history(it)),
        );
        found.push(home.join("storage/session"));
        found.extend(places::matching(&home, "project/*/storage/session/info"));
    }
    found
}

fn resume_arguments(session_id: &str) -> Vec<String> {
    vec!["--session".to_owned(), session_id.to_owned()]
}

/// The folder whose name is a session's project. The path of a worktree that OpenCode has made
/// does not name its repository.
fn folder_of(own: Option<String>, repository: Option<String>) -> Option<String> {
    let is_worktree = |folder: &String| folder.replace('\\', "/").contains("/opencode/worktree/");
    let repository = repository.filter(|folder| folder != "/");
    own.clone().filter(|own| !is_worktree(own)).or(repository).or(own)
}
