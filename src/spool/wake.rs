//! Makes sure that the daemon runs, and wakes it.
//!
//! Each wake is one line with the sender's version and path, so that an outdated daemon can give
//! way to a newer program.

use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use semver::Version;

use crate::VERSION;
use crate::home::Home;
use crate::platform::{self, DaemonLock};

/// Hooks and daemons of all versions must agree on this name.
const CHANNEL: &str = "doorbell";

pub enum Wake {
    Ordinary,
    /// It came from the program at this path, whose version is newer than this one.
    FromNewer(PathBuf),
}

/// Wakes the daemon, starting one if none runs.
pub fn send(home: &Home) -> io::Result<()> {
    let program = std::env::current_exe()?;
    let message = format!("{VERSION} {}\n", program.display());
    if platform::send_wake(&home.state(CHANNEL), message.as_bytes()).is_ok() {
        return Ok(());
    }
    match try_lock(home)? {
        Some(lock) => platform::start_detached(&program, &home.serve_arguments(), lock),
        None => Ok(()),
    }
}

/// Takes the lock that keeps the daemon single, unless another process holds it.
pub fn try_lock(home: &Home) -> io::Result<Option<DaemonLock>> {
    platform::create_private_dir(&home.state_dir)?;
    DaemonLock::try_take(&home.lock_file())
}

/// The daemon's end, which waits for each wake.
pub fn listen(home: &Home) -> io::Result<impl Iterator<Item = Wake> + use<>> {
    let channel = BufReader::new(platform::listen_for_wakes(&home.state(CHANNEL))?);
    Ok(channel.split(b'\n').map_while(Result::ok).map(|line| read_wake(&line)))
}

fn read_wake(line: &[u8]) -> Wake {
    match str::from_utf8(line).ok().and_then(|line| line.split_once(' ')) {
        Some((version, program)) if is_newer(version, VERSION) => Wake::FromNewer(program.into()),
        _ => Wake::Ordinary,
    }
}

/// Stops listening, so that the next hook starts a daemon.
pub fn stop_listening(home: &Home) {
    let _ = std::fs::remove_file(home.state(CHANNEL));
}

/// A text that is no version is neither newer nor older than any.
pub fn is_newer(version: &str, than: &str) -> bool {
    match (Version::parse(version), Version::parse(than)) {
        (Ok(version), Ok(than)) => version.cmp_precedence(&than).is_gt(),
        _ => false,
    }
}
