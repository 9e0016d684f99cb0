//! Makes sure that the daemon runs, and wakes it.
//!
//! Each wake is one line with the sender's version and path, so that an outdated daemon can give
//! way to a newer program.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use semver::Version;

use crate::VERSION;
use crate::system::home::Home;
use crate::system::platform::{self, DaemonLock};

/// Hooks and daemons of all versions must agree on this name.
const CHANNEL: &str = "doorbell";

pub enum Wake {
    Ordinary,
    /// It came from the program at this path, whose version is newer than this one.
    FromNewer(PathBuf),
}

#[derive(PartialEq)]
pub enum Reached {
    Daemon,
    /// Nothing listens, and the lock is taken: a daemon is starting, or has not quite ended.
    Nobody,
}

/// Wakes the daemon, starting one if none runs.
pub fn send(home: &Home) -> io::Result<Reached> {
    let program = std::env::current_exe()?;
    if ring(home, &program) {
        return Ok(Reached::Daemon);
    }
    let Some(lock) = try_lock(home)? else { return Ok(Reached::Nobody) };
    start(home, &program, lock).map(|()| Reached::Daemon)
}

/// Says whether a daemon listens.
pub(super) fn ring(home: &Home, program: &Path) -> bool {
    let message = format!("{VERSION} {}\n", program.display());
    platform::send_wake(&home.state(CHANNEL), message.as_bytes()).is_ok()
}

pub(super) fn start(home: &Home, program: &Path, lock: DaemonLock) -> io::Result<()> {
    platform::start_detached(program, &home.arguments_of("serve"), lock.into()).map(drop)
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
