//! Keeps only the latest items of a queue.

use std::collections::VecDeque;

/// Adds an item, and drops the oldest if the queue already holds `limit` of them.
pub fn push_bounded<T>(queue: &mut VecDeque<T>, limit: usize, item: T) {
    if queue.len() >= limit {
        queue.pop_front();
    }
    queue.push_back(item);
}

/// Takes out the oldest item that fits.
pub fn take_first<T>(queue: &mut VecDeque<T>, fits: impl Fn(&T) -> bool) -> Option<T> {
    let place = queue.iter().position(fits)?;
    queue.remove(place)
}

/// Adds an item to a queue of the usual length.
pub fn remember<T>(queue: &mut VecDeque<T>, item: T) {
    const REMEMBERED: usize = 256;
    push_bounded(queue, REMEMBERED, item);
}
