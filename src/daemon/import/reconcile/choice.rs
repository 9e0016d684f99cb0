//! Chooses which of a session's records may be stored.

use std::collections::HashSet;

use super::known::Known;
use super::{captured, overlap};
use crate::model::record::{EventId, Field, Record};

/// Keeps those that are new, and those that may replace a stored one. `is_settling` says that the
/// daemon still follows the session.
pub fn keep_storable(read: &mut Vec<Record>, session_id: &str, known: &Known, is_settling: bool) {
    let live = known.captured(session_id);
    let missed = (!live.is_empty()).then(|| captured::missed(read, &live, is_settling));
    let counted_before = counted_before(read, session_id, known);
    let is_wanted = |id: EventId, record: &Record| match known.stored.get(&id) {
        Some(stored) => known.coverage.can_replace(id, stored) && !is_poorer(record, stored),
        None if counted_before.contains(&id) => false,
        None => missed.as_ref().is_none_or(|missed| missed.contains(&id)),
    };
    let mut taken = HashSet::new();
    read.retain(|record| {
        record.event_id().is_some_and(|id| is_wanted(id, record) && taken.insert(id))
    });
}

/// Once a subagent's file is gone, its parent's may still repeat its rows, with less in them. Only a
/// thread's own file gives its records a version.
fn is_poorer(read: &Record, stored: &Record) -> bool {
    read.has(Field::AgentId) && !read.has(Field::AgentVersion) && stored.has(Field::AgentVersion)
}

/// The new requests that the store has under other ids.
fn counted_before(read: &[Record], session_id: &str, known: &Known) -> HashSet<EventId> {
    let requests = || read.iter().filter(|record| record.has_tokens());
    let mut from_elsewhere = known.apart_from(session_id, requests());
    from_elsewhere.retain(|record| record.has_tokens());
    let is_new = |it: &&Record| it.has(Field::EventId) && known.stored_as(it).is_none();
    overlap::counted_before(&Vec::from_iter(requests().filter(is_new)), &from_elsewhere)
}
