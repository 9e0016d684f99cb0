//! Says where one installation keeps its files.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::system::platform;

#[derive(Clone, Debug)]
pub struct Home {
    /// The folder that `--home` or `HOOKTEL_HOME` named, if one did.
    pub given: Option<PathBuf>,
    pub config_dir: PathBuf,
    pub state_dir: PathBuf,
    /// The user's home folder. A daemon has it from the hook that started it.
    pub user_home: Option<PathBuf>,
}

impl Home {
    pub fn locate(flag: Option<PathBuf>) -> io::Result<Home> {
        let variable =
            || std::env::var_os("HOOKTEL_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let user_home = platform::user_home();
        if let Some(folder) = flag.or_else(variable) {
            let folder = std::path::absolute(folder)?;
            return Ok(Home {
                config_dir: folder.clone(),
                state_dir: folder.join("state"),
                given: Some(folder),
                user_home,
            });
        }
        let (config_dir, state_dir) = platform::default_folders().ok_or_else(|| {
            io::Error::other("cannot tell where your home folder is; pass --home DIR")
        })?;
        Ok(Home { given: None, config_dir, state_dir, user_home })
    }

    /// The administrator's home. Its config lies under every user's, and it stores no events.
    pub fn of_system() -> Home {
        let folder = platform::administrators_folder("hooktel", "hooktel");
        Home { given: None, state_dir: folder.join("state"), config_dir: folder, user_home: None }
    }

    /// The home that [`Home::arguments_of`] describes.
    pub fn from_folders(
        config_dir: PathBuf,
        state_dir: PathBuf,
        user_home: Option<PathBuf>,
    ) -> Home {
        Home {
            given: (state_dir == config_dir.join("state")).then(|| config_dir.clone()),
            config_dir,
            state_dir,
            user_home: user_home.or_else(platform::user_home),
        }
    }

    /// The arguments that run a command for this home without any environment.
    pub fn arguments_of(&self, command: &'static str) -> Vec<&OsStr> {
        let mut arguments: Vec<&OsStr> = vec![command.as_ref(), "--folders".as_ref()];
        arguments.extend([self.config_dir.as_os_str(), self.state_dir.as_os_str()]);
        if let Some(folder) = self.user_home.as_ref().filter(|folder| folder.is_absolute()) {
            arguments.extend(["--user-home".as_ref(), folder.as_os_str()]);
        }
        arguments
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_dir.join("config.toml")
    }

    /// A copy of hooktel, or a link to it, at a path that no package manager takes away.
    pub fn own_program(&self) -> Option<PathBuf> {
        let in_home = || Some(self.user_home.as_ref()?.join(platform::OWN_FOLDER_IN_HOME));
        Some(self.given.clone().or_else(in_home)?.join("bin/hooktel"))
    }

    pub fn state(&self, name: impl AsRef<Path>) -> PathBuf {
        self.state_dir.join(name)
    }

    pub fn store_file(&self) -> PathBuf {
        self.state("store.db")
    }

    pub fn backups_folder(&self) -> PathBuf {
        self.state("backups")
    }

    pub fn lock_file(&self) -> PathBuf {
        self.state("daemon.lock")
    }

    /// A command on another host makes this file to ask the daemon to leave.
    pub fn handover_file(&self) -> PathBuf {
        self.state("daemon.wanted")
    }

    pub fn log_file(&self) -> PathBuf {
        self.state("daemon.log")
    }

    pub fn control_socket(&self) -> PathBuf {
        self.state("control.sock")
    }
}
