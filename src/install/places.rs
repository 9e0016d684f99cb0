//! Says where an agent's settings are.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::platform;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scope {
    /// Every project of this user
    User,
    /// This project, in a file that is checked in
    Project,
    /// This project, in a file that you keep out of Git. An agent with no such file takes the
    /// project's
    Local,
}

impl Scope {
    pub const ALL: [Scope; 3] = [Scope::User, Scope::Project, Scope::Local];
}

/// Where one agent's settings are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Places {
    pub user: PathBuf,
    /// The user's folder was moved by the agent's variable.
    pub moved: bool,
    pub project: PathBuf,
}

impl Places {
    /// `variable` can move the folder away from its usual name in the home folder.
    pub(super) fn find(variable: &str, usual_name: &str) -> Result<Places> {
        let chosen = std::env::var_os(variable).filter(|folder| !folder.is_empty());
        let usual = || Some(platform::user_home()?.join(usual_name));
        let user = chosen
            .clone()
            .map(PathBuf::from)
            .or_else(usual)
            .context("cannot tell where your home folder is; set HOME")?;
        Ok(Places {
            user: std::path::absolute(user)?,
            moved: chosen.is_some(),
            project: project_root()?,
        })
    }
}

/// The repository around the working directory, else the directory itself.
pub fn project_root() -> Result<PathBuf> {
    let here = std::env::current_dir()
        .context("cannot tell the working directory; it may have been deleted")?;
    Ok(here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned())
}
