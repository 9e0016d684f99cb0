//! Gives the records that match a filter, a stretch at a time and in a chosen order.

use std::ops::ControlFlow;

use anyhow::Result;

use crate::model::record::Filter;
use crate::store::{self, Kind, Store, Stored};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Order {
    #[default]
    Newest,
    Oldest,
    /// Calls and model requests only.
    Slowest,
}

/// A record's place in an order. Records that are stored later do not shift it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    /// Its time or its duration.
    value: i64,
    id: i64,
}

impl std::fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.value, self.id)
    }
}

impl std::str::FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Cursor, Self::Err> {
        let parts = text.split_once(':');
        let numbers = parts.and_then(|(value, id)| value.parse().ok().zip(id.parse().ok()));
        numbers.map(|(value, id)| Cursor { value, id }).ok_or("this is not a place in a list")
    }
}

pub struct Stretch {
    pub records: Vec<Stored>,
    /// Where the next stretch begins, if there is one.
    pub next: Option<Cursor>,
}

/// Gives at most `limit` of the records that follow `after`.
pub fn stretch(
    store: &Store,
    filter: &Filter,
    order: Order,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Stretch> {
    let mut found = match order {
        Order::Slowest => slowest(store, filter, after, limit + 1)?,
        Order::Newest | Order::Oldest => by_time(store, filter, order, after, limit + 1)?,
    };
    let has_more = found.len() > limit;
    found.truncate(limit);
    let next = found.last().filter(|_| has_more).map(|(cursor, _)| *cursor);
    Ok(Stretch { records: found.into_iter().map(|(_, record)| record).collect(), next })
}

fn by_time(
    store: &Store,
    filter: &Filter,
    order: Order,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Vec<(Cursor, Stored)>> {
    let is_forwards = order == Order::Oldest;
    let mut rest = filter.clone();
    match after {
        Some(after) if is_forwards => rest.since = Some(filter.range().start.max(after.value)),
        Some(after) => rest.until = Some(filter.range().end.min(after.value.saturating_add(1))),
        None => {}
    }
    let direction = if is_forwards { store::Order::OldestFirst } else { store::Order::NewestFirst };
    let mut found = Vec::new();
    store.select(&rest, &[], direction, |row| {
        let cursor = Cursor { value: row.record.time, id: row.id };
        if after.is_none_or(|after| if is_forwards { cursor > after } else { cursor < after }) {
            found.push((cursor, row));
        }
        if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(found)
}

fn slowest(
    store: &Store,
    filter: &Filter,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Vec<(Cursor, Stored)>> {
    let mut cursors = Vec::new();
    store.scan(filter, &[Kind::Call, Kind::Request], &[], |entry| {
        let cursor = entry.measures.duration_ms.map(|value| Cursor { value, id: entry.id });
        cursors.extend(cursor.filter(|cursor| after.is_none_or(|after| *cursor < after)));
    })?;
    cursors.sort_unstable();
    let mut found = Vec::new();
    for cursor in cursors.into_iter().rev().take(limit) {
        found.extend(store.by_id(cursor.id)?.map(|record| (cursor, record)));
    }
    Ok(found)
}
