//! Says when a counter's earlier value is shown before it rises.
//!
//! `rate` and `increase` see only the differences between samples, and stretch those by half a
//! sample's distance. So the rise of a series that is new, or that has not been sent lately, needs a
//! row of flat samples before it.

use crate::model::record::time::{MILLI, MINUTE, Nanos, SECOND};

pub const LEAD_IN: Nanos = 5 * MINUTE;
/// A series that was sent within this needs no lead-in.
pub const RECENT: Nanos = 75 * SECOND;
pub const MOST_POINTS: usize = 20;

/// Up to `count` times between two others. A backend tells samples apart by their milliseconds.
pub fn times(after: Nanos, before: Nanos, count: usize) -> Vec<Nanos> {
    let first = after.max(before - LEAD_IN) / MILLI + 1;
    let room = before / MILLI - first;
    let count = (count as i64).min(room);
    (0..count).map(|place| (first + room * place / count) * MILLI).collect()
}
