//! Scans records for reports. It reads a narrow row for each record, and not its body.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;
use rusqlite::{Row, params};

use super::repricing::Repricer;
use super::{Kind, Links, Store};
use crate::model::billed::Billed;
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Filter, Record, event_type};

/// The kinds of record whose narrow rows have [`Links`].
pub const LINKED_KINDS: &[Kind] = &[Kind::Call, Kind::Request, Kind::Turn, Kind::Milestone];

#[derive(Clone, Copy, Debug, Default)]
pub struct Measures {
    /// For a turn, its wall time.
    pub duration_ms: Option<i64>,
    pub wait_ms: Option<i64>,
    /// It is absent if no token was counted.
    pub tokens: Option<Billed>,
    pub cost_usd: Option<f64>,
}

impl Measures {
    pub fn of(record: &Record) -> Measures {
        Measures {
            duration_ms: record.int(Field::DurationMs).or(record.int(Field::TurnWallMs)),
            wait_ms: record.int(Field::WaitMs),
            tokens: record.has_tokens().then(|| Billed::of(record)),
            cost_usd: record.float(Field::CostUsd).or(record.float(Field::TurnCostUsd)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FieldsKey {
    shape: i64,
    session: Option<i64>,
}

pub struct Entry<'a> {
    /// The record's id in the store.
    pub id: i64,
    pub time: Nanos,
    /// The key of its session.
    pub session: Option<i64>,
    /// Entries with the same key have the same `fields`, so whatever follows from those can be
    /// worked out once.
    pub key: Option<FieldsKey>,
    /// At least the dimensions and the fields that were asked for.
    pub fields: &'a Record,
    pub measures: Measures,
    /// Only [`Store::scan_work`] is sure to give these, a wait and a turn's measures.
    pub links: Links,
}

impl Entry<'_> {
    pub fn whole(id: i64, session: Option<i64>, record: &Record) -> Entry<'_> {
        Entry {
            id,
            time: record.time,
            session,
            key: None,
            fields: record,
            measures: Measures::of(record),
            links: Links::of(record),
        }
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
        Shapes { store, filter, known: HashMap::default() }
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
                let needs_price =
                    self.store.prices.as_ref().is_some_and(|prices| match fields.event_type() {
                        event_type::MODEL_REQUEST => prices.outdate(&fields),
                        event_type::TURN_SUMMARY => prices.has_own(),
                        _ => false,
                    });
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

/// What a scan asks for.
struct Question<'a> {
    filter: &'a Filter,
    kinds: &'a [Kind],
    needed: &'a [Field],
    needs_links: bool,
}

/// What a row of the timeline says beyond its record's place.
struct NarrowRow {
    time: Nanos,
    measures: Measures,
    links: Links,
}

impl NarrowRow {
    /// Gives `None` for a row that is damaged, or that lacks what is needed of it.
    fn read(row: &Row, fields: &Record, needs_links: bool) -> Option<NarrowRow> {
        let number = |column| row.get::<_, Option<i64>>(column).ok();
        let mut measures = Measures { duration_ms: number(4)?, ..Measures::default() };
        let mut links = Links::default();
        let tokens = [number(5)?, number(6)?, number(7)?, number(8)?];
        if tokens.iter().any(Option::is_some) {
            let [input, output, cache_read, cache_write] = tokens.map(Option::unwrap_or_default);
            let [cache_write_1h, searches] =
                [number(10)?, number(11)?].map(Option::unwrap_or_default);
            measures.tokens =
                Some(Billed { input, output, cache_read, cache_write, cache_write_1h, searches });
        }
        if measures.tokens.is_some() || needs_links || fields.has(Field::CostSource) {
            measures.cost_usd = row.get(9).ok()?;
        }
        if needs_links {
            measures.wait_ms = number(12)?;
            links = Links::from_bytes(row.get_ref(13).ok()?.as_blob().ok()?)?;
            // A price that was added since may give the turn a cost.
            if measures.cost_usd.is_none() && fields.event_type() == event_type::TURN_SUMMARY {
                return None;
            }
        }
        Some(NarrowRow { time: row.get(3).ok()?, measures, links })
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
    /// Visits what matches, in order of time. Bodies are read only if the filter or `needed` has a field that is no
    /// dimension.
    pub fn scan(
        &self,
        filter: &Filter,
        kinds: &[Kind],
        needed: &[Field],
        visit: impl FnMut(&Entry),
    ) -> Result<()> {
        self.answer(&Question { filter, kinds, needed, needs_links: false }, visit)
    }

    /// Visits what matches, each with its links. `kinds` must be among the [`LINKED_KINDS`].
    pub fn scan_work(
        &self,
        filter: &Filter,
        kinds: &[Kind],
        needed: &[Field],
        visit: impl FnMut(&Entry),
    ) -> Result<()> {
        let question = Question { filter, kinds, needed, needs_links: true };
        self.answer(&question, visit)
    }

    fn answer(&self, question: &Question, mut visit: impl FnMut(&Entry)) -> Result<()> {
        let Question { filter, kinds, needed, needs_links } = *question;
        let needs_bodies = needs_bodies(filter, needed);
        let session_ids = match needed.contains(&Field::SessionId) {
            true => Some(self.session_ids_by_key()?),
            false => None,
        };
        let (source, session_id) = source(filter);
        let link_columns = if needs_links { ", t.wait, t.links" } else { "" };
        let sql = format!(
            "SELECT t.id, t.shape, t.session, t.time, t.duration, t.input, t.output, t.cache_read, t.cache_write, t.cost,
             t.cache_write_1h, t.searches {link_columns} FROM {source} AND (1 << t.kind) & ?4 ORDER BY t.time, t.id"
        );
        let period = self.period_to_scan(filter)?;
        let mut statement = self.connection.prepare_cached(&sql)?;
        let mut rows =
            statement.query(params![period.start, period.end, session_id, Kind::mask(kinds)])?;
        let mut shapes = Shapes::new(self, filter);
        let mut repricer = Repricer::of(self);
        while let Some(row) = rows.next()? {
            let (id, session) = (row.get(0)?, row.get(2).unwrap_or_default());
            let shape = row.get(1).unwrap_or_default();
            let narrow = match shapes.get(shape)? {
                Shape::Excluded => continue,
                Shape::Admitted(fields) if !needs_bodies => {
                    NarrowRow::read(row, fields, needs_links).map(|narrow| (narrow, fields))
                }
                Shape::Admitted(_) | Shape::Insufficient => None,
            };
            let Some((NarrowRow { time, measures, links }, fields)) = narrow else {
                if let Some(record) =
                    self.priced(id, &mut repricer)?.filter(|it| filter.matches(it))
                {
                    visit(&Entry::whole(id, session, &record));
                }
                continue;
            };
            if let Some(session_ids) = &session_ids {
                let session_id = session.and_then(|key| session_ids.get(&key)).map(String::as_str);
                if fields.text(Field::SessionId) != session_id {
                    fields.remove(Field::SessionId);
                    fields.set_some(Field::SessionId, session_id);
                }
            }
            let key = FieldsKey { shape, session: session.filter(|_| session_ids.is_some()) };
            visit(&Entry { id, time, session, key: Some(key), fields, measures, links });
        }
        Ok(())
    }

    /// A filter that names one record needs only that record's moment.
    fn period_to_scan(&self, filter: &Filter) -> Result<Range<Nanos>> {
        let Some(event_id) = filter.pinned(Field::EventId) else { return Ok(filter.range()) };
        let found = EventId::parse(event_id).map(|id| self.by_event_id(id)).transpose()?.flatten();
        Ok(found.map_or(0..0, |it| it.record.time..it.record.time.saturating_add(1)))
    }

    pub fn earliest_time(&self) -> Result<Option<Nanos>> {
        self.one("SELECT min(time) FROM timeline", [])
    }

    pub fn session_ids_by_key(&self) -> Result<HashMap<i64, String>> {
        let sql = "SELECT key, CAST(session_id AS TEXT) FROM sessions";
        let pairs = self.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(pairs.into_iter().collect())
    }

    /// A record's body, for where its narrow row and its shape will not do.
    fn priced(&self, id: i64, repricer: &mut Option<Repricer>) -> Result<Option<Record>> {
        let Some(mut found) = self.by_id(id)? else { return Ok(None) };
        if let Some(repricer) = repricer {
            repricer.reprice(&mut found.record)?;
        }
        Ok(Some(found.record))
    }

    /// Finds the records with a rare dimension without a scan. They come in order of time, each
    /// with the key of its session. Of records that agree in every dimension, the last stands for all.
    pub fn one_record_of_each_shape_with(
        &self,
        field: Field,
    ) -> Result<Vec<(Option<i64>, Record)>> {
        let sql = "SELECT session, id FROM records
                   WHERE id IN (SELECT last_id FROM shapes WHERE instr(body, ?)) ORDER BY time";
        let key = format!("\"{}\":", field.name());
        let mut found = Vec::new();
        for (session, id) in self.all(sql, [key], |row| Ok((row.get(0)?, row.get(1)?)))? {
            found.extend(self.by_id(id)?.map(|stored| (session, stored.record)));
        }
        Ok(found)
    }

    /// The values that a dimension has among the stored records, canaries aside.
    pub fn values_of(&self, field: Field) -> Result<BTreeSet<String>> {
        let sql = "SELECT DISTINCT body ->> ?1 FROM shapes
                   WHERE json_valid(body) AND body ->> ?1 IS NOT NULL AND body ->> 'event_type' != 'Canary'";
        Ok(self.all(sql, [field.name()], |row| Ok(row.get(0)?))?.into_iter().collect())
    }

    /// The version of an agent that was captured last.
    pub fn latest_version(&self, agent_tool: &str) -> Result<Option<String>> {
        let sql = "SELECT body ->> 'agent_version' AS version FROM shapes
                   WHERE json_valid(body) AND body ->> 'agent_tool' = ? AND version IS NOT NULL AND body ->> 'imported' IS NULL ORDER BY last_id DESC LIMIT 1";
        self.one(sql, [agent_tool])
    }
}
