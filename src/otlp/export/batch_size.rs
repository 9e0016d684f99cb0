//! Learns how many items go into one request, from the backend and the link to it.

use std::time::Duration;

/// After this many full requests in a row go through quickly, a larger one is tried.
const GROW_AFTER: u32 = 20;

#[derive(Default)]
pub struct BatchSize {
    /// There is none until a request has been too large.
    limit: Option<usize>,
    quick_in_a_row: u32,
}

impl BatchSize {
    pub fn at_most(&self, items: usize) -> usize {
        self.limit.map_or(items, |limit| limit.min(items))
    }

    pub fn allows(&self, items: usize) -> bool {
        self.limit.is_none_or(|limit| items <= limit)
    }

    pub fn shrink_to(&mut self, items: usize) {
        *self = BatchSize { limit: Some(items.max(1)), quick_in_a_row: 0 };
    }

    /// Notes a request that was answered. It was quick if twice its size would still leave time to
    /// spare.
    pub fn note_answer(&mut self, items: usize, took: Duration, timeout: Duration) {
        let Some(limit) = self.limit else { return };
        if took > timeout / 3 {
            self.quick_in_a_row = 0;
        } else if items > limit / 2 {
            self.quick_in_a_row += 1;
        }
        if self.quick_in_a_row >= GROW_AFTER {
            *self = BatchSize { limit: Some(limit * 2), quick_in_a_row: 0 };
        }
    }
}
