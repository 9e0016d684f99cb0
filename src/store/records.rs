//! Reads whole records.

use std::ops::ControlFlow;

use anyhow::Result;
use rusqlite::{Params, Row, params};

use super::counters::Counter;
use super::repricing::Repricer;
use super::timeline::Shapes;
use super::{Kind, RowKind, SessionName, Store};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Filter, Record};

#[derive(Clone, Debug)]
pub struct Stored {
    pub id: i64,
    /// Its OTLP timestamp.
    pub stamp: Nanos,
    pub record: Record,
}

/// A stretch of records, in the order they were stored.
pub struct Page {
    pub rows: Vec<Stored>,
    /// The id to go on from.
    pub reached: i64,
    /// The first record in the stretch that could not be read.
    pub first_unreadable: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

const SELECT: &str = "SELECT id, time, stamp, body FROM records";

fn stored(row: &Row) -> Result<Stored> {
    Ok(Stored {
        id: row.get(0)?,
        stamp: row.get(2)?,
        record: Record::from_body(row.get(1)?, row.get_ref(3)?.as_str()?)?,
    })
}

impl Store {
    fn readable_record(&self, row: &Row) -> Result<Option<Stored>> {
        let id: i64 = row.get(0)?;
        Ok(self.unless_unreadable(RowKind::Record, id, stored(row)))
    }

    fn records(&self, sql: &str, parameters: impl Params) -> Result<Vec<Stored>> {
        let found = self.all(sql, parameters, |row| self.readable_record(row))?;
        Ok(found.into_iter().flatten().collect())
    }

    /// The highest id ever given, even if retention has removed its record.
    pub fn last_id(&self) -> Result<i64> {
        self.counter(Counter::LastId)
    }

    pub fn first_id(&self) -> Result<Option<i64>> {
        self.one("SELECT min(id) FROM records", [])
    }

    pub fn by_id(&self, id: i64) -> Result<Option<Stored>> {
        let sql = format!("{SELECT} WHERE id = ? AND kind != ?");
        Ok(self.records(&sql, [id, Kind::Forgotten as i64])?.pop())
    }

    /// A record's `summary` alone, which is far quicker to get than the record.
    pub fn summary_of(&self, id: i64) -> Result<Option<String>> {
        let sql = "SELECT CAST(body ->> 'summary' AS TEXT) FROM records WHERE id = ? AND json_valid(body)";
        self.one(sql, [id])
    }

    pub fn has_record(&self, event_id: EventId) -> Result<bool> {
        Ok(self.id_of(event_id)?.is_some())
    }

    pub fn by_event_id(&self, event_id: EventId) -> Result<Option<Stored>> {
        self.id_of(event_id)?.map_or(Ok(None), |id| self.by_id(id))
    }

    /// The records after `id` in the order they were stored: at most `limit`, and about `bytes` of
    /// bodies.
    pub fn after(&self, id: i64, kinds: &[Kind], limit: usize, bytes: usize) -> Result<Page> {
        let mut size = 0;
        self.after_while(id, kinds, limit, |_, body_bytes| {
            let has_room = size < bytes;
            size += body_bytes;
            has_room
        })
    }

    /// As [`Store::after`], up to the first record that `admit` refuses. It is given each record
    /// with the size of its stored body.
    pub fn after_while(
        &self,
        id: i64,
        kinds: &[Kind],
        limit: usize,
        mut admit: impl FnMut(&Stored, usize) -> bool,
    ) -> Result<Page> {
        let mut statement = self.connection.prepare_cached(&format!(
            "{SELECT} WHERE id > ? AND (1 << kind) & ? ORDER BY id LIMIT ?"
        ))?;
        let mut rows = statement.query(params![id, Kind::mask(kinds), limit])?;
        let mut page = Page { rows: Vec::new(), reached: id, first_unreadable: None };
        while let Some(row) = rows.next()? {
            let row_id = row.get(0)?;
            match self.readable_record(row)? {
                Some(found) if admit(&found, row.get_ref(3)?.as_bytes()?.len()) => {
                    page.rows.push(found)
                }
                Some(_) => break,
                None => page.first_unreadable = page.first_unreadable.or(Some(row_id)),
            }
            page.reached = row_id;
        }
        Ok(page)
    }

    /// The id after which the last `count` records start, canaries aside.
    pub fn id_before_last(&self, count: usize) -> Result<i64> {
        Ok(self
            .one(
                "SELECT id FROM records WHERE kind NOT IN (?, ?, ?) ORDER BY id DESC LIMIT 1 OFFSET ?",
                params![Kind::Canary as i64, Kind::Withdrawn as i64, Kind::Forgotten as i64, count],
            )?
            .unwrap_or(0))
    }

