//! Names the checks that both `doctor` and `audit` make.

use std::time::Duration;

use super::verdict::{Boundary, Check};

/// What the daemon gets to answer in once the time is up.
pub const GRACE: Duration = Duration::from_millis(100);

pub const STORED: Check = Check(Boundary::Transport, "stored", "that it can be read");
pub const READ_BACK: Check = Check(Boundary::Persistence, "read back", "that it left this machine");
pub const ON_STREAM: Check =
    Check(Boundary::Presentation, "on the stream", "that a browser drew it");
/// With an exporter's name after it, this names the receipt of that backend's answer.
pub const ACCEPTED_BY: &str = "accepted by";
