//! Says where an agent's settings are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::system::checkouts::checkout_around;
use crate::system::platform;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scope {
    /// Every project of this user
    User,
    /// This project, in a file that is checked in
    Project,
    /// This project, in a file that you keep out of Git. An agent with no such file takes the
    /// project's
    Local,
    /// Every user of this machine, in the agents' managed settings. It takes an administrator
    Managed,
}

impl Scope {
    pub const ALL: [Scope; 4] = [Scope::User, Scope::Project, Scope::Local, Scope::Managed];

    pub fn is_in_project(self) -> bool {
        matches!(self, Scope::Project | Scope::Local)
    }

    /// Tells a user how to have `init` or `uninstall` act on an agent's hooks in this scope.
    pub fn how_to_run(self, command: &str, agent_flag: &str) -> String {
        let line = format!("hooktel {command} --agent {agent_flag}");
        match self {
            Scope::User => format!("run `{line}`"),
            Scope::Project => format!("run `{line} --scope project`"),
            Scope::Local => format!("run `{line} --scope local`"),
            Scope::Managed => {
                format!("ask your administrator to run `sudo {line} --scope managed`")
            }
        }
    }
}

/// Where one agent's settings are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Places {
    pub user: PathBuf,
    /// The user's folder was named by a variable that only this agent reads.
    pub moved: bool,
    pub project: PathBuf,
}

/// How an agent finds the folder with the user's settings.
pub struct Folder {
    /// Its path below the home folder.
    pub usual: &'static str,
    pub moved_by: MovedBy,
}

pub enum MovedBy {
    Nothing,
    /// This variable holds the folder's path.
    OwnPath(&'static str),
    /// This variable holds the path of the folder above it.
    ParentPath(&'static str),
}

impl Folder {
    pub fn variable(&self) -> Option<&'static str> {
        match self.moved_by {
            MovedBy::Nothing => None,
            MovedBy::OwnPath(variable) | MovedBy::ParentPath(variable) => Some(variable),
        }
    }

    /// Where the settings are for this shell and working directory.
    pub(super) fn places(&self) -> Result<Places> {
        let chosen = self.variable().and_then(std::env::var_os).filter(|path| !path.is_empty());
        let moved = chosen.is_some() && matches!(self.moved_by, MovedBy::OwnPath(_));
        let user = match chosen.map(PathBuf::from) {
            Some(own) if moved => own,
            Some(parent) => parent.join(Path::new(self.usual).file_name().unwrap_or_default()),
            None => {
                let home = platform::user_home();
                home.context("cannot tell where your home folder is; set HOME")?.join(self.usual)
            }
        };
        Ok(Places { user: std::path::absolute(user)?, moved, project: project_root()? })
    }
}

/// The repository around the working directory, else the directory itself.
pub fn project_root() -> Result<PathBuf> {
    let here = std::env::current_dir()
        .context("cannot tell the working directory; it may have been deleted")?;
    Ok(checkout_around(&here).unwrap_or(&here).to_owned())
}
