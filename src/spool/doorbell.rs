//! How a hook makes sure that the daemon runs, and wakes it.
//!
//! The daemon reads a FIFO. Opening a FIFO that nobody reads fails at once, so one call tells whether the daemon
//! lives, and one more wakes it. Each ring is a line with the ringer's version and path.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;

use crate::home::Home;
use crate::{VERSION, platform};

const FIFO: &str = "doorbell";

/// Wakes the daemon, starting one if none runs.
pub fn ring(home: &Home) -> io::Result<()> {
    let program = std::env::current_exe()?;
    let Ok(mut fifo) = platform::open_fifo(&home.state(FIFO)) else {
        // The child inherits the lock as its standard input, so racing hooks start one process, not one each.
        let Some(lock) = try_lock(home)? else { return Ok(()) };
        return platform::spawn_detached(&program, &home.serve_arguments(), lock);
    };
    // A full FIFO means that the daemon has rings left to read.
    let _ = fifo.write(format!("{VERSION} {}\n", program.display()).as_bytes());
    Ok(())
}

/// Takes the lock that keeps the daemon single, unless another process holds it.
pub fn try_lock(home: &Home) -> io::Result<Option<File>> {
    platform::create_private_dir(&home.state_dir)?;
    let lock = platform::append_to_private_file(&home.lock_file())?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// The daemon's end. Yields once for each ring, with the ringer's path if its version is newer than this one.
pub fn listen(home: &Home) -> io::Result<impl Iterator<Item = Option<PathBuf>> + use<>> {
    let rings = BufReader::new(platform::listen_on_fifo(&home.state(FIFO))?)
        .split(b'\n')
        .map_while(Result::ok);
    Ok(rings.map(|ring| {
        let (version, program) = str::from_utf8(&ring).ok()?.split_once(' ')?;
        is_newer(version, VERSION).then(|| PathBuf::from(program))
    }))
}

/// Stops answering, so that the next hook starts a daemon.
pub fn remove(home: &Home) {
    let _ = std::fs::remove_file(home.state(FIFO));
}

pub fn is_newer(version: &str, than: &str) -> bool {
    version != than && release(version) > release(than)
}

fn release(version: &str) -> Vec<u64> {
    version.split(['.', '-', '+']).take(3).map(|number| number.parse().unwrap_or(0)).collect()
}
