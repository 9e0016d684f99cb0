//! Queues that keep only their latest items.

use std::collections::VecDeque;

/// Adds an item, and drops the oldest if the queue already holds `limit` of them.
pub fn push_bounded<T>(queue: &mut VecDeque<T>, limit: usize, item: T) {
    if queue.len() >= limit {
        queue.pop_front();
    }
    queue.push_back(item);
}
