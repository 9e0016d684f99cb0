//! Scans records for reports. It reads a narrow row for each record, and not its body.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;

use anyhow::Result;
use rusqlite::{Row, params};

use super::repricing::Repricer;
use super::{Kind, Order, Store};
use crate::record::time::Nanos;
use crate::record::{Field, Filter, Record, event_type, is_plausible};

#[derive(Clone, Copy, Debug, Default)]
pub struct Measures {
    pub duration_ms: Option<i64>,
    /// In the order of [`Field::TOKENS`].
    pub tokens: Option<[i64; 4]>,
    pub cost_usd: Option<f64>,
}

impl Measures {
    pub fn of(record: &Record) -> Measures {
        Measures {
            duration_ms: record.int(Field::DurationMs),
            tokens: record
                .has(Field::InputTokens)
                .then(|| Field::TOKENS.map(|field| record.int(field).unwrap_or(0))),
            cost_usd: record.float(Field::CostUsd),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FieldsKey {
    shape: i64,
    session: Option<i64>,
}

pub struct Entry<'a> {
    pub time: Nanos,
    /// Entries with the same key have the same `fields`, so whatever follows from those can be
    /// worked out once.
    pub key: Option<FieldsKey>,
    /// At least the dimensions and the fields that were asked for.
    pub fields: &'a Record,
    pub measures: Measures,
}

impl Entry<'_> {
    fn whole(record: &Record) -> Entry<'_> {
        Entry { time: record.time, key: None, fields: record, measures: Measures::of(record) }
    }
}

/// The fields that many records share, as a filter sees them.
enum Shape {
    Admitted(Record),
    Excluded,
    /// It cannot be read, or its records need a new price. Only their bodies will do.
    Insufficient,
}

/// The shapes met so far.
pub(super) struct Shapes<'a> {
    store: &'a Store,
    filter: &'a Filter,
    known: HashMap<i64, Shape>,
}

impl<'a> Shapes<'a> {
    pub fn new(store: &'a Store, filter: &'a Filter) -> Self {
        Shapes { store, filter, known: HashMap::new() }
    }

    /// Whether a record of this shape is worth reading whole.
    pub fn may_match(&mut self, id: i64) -> Result<bool> {
        Ok(!matches!(self.get(id)?, Shape::Excluded))
    }

    fn get(&mut self, id: i64) -> Result<&mut Shape> {
        use std::collections::hash_map::Entry::{Occupied, Vacant};
        let unknown = match self.known.entry(id) {
            Occupied(known) => return Ok(known.into_mut()),
            Vacant(unknown) => unknown,
        };
        let body: Option<Vec<u8>> =
            self.store.one("SELECT CAST(body AS BLOB) FROM shapes WHERE id = ?", [id])?;
        let shape = match serde_json::from_slice(&body.unwrap_or_default()) {
            Ok(fields) => {
                let fields = Record { time: 0, fields };
                let needs_price = fields.event_type() == event_type::MODEL_REQUEST
                    && self.store.prices.as_ref().is_some_and(|prices| prices.outdate(&fields));
                if needs_price {
                    Shape::Insufficient
                } else if self.filter.admits(&fields, Field::is_dimension) {
                    Shape::Admitted(fields)
                } else {
                    Shape::Excluded
                }
            }
            Err(_) => Shape::Insufficient,
        };
        Ok(unknown.insert(shape))
    }
}

/// A row of the timeline, as [`Store::scan`] selects it.
struct NarrowRow {
    time: Nanos,
    shape: i64,
    session: Option<i64>,
    measures: Measures,
}

impl NarrowRow {
    fn read(row: &Row) -> rusqlite::Result<NarrowRow> {
        let mut measures = Measures { duration_ms: row.get(3)?, ..Measures::default() };
        if let Some(input) = row.get(4)? {
            let tokens = |column| row.get::<_, Option<i64>>(column).map(Option::unwrap_or_default);
            measures.tokens = Some([input, tokens(5)?, tokens(6)?, tokens(7)?]);
            measures.cost_usd = row.get::<_, Option<f64>>(8)?.filter(|cost| is_plausible(*cost));
        }
        Ok(NarrowRow { time: row.get(0)?, shape: row.get(1)?, session: row.get(2)?, measures })
    }
}

/// The timeline as `t`, between `?1` and `?2`, reached through the session `?3` if the filter names
/// one.
pub(super) fn source(filter: &Filter) -> (&'static str, Option<&str>) {
    match filter.pinned(Field::SessionId).filter(|id| !id.is_empty()) {
        Some(session) => (
            "sessions s CROSS JOIN records r ON r.session = s.key CROSS JOIN timeline t ON t.time = r.time AND t.id = r.id
             WHERE s.session_id = ?3 AND +t.time >= ?1 AND +t.time < ?2",
            Some(session),
        ),
        None => ("timeline t WHERE ?3 IS NULL AND t.time >= ?1 AND t.time < ?2", None),
    }
}

