//! Turns a record into the values of its rows, so that an import can spare the writer that work.

use anyhow::Result;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::timeline::LINKED_KINDS;
use super::{Kind, Links, Measures};
use crate::model::record::time::Nanos;
use crate::model::record::{Field, Record};

/// What the writer has to know of a record, for its session's row and to tell if it is forgotten.
const OUTLINE: [Field; 7] = [
    Field::EventId,
    Field::EventType,
    Field::AgentTool,
    Field::SessionId,
    Field::Project,
    Field::TurnWallMs,
    Field::Imported,
];

/// Finished records of an import. Their JSON reaches the store as it is.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct EncodedRecords {
    pub(super) records: Vec<Encoded>,
    pub(super) shapes: Vec<String>,
    #[serde(skip)]
    places_of_shapes: HashMap<String, usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Encoded {
    pub outline: Record,
    pub body: Box<RawValue>,
    /// Its place among the shapes.
    pub shape: usize,
    pub row: NarrowRow,
}

impl EncodedRecords {
    pub fn push(&mut self, mut record: Record) -> Result<()> {
        let body = RawValue::from_string(record.body())?;
        let shape = *self.places_of_shapes.entry(shape_of(&record)).or_insert_with_key(|shape| {
            self.shapes.push(shape.clone());
            self.shapes.len() - 1
        });
        let row = NarrowRow::of(&record);
        record.retain(|field| OUTLINE.contains(&field));
        self.records.push(Encoded { outline: record, body, shape, row });
        Ok(())
    }
}

/// The fields that many records share.
pub(super) fn shape_of(record: &Record) -> String {
    record.body_of(Field::is_dimension)
}

/// The columns of the timeline that follow from the record alone.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct NarrowRow {
    pub time: Nanos,
    pub kind: i64,
    pub duration_ms: Option<i64>,
    pub tokens: [Option<i64>; 4],
    pub cache_write_1h: Option<i64>,
    pub searches: Option<i64>,
    pub cost_usd: Option<f64>,
    pub wait_ms: Option<i64>,
    pub links: Option<Links>,
}

impl NarrowRow {
    pub fn of(record: &Record) -> NarrowRow {
        let Measures { duration_ms, wait_ms, cost_usd, .. } = Measures::of(record);
        let kind = Kind::of(record);
        NarrowRow {
            time: record.time,
            kind: kind as i64,
            duration_ms,
            tokens: Field::TOKENS.map(|field| record.int(field)),
            cache_write_1h: record.int(Field::CacheWrite1hTokens),
            searches: record.int(Field::WebSearches),
            cost_usd,
            wait_ms,
            links: LINKED_KINDS.contains(&kind).then(|| Links::of(record)),
        }
    }
}
