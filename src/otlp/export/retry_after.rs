//! Keeps the wait that a backend asks for with `Retry-After`. Only the user's own `flush` cuts it
//! short.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::model::record::time::Nanos;

const LONGEST: Duration = Duration::from_secs(3600);

/// Sent to make every exporter send or retry at once.
#[derive(Clone, Copy, Default)]
pub struct SendNow {
    pub last_flush: Option<Nanos>,
}

#[derive(Clone, Copy)]
struct Wait {
    made_at: Nanos,
    until: Instant,
}

/// Shared by the streams that go to one address.
#[derive(Default)]
pub struct RetryAfter(Mutex<Option<Wait>>);

impl RetryAfter {
    /// Gives the length that holds, which has a limit.
    pub fn set(&self, made_at: Nanos, length: Duration) -> Duration {
        let length = length.min(LONGEST);
        let wait = Wait { made_at, until: Instant::now() + length };
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(wait);
        length
    }

    pub async fn wait(&self, send_now: &mut watch::Receiver<SendNow>) {
        while let Some(Wait { made_at, until }) = self.current()
            && Instant::now() < until
        {
            if send_now.borrow_and_update().last_flush > Some(made_at) {
                return;
            }
            let _ = tokio::time::timeout_at(until, send_now.changed()).await;
        }
    }

    fn current(&self) -> Option<Wait> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
