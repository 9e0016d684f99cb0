//! Works out what `forget` would delete, and which backends have had it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use anyhow::Result;
use rusqlite::params;
use rusqlite::types::Value;
use serde::{Deserialize, Serialize};

use super::{Kind, SessionName, Store, Stored};
use crate::model::record::time::{DAY, Nanos};
use crate::model::record::{Field, event_type, mentions};

const FREE_TEXTS: [Field; 4] = [Field::Label, Field::Message, Field::Summary, Field::Error];

/// What is to be forgotten.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    Session(String),
    /// The sessions that began in this project, and its records in any other session.
    Project(String),
    Before(Nanos),
}

#[derive(Default)]
pub struct Selection {
    pub(super) rows: Vec<Row>,
    /// The sessions of which nothing is left, by their keys.
    pub whole_sessions: BTreeMap<i64, SessionName>,
    pub sessions_in_part: BTreeMap<i64, SessionName>,
}

pub(super) struct Row {
    pub id: i64,
    pub time: Nanos,
    session: Option<i64>,
    is_imported: bool,
}

/// A selection in numbers.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    pub records: usize,
    pub sessions: usize,
    /// The sessions that keep some of their records.
    pub sessions_in_part: usize,
    /// How many of the records each exporter has been sent.
    pub already_sent: BTreeMap<String, usize>,
}

impl Selection {
    pub fn period(&self) -> Option<RangeInclusive<Nanos>> {
        let times = || self.rows.iter().map(|row| row.time);
        Some(times().min()?..=times().max()?)
    }
}

impl Subject {
    /// Conditions on a row of `sessions` and on one of `records`, and the value of their `?1`.
    fn conditions(&self) -> (&'static str, &'static str, Value) {
        match self {
            Subject::Session(id) => (
                "session_id = ?1",
                "session IN (SELECT key FROM sessions WHERE session_id = ?1)",
                id.clone().into(),
            ),
            Subject::Project(name) => (
                "project = ?1",
                "session IN (SELECT key FROM sessions WHERE project = ?1)
                 OR id IN (SELECT id FROM timeline WHERE shape IN (
                    SELECT id FROM shapes WHERE iif(json_valid(body), body ->> 'project', NULL) = ?1))",
                name.clone().into(),
            ),
            Subject::Before(time) => (
                "last_time < ?1 OR last_time IS NULL AND due IS NULL",
                // A turn's summary repeats its prompt, so it goes by the turn's start.
                "time < ?1 OR session IN (SELECT key FROM sessions WHERE last_time < ?1)
                 OR iif(kind = 3 AND json_valid(body), time - (body ->> 'turn_wall_ms') * 1000000 < ?1, 0)",
                (*time).into(),
            ),
        }
    }
}

impl Store {
    pub fn select_to_forget(&self, subject: &Subject) -> Result<Selection> {
        let (of_session, of_record, value) = subject.conditions();
        let mut selection = Selection {
            rows: self.rows_where(of_record, [&value])?,
            whole_sessions: self.sessions_where(of_session, &value)?,
            ..Selection::default()
        };
        let keys: BTreeSet<i64> = selection.rows.iter().filter_map(|row| row.session).collect();
        for key in keys.into_iter().filter(|key| !selection.whole_sessions.contains_key(key)) {
            selection.sessions_in_part.extend(self.sessions_where("key = ?1", &key.into())?);
        }
        self.add_findings(&mut selection)?;
        self.add_strays(subject, &mut selection)?;
        self.add_judgements(&mut selection)?;
        selection.rows.sort_by_key(|row| row.id);
        selection.rows.dedup_by_key(|row| row.id);
        Ok(selection)
    }

    /// Adds what belongs to no session, and may still have the subject's text.
    fn add_strays(&self, subject: &Subject, selection: &mut Selection) -> Result<()> {
        let (Subject::Session(name) | Subject::Project(name)) = subject else { return Ok(()) };
        let times: BTreeSet<Nanos> = selection.rows.iter().map(|row| row.time).collect();
        let start = times.first().map_or(Nanos::MAX, |first| first.saturating_sub(DAY));
        for row in self.rows_where("session IS NULL", [])? {
            let Some(Stored { record, .. }) = self.by_id(row.id)? else { continue };
            let is_theirs = match record.event_type() {
                // Nothing tells whose a torn payload is.
                event_type::UNPARSED => row.time >= start,
                // An automatic mark has the time of the session's start that it was made for.
                event_type::MARK => record.has(Field::Setup) && times.contains(&row.time),
                _ => false,
            };
            if is_theirs || FREE_TEXTS.iter().any(|field| mentions(record.str(*field), name)) {
                selection.rows.push(row);
            }
        }
        Ok(())
    }

