//! Says when something that waits must be settled.

use serde::{Deserialize, Serialize};

use crate::model::record::time::Nanos;

/// The earlier of two deadlines is the smaller. It is saved as a time, and `Now` as the earliest
/// time that there is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Nanos", into = "Nanos")]
pub enum Deadline {
    /// It waits for nothing, whatever the clock says.
    #[default]
    Now,
    At(Nanos),
}

impl Deadline {
    pub fn has_passed(self, now: Nanos) -> bool {
        self <= Deadline::At(now)
    }
}

impl From<Nanos> for Deadline {
    fn from(time: Nanos) -> Deadline {
        if time == Nanos::MIN { Deadline::Now } else { Deadline::At(time) }
    }
}

impl From<Deadline> for Nanos {
    fn from(deadline: Deadline) -> Nanos {
        match deadline {
            Deadline::Now => Nanos::MIN,
            Deadline::At(time) => time,
        }
    }
}
