//! Says when the store is next brought within its limits, and by which time.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::ageing::AgeingClock;
use super::settings::Settings;
use crate::model::record::time::{self, HOUR, Nanos, SECOND};
use crate::store::{Limits, Writer};
use crate::system::platform;

/// A full spool makes less than this when it is stored.
const MAX_OVERDRAFT: u64 = 1 << 30;

pub struct Retention {
    clock: Option<AgeingClock>,
    due: Instant,
    started_at: Nanos,
}

impl Retention {
    pub fn new() -> Retention {
        Retention { clock: None, due: Instant::now(), started_at: time::now() }
    }

    /// Call it for a store that has just been opened.
    pub fn attach(&mut self, writer: &Writer) -> Result<()> {
        self.clock = Some(AgeingClock::load(writer)?);
        Ok(())
    }

    pub fn run_within(&mut self, delay: Duration) {
        self.due = self.due.min(Instant::now() + delay);
    }

    pub fn time_left(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    pub fn run_if_due(
        &mut self,
        writer: &mut Writer,
        settings: &Settings,
        file: &Path,
    ) -> Result<()> {
        let Some(clock) = self.clock.as_mut().filter(|_| self.due <= Instant::now()) else {
            return Ok(());
        };
        let storage = &settings.config.store;
        let spare_space = platform::free_space(file).map_or(u64::MAX, |free| free / 2);
        let limits = Limits {
            now: clock.now(writer)?,
            max_age: storage.max_age.map(time::span),
            max_size: storage.max_size.as_u64(),
            overdraft: MAX_OVERDRAFT.min(spare_space),
            tried_since: self.started_at,
        };
        writer.drop_old_placements(limits.now)?;
        // The limits in a broken config are unknown, and what is removed does not come back.
        let has_limits = settings.error.is_none();
        if has_limits && writer.retain(limits)? {
            return Ok(());
        }
        let is_waiting = writer.owes_checkpoint || has_limits && writer.size()? > limits.max_size;
        let pause = match limits.max_age {
            _ if is_waiting => SECOND,
            Some(max_age) => (max_age / 10).clamp(SECOND, HOUR),
            None => HOUR,
        };
        self.due = Instant::now() + time::duration(pause);
        Ok(())
    }
}