    /// The latest canaries, verdicts, findings or marks, newest first.
    pub fn latest(&self, kind: Kind, limit: usize) -> Result<Vec<Stored>> {
        self.records(
            &format!("{SELECT} WHERE kind >= 5 AND kind = ? ORDER BY id DESC LIMIT ?"),
            params![kind as i64, limit],
        )
    }

    /// All the findings, marks or reports of a plan's limits from some time on, in order of time.
    pub fn rare_since(&self, kind: Kind, since: Nanos) -> Result<Vec<Stored>> {
        let sql = format!("{SELECT} WHERE kind >= 5 AND kind = ? AND time >= ? ORDER BY time, id");
        self.records(&sql, [kind as i64, since])
    }

    /// How many records have an id in `after + 1..=through`, canaries aside.
    pub fn count_between(&self, after: i64, through: i64) -> Result<i64> {
        let sql =
            "SELECT count(*) FROM records WHERE kind >= 5 AND kind = 5 AND id > ? AND id <= ?";
        Ok((through - after).max(0) - self.one(sql, [after, through])?.unwrap_or(0))
    }

    /// The calls, their starts, the skills and the requests of one turn, given a record that none
    /// of them precedes.
    pub fn of_turn(&self, summary: &Record, opened_by: Option<EventId>) -> Result<Vec<Record>> {
        let first: Option<i64> = opened_by.map(|id| self.id_of(id)).transpose()?.flatten();
        let sql = format!(
            "{SELECT} WHERE session = (SELECT key FROM sessions WHERE session_id = ? AND agent_tool = ?)
             AND id >= ?
             AND (kind IN (1, 2) OR instr(body, 'SkillActivated') OR kind = 0 AND instr(body, 'PreToolUse'))
             AND instr(body, ?) ORDER BY id"
        );
        let turn = serde_json::to_string(summary.str(Field::TurnId))?;
        let session = [Field::SessionId, Field::AgentTool].map(|field| summary.str(field));
        let found =
            self.all(&sql, params![session[0], session[1], first.unwrap_or(0), turn], |row| {
                let Some(Stored { mut record, .. }) = self.readable_record(row)? else {
                    return Ok(None);
                };
                record.retain(|field| field.level() == crate::model::record::Content::Metadata);
                Ok(Some(record))
            })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// A session's records as they were stored. No `kinds` means all.
    pub fn of_session(&self, session: &SessionName, kinds: &[Kind]) -> Result<Vec<Record>> {
        let sql = format!(
            "{SELECT} WHERE session = (SELECT key FROM sessions WHERE session_id = ? AND agent_tool = ?)
             AND (1 << kind) & ?"
        );
        let parameters = params![session.session_id, session.agent_tool, Kind::mask(kinds)];
        Ok(self.records(&sql, parameters)?.into_iter().map(|row| row.record).collect())
    }

    /// Those of a session's records whose stored form has some plain letters, in any case.
    pub fn of_session_with(&self, session_key: i64, letters: &str) -> Result<Vec<Record>> {
        let sql =
            format!("{SELECT} WHERE session = ? AND (1 << kind) & ? AND body LIKE '%' || ? || '%'");
        let parameters = params![session_key, Kind::mask(&[]), letters];
        Ok(self.records(&sql, parameters)?.into_iter().map(|row| row.record).collect())
    }

    /// Visits the records that match, in order of time. No `kinds` means all.
    pub fn select(
        &self,
        filter: &Filter,
        kinds: &[Kind],
        order: Order,
        mut visit: impl FnMut(Stored) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut repricer = Repricer::of(self);
        let mut offer = |found: Option<Stored>| -> Result<ControlFlow<()>> {
            let Some(mut found) = found else { return Ok(ControlFlow::Continue(())) };
            if let Some(repricer) = &mut repricer {
                repricer.reprice(&mut found.record)?;
            }
            Ok(if filter.matches(&found.record) { visit(found) } else { ControlFlow::Continue(()) })
        };
        if let Some(event_id) = filter.pinned(Field::EventId) {
            let found =
                EventId::parse(event_id).map(|id| self.by_event_id(id)).transpose()?.flatten();
            return offer(found).map(drop);
        }
        let direction = if order == Order::OldestFirst { "ASC" } else { "DESC" };
        let (source, session) = super::timeline::source(filter);
        let sql = format!(
            "SELECT t.id, t.shape FROM {source} AND (1 << t.kind) & ?4 ORDER BY t.time {direction}, t.id {direction}"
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
            let may_match = row.get(1).map_or(Ok(true), |shape| shapes.may_match(shape))?;
            if may_match && offer(self.by_id(row.get(0)?)?)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The last `limit` records that match, oldest first.
    pub fn last(&self, filter: &Filter, kinds: &[Kind], limit: usize) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        self.select(filter, kinds, Order::NewestFirst, |stored| {
            found.push(stored);
            if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        found.truncate(limit);
        found.reverse();
        Ok(found)
    }
}
