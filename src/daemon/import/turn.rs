//! Lets one import run at a time, so that two never do the same work.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::store::control::POLL;
use crate::system::home::Home;
use crate::system::platform;

const PATIENCE: Duration = Duration::from_secs(60);
/// A shorter wait needs no explaining.
const SILENCE: Duration = Duration::from_secs(2);

/// The turn lasts until this is dropped, or its process ends.
pub struct Turn {
    _lock: File,
}

impl Turn {
    pub fn wait_for(home: &Home) -> Result<Turn> {
        platform::create_private_dir(&home.state_dir)?;
        let lock = platform::append_to_private_file(&home.state("import.lock"))?;
        if !is_locked_within(&lock, SILENCE)? {
            eprintln!("hooktel: waiting for an import that is running");
            if !is_locked_within(&lock, PATIENCE)? {
                bail!("another import is still running");
            }
        }
        Ok(Turn { _lock: lock })
    }
}

fn is_locked_within(file: &File, patience: Duration) -> Result<bool> {
    let started = Instant::now();
    while started.elapsed() < patience {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Ok(false)
}