    /// The verdict on a change repeats the label of its mark.
    fn add_judgements(&self, selection: &mut Selection) -> Result<()> {
        let ids: BTreeSet<i64> = selection.rows.iter().map(|row| row.id).collect();
        let condition =
            "kind >= 5 AND kind = ? AND iif(json_valid(body), body ->> 'mark_id', NULL) = ?";
        for mark in
            self.rare_since(Kind::Mark, Nanos::MIN)?.iter().filter(|it| ids.contains(&it.id))
        {
            let wanted = params![Kind::Finding as i64, mark.record.str(Field::EventId)];
            selection.rows.extend(self.rows_where(condition, wanted)?);
        }
        Ok(())
    }

    /// A finding can quote a command or an error from the day before it, whatever its own session.
    fn add_findings(&self, selection: &mut Selection) -> Result<()> {
        let Some(period) = selection.period() else { return Ok(()) };
        let condition = "kind >= 5 AND kind = ?1 AND time BETWEEN ?2 AND ?3
                         AND NOT instr(body, '\"mark_id\"')";
        let until = period.end().saturating_add(DAY);
        let findings =
            self.rows_where(condition, [Kind::Finding as i64, *period.start(), until])?;
        let may_quote =
            |row: &Row| row.session.is_none_or(|key| selection.sessions_in_part.contains_key(&key));
        selection.rows.extend(findings.into_iter().filter(may_quote));
        Ok(())
    }

    fn rows_where(&self, condition: &str, parameters: impl rusqlite::Params) -> Result<Vec<Row>> {
        let [canary, withdrawn, forgotten] =
            [Kind::Canary, Kind::Withdrawn, Kind::Forgotten].map(|kind| kind as i64);
        let sql = format!(
            "SELECT id, CAST(time AS INTEGER), session, instr(body, '\"imported\":true') > 0 FROM records
             WHERE ({condition}) AND kind NOT IN ({canary}, {withdrawn}, {forgotten})"
        );
        self.all(&sql, parameters, |row| {
            let (id, time, session, is_imported) = row.try_into()?;
            Ok(Row { id, time, session, is_imported })
        })
    }

    fn sessions_where(&self, condition: &str, value: &Value) -> Result<BTreeMap<i64, SessionName>> {
        let sql = format!("SELECT key, session_id, agent_tool FROM sessions WHERE {condition}");
        let found = self.all(&sql, [value], |row| {
            Ok((row.get(0)?, SessionName { session_id: row.get(1)?, agent_tool: row.get(2)? }))
        })?;
        Ok(found.into_iter().collect())
    }

    pub fn extent_of(&self, selection: &Selection) -> Result<Extent> {
        let with_records: BTreeSet<i64> =
            selection.rows.iter().filter_map(|it| it.session).collect();
        let mut extent = Extent {
            records: selection.rows.len(),
            sessions: with_records.len() - selection.sessions_in_part.len(),
            sessions_in_part: selection.sessions_in_part.len(),
            already_sent: BTreeMap::new(),
        };
        // An exporter that has left the config still has what it was sent.
        let sql = "SELECT DISTINCT exporter FROM cursors WHERE stream IN ('logs', 'traces')";
        for exporter in self.all(sql, params![], |row| Ok(row.get::<_, String>(0)?))? {
            let sent = self.count_sent(&exporter, &selection.rows)?;
            extent.already_sent.insert(exporter, sent);
        }
        Ok(extent)
    }

    /// The cursor of the traces also passes the records that have no span, and sends nothing of them.
    fn count_sent(&self, exporter: &str, rows: &[Row]) -> Result<usize> {
        let passed_by = |stream: &str| {
            let sql = "SELECT start, position FROM cursors WHERE exporter = ? AND stream = ?";
            let ids =
                |row: &rusqlite::Row| Ok(row.get::<_, i64>(0)? + 1..row.get::<_, i64>(1)? + 1);
            anyhow::Ok(self.all(sql, [exporter, stream], ids)?.pop().unwrap_or_default())
        };
        let (logs, traces) = (passed_by("logs")?, passed_by("traces")?);
        let mut count = 0;
        for Row { id, .. } in rows.iter().filter(|row| !row.is_imported) {
            let was_sent = logs.contains(id)
                || traces.contains(id) && self.by_id(*id)?.is_some_and(|it| it.record.has_span());
            count += usize::from(was_sent);
        }
        Ok(count)
    }
}
