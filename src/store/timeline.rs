//! Scans for reports, which read a narrow row for each record and not its body.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;

use anyhow::Result;
use rusqlite::params;

use super::{Kind, Order, Store};
use crate::record::time::Nanos;
use crate::record::{Field, Filter, Record, is_plausible};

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

pub struct Entry<'a> {
    pub time: Nanos,
    /// Entries with the same key have the same `fields`, so whatever follows from those can be worked out once.
    pub key: Option<(i64, i64)>,
    /// At least the dimensions and the fields that were asked for.
    pub fields: &'a Record,
    pub measures: Measures,
}

/// The shapes met so far, each with its fields if the filter admits it.
pub(super) struct Shapes<'a> {
    store: &'a Store,
    filter: &'a Filter,
    known: HashMap<i64, Option<Record>>,
}

impl<'a> Shapes<'a> {
    pub fn new(store: &'a Store, filter: &'a Filter) -> Self {
        Shapes { store, filter, known: HashMap::new() }
    }

    pub fn admitted(&mut self, shape: i64) -> Result<Option<&mut Record>> {
        use std::collections::hash_map::Entry::{Occupied, Vacant};
        let known = match self.known.entry(shape) {
            Occupied(known) => known.into_mut(),
            Vacant(unknown) => {
                let body: Option<String> =
                    self.store.one("SELECT body FROM shapes WHERE id = ?", [shape])?;
                let fields = body.map(|body| Record::from_body(0, &body)).transpose()?;
                unknown
                    .insert(fields.filter(|fields| self.filter.admits(fields, Field::is_dimension)))
            }
        };
        Ok(known.as_mut())
    }
}

/// The timeline as `t`, between `?1` and `?2`, reached through the session `?3` if the filter names one.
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

impl Store {
    /// Visits what matches. Bodies are read only if the filter or `needed` has a field that is no dimension.
    pub fn scan(
        &self,
        filter: &Filter,
        kinds: &[Kind],
        needed: &[Field],
        mut visit: impl FnMut(&Entry),
    ) -> Result<()> {
        let asked: Vec<Field> =
            filter.conditions.iter().map(|it| it.field).chain(needed.iter().copied()).collect();
        let other_sessions =
            filter.conditions.iter().filter(|it| it.field == Field::SessionId).count()
                > usize::from(source(filter).1.is_some());
        if filter.search.is_some()
            || other_sessions
            || asked.iter().any(|field| !field.is_dimension() && *field != Field::SessionId)
        {
            return self.select(filter, kinds, Order::OldestFirst, |found| {
                visit(&Entry {
                    time: found.record.time,
                    key: None,
                    fields: &found.record,
                    measures: Measures::of(&found.record),
                });
                ControlFlow::Continue(())
            });
        }
        let session_ids: Option<HashMap<i64, String>> = match needed.contains(&Field::SessionId) {
            true => Some(
                self.all("SELECT key, session_id FROM sessions", [], |row| {
                    Ok((row.get(0)?, row.get(1)?))
                })?
                .into_iter()
                .collect(),
            ),
            false => None,
        };
        let (source, session) = source(filter);
        let sql = format!(
            "SELECT t.time, t.shape, t.session, t.duration, t.input, t.output, t.cache_read, t.cache_write, t.cost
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
            let shape = row.get(1)?;
            let Some(fields) = shapes.admitted(shape)? else { continue };
            let mut session = 0;
            if let Some(session_ids) = &session_ids {
                session = row.get::<_, Option<i64>>(2)?.unwrap_or(0);
                fields.remove(Field::SessionId);
                fields.set_some(Field::SessionId, session_ids.get(&session).map(String::as_str));
            }
            let mut measures = Measures { duration_ms: row.get(3)?, ..Measures::default() };
            if let Some(input) = row.get(4)? {
                measures.tokens = Some([input, row.get(5)?, row.get(6)?, row.get(7)?]);
                measures.cost_usd =
                    row.get::<_, Option<f64>>(8)?.filter(|cost| is_plausible(*cost));
            }
            visit(&Entry { time: row.get(0)?, key: Some((shape, session)), fields, measures });
        }
        Ok(())
    }

    /// The values that a dimension has among the stored records, canaries aside.
    pub fn values_of(&self, field: Field) -> Result<BTreeSet<String>> {
        let sql = "SELECT DISTINCT body ->> ?1 FROM shapes WHERE body ->> ?1 IS NOT NULL AND body ->> 'event_type' != 'Canary' LIMIT 1000";
        Ok(self.all(sql, [field.name()], |row| Ok(row.get(0)?))?.into_iter().collect())
    }

    /// The version of an agent that was captured last.
    pub fn latest_version(&self, agent_tool: &str) -> Result<Option<String>> {
        let sql = "SELECT body ->> 'agent_version' AS version FROM shapes
                   WHERE body ->> 'agent_tool' = ? AND version IS NOT NULL AND body ->> 'imported' IS NULL ORDER BY last_id DESC LIMIT 1";
        self.one(sql, [agent_tool])
    }
}
