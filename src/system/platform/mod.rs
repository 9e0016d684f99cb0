//! Offers what hooktel needs from the operating system, as capabilities.
//!
//! No other module calls the system in a way of its own, and no signature here shows one system's
//! types. A port to another system is one more module that offers the names below.

mod opened;
#[cfg(unix)]
mod unix;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

#[cfg(unix)]
use unix as system;

// Waking the daemon, and talking to it.
pub use system::{
    ControlListener, connect_to_daemon, is_timeout, limit_unsent_bytes, listen_for_wakes,
    probe_port, send_wake,
};

// Being the only daemon, detaching and ending.
pub use system::{
    DaemonLock, finish_detaching, is_confined, prepare_process, restart_as, start_detached,
    termination, uptime, use_built_in_lookups, yield_to_other_programs,
};

// Private files, and the disk that they are on.
pub use system::{
    FileIdentity, FileRevision, PATHS_IGNORE_CASE, administrators_folder, allocate_file,
    append_to_private_file, create_files_privately, create_private_dir, create_private_file,
    default_folders, free_space, replace_file,
};

// Telling whether a file has changed.
pub use opened::{FileState, Opened, noting_opened};

// What an administrator sets up for all users.
pub use system::{
    PROGRAM_FOR_ALL_USERS, create_public_dir, is_system_program, part_closed_to_others,
    replace_public_file,
};

// The program that hooks run.
pub use system::{OWN_FOLDER_FIRST, OWN_FOLDER_IN_HOME, copy_program, link_program};

// Homes that users, containers or hosts share.
pub use system::{Container, is_on_network, is_root_in_anothers_folder, owner_who_keeps_us_out};

// Command lines and other programs.
pub use system::{
    end_command, find_program, has_shell_syntax, is_executable, is_expanded, open_in_browser,
    quote, read_stdin, shell, unquote, with_here_document,
};

// Telling the user something.
pub use system::{ProcessGroup, desktop_notice, users_program};

// Memory.
pub use system::{give_back_free_memory, keep_heaps_small};

/// Opens a file for reading, unless it is a pipe or a device, which could block for ever.
pub fn open_regular(path: &Path) -> io::Result<File> {
    opened::note(path);
    system::open_regular(path)
}

pub fn user_home() -> Option<PathBuf> {
    std::env::home_dir()
}

/// The home that the environment names. The daemon has none, and must not guess whose it serves.
pub fn stated_home() -> Option<PathBuf> {
    std::env::var_os("HOME").filter(|home| !home.is_empty()).map(PathBuf::from)
}
