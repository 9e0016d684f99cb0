//! Finds the requests that the store already has from another of their agent's sources.
//!
//! One source has each request, another only sums, and a third only the output of each reply. Which
//! of them is at hand can change between imports, and they share no ids.

use std::collections::HashSet;

use crate::model::check::tokens_of;
use crate::model::record::{EventId, Field, Record, SUM_OF_REQUESTS};

fn is_sum(request: &Record) -> bool {
    request.str(Field::Trigger) == SUM_OF_REQUESTS
}

/// A sum leaves out compactions.
fn may_be_in(sum: &Record, request: &Record) -> bool {
    request.time <= sum.time
        && request.get(Field::Model) == sum.get(Field::Model)
        && !request.has(Field::Trigger)
}

/// `new` are a session's requests that the store lacks, in order of time. `stored` are those that it
/// has and that the files no longer give.
pub fn counted_before(new: &[&Record], stored: &[&Record]) -> HashSet<EventId> {
    let mut counted: HashSet<EventId> = HashSet::new();
    let counts = |request: &Record| Field::TOKENS.map(|field| request.int(field));
    // What capture has is matched by a rule of its own.
    let twins: HashSet<_> =
        stored.iter().filter(|it| it.has(Field::Imported)).map(|it| counts(it)).collect();
    let last_stored = stored.iter().map(|it| it.time).max();
    for request in new {
        let is_counted = if !request.has(Field::InputTokens) {
            Some(request.time) <= last_stored
        } else if is_sum(request) {
            let parts = stored.iter().filter(|it| may_be_in(request, it));
            parts.map(|it| tokens_of(it)).sum::<i64>() >= tokens_of(request)
        } else {
            twins.contains(&counts(request))
        };
        counted.extend(request.event_id().filter(|_| is_counted));
    }
    for sum in stored.iter().filter(|it| is_sum(it) && it.has(Field::InputTokens)) {
        let mut left = tokens_of(sum);
        for request in new.iter().rev().filter(|it| may_be_in(sum, it)) {
            if left > 0 && request.event_id().is_some_and(|id| counted.insert(id)) {
                left -= tokens_of(request);
            }
        }
    }
    counted
}