/// The narrow rows have the dimensions and the session, and can be narrowed to one session.
fn needs_bodies(filter: &Filter, needed: &[Field]) -> bool {
    let filtered = || filter.conditions.iter().map(|condition| condition.field);
    let session_conditions = filtered().filter(|field| *field == Field::SessionId).count();
    let (_, pinned_session) = source(filter);
    let is_in_body_only = |field: Field| !field.is_dimension() && field != Field::SessionId;
    filter.search.is_some()
        || session_conditions > usize::from(pinned_session.is_some())
        || filtered().chain(needed.iter().copied()).any(is_in_body_only)
}

impl Store {
    /// Visits what matches. Bodies are read only if the filter or `needed` has a field that is no
    /// dimension.
    pub fn scan(
        &self,
        filter: &Filter,
        kinds: &[Kind],
        needed: &[Field],
        mut visit: impl FnMut(&Entry),
    ) -> Result<()> {
        if needs_bodies(filter, needed) {
            return self.select(filter, kinds, Order::OldestFirst, |found| {
                visit(&Entry::whole(&found.record));
                ControlFlow::Continue(())
            });
        }
        let session_ids = match needed.contains(&Field::SessionId) {
            true => Some(self.session_ids_by_key()?),
            false => None,
        };
        let (source, session) = source(filter);
        let sql = format!(
            "SELECT t.time, t.shape, t.session, t.duration, t.input, t.output, t.cache_read, t.cache_write, t.cost, t.id
             FROM {source} AND (1 << t.kind) & ?4"
        );
        let mut statement = self.connection.prepare_cached(&sql)?;
        let mut rows = statement.query(params![
            filter.range().start,
            filter.range().end,
            session,
            Kind::mask(kinds)
        ])?;
        let mut shapes = Shapes::new(self, filter);
        while let Some(row) = rows.next()? {
            let (narrow, fields) = match NarrowRow::read(row) {
                Ok(narrow) => match shapes.get(narrow.shape)? {
                    Shape::Admitted(fields) => (narrow, fields),
                    Shape::Excluded => continue,
                    Shape::Insufficient => {
                        self.visit_whole(row.get(9)?, filter, &mut visit)?;
                        continue;
                    }
                },
                Err(_) => {
                    self.visit_whole(row.get(9)?, filter, &mut visit)?;
                    continue;
                }
            };
            let mut session = None;
            if let Some(session_ids) = &session_ids {
                session = narrow.session;
                fields.remove(Field::SessionId);
                let session_id = session.and_then(|key| session_ids.get(&key));
                fields.set_some(Field::SessionId, session_id.map(String::as_str));
            }
            visit(&Entry {
                time: narrow.time,
                key: Some(FieldsKey { shape: narrow.shape, session }),
                fields,
                measures: narrow.measures,
            });
        }
        Ok(())
    }

    fn session_ids_by_key(&self) -> Result<HashMap<i64, String>> {
        let sql = "SELECT key, CAST(session_id AS TEXT) FROM sessions";
        let pairs = self.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(pairs.into_iter().collect())
    }

    /// Falls back on a record's body, where its narrow row and its shape will not do.
    fn visit_whole(&self, id: i64, filter: &Filter, visit: &mut impl FnMut(&Entry)) -> Result<()> {
        let Some(mut found) = self.by_id(id)? else { return Ok(()) };
        if let Some(mut repricer) = Repricer::of(self) {
            repricer.reprice(&mut found.record)?;
        }
        if filter.matches(&found.record) {
            visit(&Entry::whole(&found.record));
        }
        Ok(())
    }

    /// The values that a dimension has among the stored records, canaries aside.
    pub fn values_of(&self, field: Field) -> Result<BTreeSet<String>> {
        let sql = "SELECT DISTINCT body ->> ?1 FROM shapes
                   WHERE json_valid(body) AND body ->> ?1 IS NOT NULL AND body ->> 'event_type' != 'Canary' LIMIT 1000";
        Ok(self.all(sql, [field.name()], |row| Ok(row.get(0)?))?.into_iter().collect())
    }

    /// The version of an agent that was captured last.
    pub fn latest_version(&self, agent_tool: &str) -> Result<Option<String>> {
        let sql = "SELECT body ->> 'agent_version' AS version FROM shapes
                   WHERE json_valid(body) AND body ->> 'agent_tool' = ? AND version IS NOT NULL AND body ->> 'imported' IS NULL ORDER BY last_id DESC LIMIT 1";
        self.one(sql, [agent_tool])
    }
}
