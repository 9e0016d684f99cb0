//! The wait that a backend asks for with `Retry-After`. Only the user's own `flush` cuts it short.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::record::time::Nanos;

const LONGEST: Duration = Duration::from_secs(3600);

/// Sent to make every exporter send or retry at once.
#[derive(Clone, Copy, Default)]
pub struct Hurry {
    pub last_flush: Option<Nanos>,
}

#[derive(Clone, Copy)]
struct Wish {
    made_at: Nanos,
    until: Instant,
}

/// Shared by the streams that go to one address.
#[derive(Default)]
pub struct RetryAfter(Mutex<Option<Wish>>);

impl RetryAfter {
    /// Gives the length that holds, which has a limit.
    pub fn set(&self, made_at: Nanos, length: Duration) -> Duration {
        let length = length.min(LONGEST);
        let wish = Wish { made_at, until: Instant::now() + length };
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(wish);
        length
    }

    pub async fn wait(&self, hurry: &mut watch::Receiver<Hurry>) {
        while let Some(Wish { made_at, until }) = self.wish()
            && Instant::now() < until
        {
            if hurry.borrow_and_update().last_flush > Some(made_at) {
                return;
            }
            let _ = tokio::time::timeout_at(until, hurry.changed()).await;
        }
    }

    fn wish(&self) -> Option<Wish> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
