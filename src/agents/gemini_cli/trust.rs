//! Says whether Gemini CLI trusts a folder. In one that it does not, it runs no hook at all.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::agents::kit::install::{Places, read_json};
use crate::system::config::environment::variable;

#[derive(Debug, Default, PartialEq)]
pub enum Trust {
    #[default]
    Given,
    Refused,
    /// It asks at its next start there.
    Undecided,
}

pub fn of_project(places: &Places) -> Result<Trust> {
    match variable("GEMINI_CLI_TRUST_WORKSPACE").as_deref() {
        Some("true") => return Ok(Trust::Given),
        Some("false") => return Ok(Trust::Refused),
        _ => {}
    }
    let moved = variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH").map(PathBuf::from);
    let rules = read_json(&moved.unwrap_or(places.user.join("trustedFolders.json")))?;
    let project = real_path(&places.project);
    let fitting = rules.as_object().into_iter().flatten().filter(|(path, level)| {
        let path = Path::new(path);
        let covered = if *level == "TRUST_PARENT" { path.parent().unwrap_or(path) } else { path };
        project.starts_with(real_path(covered))
    });
    Ok(match fitting.max_by_key(|(path, _)| path.len()) {
        Some((_, level)) if level == "DO_NOT_TRUST" => Trust::Refused,
        Some(_) => Trust::Given,
        None => Trust::Undecided,
    })
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
