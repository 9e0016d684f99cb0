//! Starts the next daemon for payloads that the last one has left, so that none waits for a later
//! hook.
//!
//! A hook never waits, and cannot tell a daemon that is dying from one that works. So a small
//! process stands by instead: one that a hook starts when it reaches nobody, and one beside each
//! daemon in case that is killed.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::{Spool, wake};
use crate::system::home::Home;
use crate::system::platform::{self, DaemonLock, FileIdentity};

const POLL: Duration = Duration::from_millis(10);
/// A daemon that is ending may first finish a long transaction.
const PATIENCE: Duration = Duration::from_secs(120);
/// The system frees a dead process's lock within this. After it, the lock is another daemon's.
const TEARDOWN: Duration = Duration::from_secs(2);

/// Its holder is the one process that stands by for hooks.
fn lock_file(home: &Home) -> PathBuf {
    home.state("standby.lock")
}

/// Starts a process that runs [`wait_for_lock`], unless there is one.
pub(super) fn start(home: &Home) -> io::Result<()> {
    let Some(lock) = DaemonLock::try_take(&lock_file(home))? else { return Ok(()) };
    let arguments = home.arguments_of("standby");
    platform::start_detached(&std::env::current_exe()?, &arguments, lock.into()).map(drop)
}

pub fn dismiss(home: &Home) {
    let _ = std::fs::remove_file(lock_file(home));
}

pub fn wait_for_lock(home: &Home) -> io::Result<()> {
    let program = std::env::current_exe()?;
    let own_lock = platform::finish_detaching()?;
    let own_lock_file = Some(own_lock.identity()?);
    let is_wanted = || FileIdentity::at(&lock_file(home)) == own_lock_file;
    let Some(lock) = await_lock(home, PATIENCE, || is_wanted() && !wake::ring(home, &program))?
    else {
        return Ok(());
    };
    wake::start(home, &program, lock)
}

/// The process that stands by for a daemon. Dropping this dismisses it.
pub struct Deputy(Child);

impl Deputy {
    pub fn start(home: &Home, program: &Path) -> io::Result<Deputy> {
        let arguments = [home.arguments_of("standby"), vec!["--deputy".as_ref()]].concat();
        platform::start_detached(program, &arguments, Stdio::piped()).map(Deputy)
    }

    /// The deputy's own work. Its input ends when the daemon does.
    pub fn serve(home: &Home) -> io::Result<()> {
        let program = std::env::current_exe()?;
        io::copy(&mut io::stdin(), &mut io::sink())?;
        take_over(home, &program)
    }
}

impl Drop for Deputy {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Call it when a daemon has ended. A hook may have woken that one in vain.
pub fn take_over(home: &Home, program: &Path) -> io::Result<()> {
    // A hook that comes later finds nothing listening, and starts a daemon or a standby itself.
    match await_lock(home, TEARDOWN, || home.state_dir.exists())? {
        Some(lock) if Spool::of(home).has_payloads()? => wake::start(home, program, lock),
        _ => Ok(()),
    }
}

fn await_lock(
    home: &Home,
    patience: Duration,
    is_needed: impl Fn() -> bool,
) -> io::Result<Option<DaemonLock>> {
    let started = Instant::now();
    while started.elapsed() < patience && is_needed() {
        if let Some(lock) = DaemonLock::try_take(&home.lock_file())? {
            return Ok(Some(lock));
        }
        std::thread::sleep(POLL);
    }
    Ok(None)
}
