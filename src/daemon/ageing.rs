//! Keeps the time by which records age, which distrusts a jump of the clock.
//!
//! It follows the clock only as far as the system's uptime shows that time has really passed. What
//! is left over may be time with the power off, or a wrong clock. That is believed once the clock
//! has held for a day of uptime.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::record::time::{self, DAY, HOUR, Nanos};
use crate::store::{Counter, Writer};
use crate::system::platform;

const NOTE: &str = "ageing clock";
const PROBATION: Nanos = DAY;
/// An older saved state is as true as a newer one, so saving need not cost many writes.
const SAVED_EVERY: Nanos = HOUR;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct AgeingClock {
    believed: Nanos,
    uptime: Nanos,
    /// How far the clock was ahead when the present doubt began, and how long it has held since.
    doubted: Nanos,
    held_for: Nanos,
    #[serde(skip)]
    unsaved: Nanos,
}

impl AgeingClock {
    /// Call it before anything is stored, which a wrong clock would stamp.
    pub fn load(writer: &Writer) -> Result<AgeingClock> {
        if let Some(Ok(saved)) = writer.note(NOTE)?.map(|bytes| serde_json::from_slice(&bytes)) {
            return Ok(saved);
        }
        let last_sign =
            writer.counter(Counter::NewestStamp)?.max(writer.counter(Counter::Created)?);
        let new = AgeingClock::at(last_sign, time::span(platform::uptime()));
        new.save(writer)?;
        Ok(new)
    }

    fn at(believed: Nanos, uptime: Nanos) -> AgeingClock {
        AgeingClock { believed, uptime, doubted: 0, held_for: 0, unsaved: 0 }
    }

    fn save(&self, writer: &Writer) -> Result<()> {
        writer.set_note(NOTE, &serde_json::to_vec(self)?)
    }

    pub fn now(&mut self, writer: &Writer) -> Result<Nanos> {
        self.advance(time::now(), time::span(platform::uptime()));
        if self.unsaved >= SAVED_EVERY {
            self.unsaved = 0;
            self.save(writer)?;
        }
        Ok(self.believed)
    }

    fn advance(&mut self, clock: Nanos, uptime: Nanos) {
        // At least this much has passed, whether or not the system has restarted.
        let passed = if uptime >= self.uptime { uptime - self.uptime } else { uptime };
        self.uptime = uptime;
        self.unsaved += passed;
        self.held_for += passed;
        self.believed += passed;
        if self.held_for >= PROBATION {
            self.believed += std::mem::take(&mut self.doubted);
        }
        self.believed = self.believed.min(clock);
        let lead = clock - self.believed;
        if self.doubted == 0 || lead == 0 {
            self.doubted = lead;
            self.held_for = 0;
            self.unsaved = if lead > HOUR { SAVED_EVERY } else { self.unsaved };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The days by which records have aged after each reading of the clock and the uptime, in days.
    fn ages(readings: &[(i64, i64)]) -> Vec<i64> {
        let mut ageing = AgeingClock::at(0, 5 * DAY);
        let age = |(clock, uptime): &(i64, i64)| {
            ageing.advance(clock * DAY, uptime * DAY);
            ageing.believed / DAY
        };
        readings.iter().map(age).collect()
    }

    #[test]
    fn sleep_counts_at_once_and_time_with_the_power_off_after_a_day() {
        assert_eq!(ages(&[(35, 40)]), [35]);
        assert_eq!(ages(&[(35, 0), (36, 1)]), [0, 36]);
    }

    #[test]
    fn a_jump_that_is_taken_back_ages_nothing() {
        assert_eq!(ages(&[(365, 5), (0, 5), (2, 7)]), [0, 0, 2]);
    }

    #[test]
    fn a_jump_does_not_ride_on_an_earlier_doubt() {
        assert_eq!(ages(&[(3, 0), (369, 1), (4, 1)]), [0, 4, 4]);
    }
}
