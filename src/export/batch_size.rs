//! How many items go into one request, as learnt from the backend and the link to it.

use std::time::Duration;

/// After this many full requests in a row go through quickly, a larger one is tried.
const GROW_AFTER: u32 = 20;

pub struct BatchSize {
    limit: usize,
    quick_in_a_row: u32,
}

impl BatchSize {
    pub fn unlimited() -> BatchSize {
        BatchSize { limit: usize::MAX, quick_in_a_row: 0 }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn shrink_to(&mut self, items: usize) {
        *self = BatchSize { limit: items.max(1), quick_in_a_row: 0 };
    }

    /// Notes a request that was answered. It was quick if twice its size would still leave time to
    /// spare.
    pub fn note_answer(&mut self, items: usize, took: Duration, timeout: Duration) {
        if took > timeout / 3 {
            self.quick_in_a_row = 0;
        } else if items > self.limit / 2 {
            self.quick_in_a_row += 1;
        }
        if self.quick_in_a_row >= GROW_AFTER {
            *self = BatchSize { limit: self.limit.saturating_mul(2), quick_in_a_row: 0 };
        }
    }
}
