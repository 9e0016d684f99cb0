//! Gives stored records a page at a time, from the latest backwards.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::paging::{Answer, MAX_ROWS, WRONG_CURSOR};
use super::questions::EventsQuestion;
use crate::record::Field;
use crate::record::time::Nanos;
use crate::store::{Order, Store, Stored};

const USUAL_ROWS: usize = 20;
const MAX_DETAIL: usize = 500;

pub type Events = Vec<Map<String, Value>>;

/// The cursor is the time and the id of the oldest record shown, so new records do not shift it.
fn parse_cursor(cursor: &str) -> Option<(Nanos, i64)> {
    let (time, id) = cursor.split_once(':')?;
    time.parse().ok().zip(id.parse().ok())
}

pub fn page(store: &Store, question: &EventsQuestion) -> Result<Answer<Events>> {
    let limit = question.limit.unwrap_or(USUAL_ROWS).clamp(1, MAX_ROWS);
    let cursor = question.selection.cursor.as_deref();
    let before = cursor.map(|cursor| parse_cursor(cursor).context(WRONG_CURSOR)).transpose()?;
    let mut filter = question.selection.filter(store, None)?;
    if let Some((time, _)) = before {
        filter.until = Some(filter.range().end.min(time.saturating_add(1)));
    }
    let mut rows = Vec::new();
    store.select(&filter, &[], Order::NewestFirst, |row| {
        if before.is_none_or(|before| (row.record.time, row.id) < before) {
            rows.push(row);
        }
        if rows.len() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    let has_more = rows.len() > limit;
    rows.truncate(limit);
    let oldest = rows.last().filter(|_| has_more);
    let next_cursor = oldest.map(|row| format!("{}:{}", row.record.time, row.id));
    Ok(Answer::new(rows.into_iter().rev().map(shown).collect(), next_cursor))
}

fn shown(mut row: Stored) -> Map<String, Value> {
    let detail = row.record.str(Field::Detail);
    if detail.len() > MAX_DETAIL {
        let start = format!("{}…", &detail[..detail.floor_char_boundary(MAX_DETAIL)]);
        row.record.set(Field::Detail, start);
    }
    row.record.shown(row.id)
}
