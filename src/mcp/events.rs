//! Gives stored records a page at a time, from the latest backwards.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::paging::{Answer, MAX_ROWS, WRONG_CURSOR};
use super::questions::EventsQuestion;
use crate::insight::feed::{self, Order, Stretch};
use crate::model::record::Field;
use crate::store::{Store, Stored};

const USUAL_ROWS: usize = 20;
const MAX_DETAIL: usize = 500;

pub type Events = Vec<Map<String, Value>>;

pub fn page(store: &Store, question: &EventsQuestion) -> Result<Answer<Events>> {
    let limit = question.limit.unwrap_or(USUAL_ROWS).clamp(1, MAX_ROWS);
    let cursor = question.selection.cursor.as_deref();
    let after = cursor.map(|cursor| cursor.parse().ok().context(WRONG_CURSOR)).transpose()?;
    let filter = question.selection.filter(store, None)?;
    let Stretch { records, next } = feed::stretch(store, &filter, Order::Newest, after, limit)?;
    let next_cursor = next.map(|cursor| cursor.to_string());
    Ok(Answer::new(records.into_iter().rev().map(shown).collect(), next_cursor))
}

fn shown(mut row: Stored) -> Map<String, Value> {
    let detail = row.record.str(Field::Detail);
    if detail.len() > MAX_DETAIL {
        let start = format!("{}…", &detail[..detail.floor_char_boundary(MAX_DETAIL)]);
        row.record.set(Field::Detail, start);
    }
    row.record.shown(row.id)
}
