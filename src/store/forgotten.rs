//! Remembers what was forgotten, by hashes, so that no transcript or late event brings it back.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::params;

use super::{Kind, Store, Subject, Writer};
use crate::model::event::Place;
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Record};

#[derive(Default, Hash)]
pub struct Forgotten {
    /// Each subject with the time up to which it is forgotten.
    until: BTreeMap<EventId, Nanos>,
    latest: Option<Nanos>,
}

fn session_key(id: &str) -> EventId {
    EventId::derived(&["forgotten session", id])
}

fn project_key(name: &str) -> EventId {
    EventId::derived(&["forgotten project", name])
}

/// It marks a session that has lost records, and covers none by itself.
fn gap_key(session_id: &str) -> EventId {
    EventId::derived(&["session with a gap", session_id])
}

fn key_of_everything() -> EventId {
    EventId::derived(&["all forgotten"])
}

impl Forgotten {
    pub fn is_empty(&self) -> bool {
        self.until.is_empty()
    }

    pub fn has_session(&self, session_id: &str) -> bool {
        self.until.contains_key(&session_key(session_id))
    }

    pub fn has_any_part_of(&self, session_id: &str) -> bool {
        self.has_session(session_id) || self.until.contains_key(&gap_key(session_id))
    }

    /// The time before which all of a session is forgotten, if there is one.
    pub fn until_for(&self, session_id: &str) -> Option<Nanos> {
        if self.is_empty() {
            return None;
        }
        let keys = [key_of_everything(), session_key(session_id)];
        keys.iter().filter_map(|key| self.until.get(key)).max().copied()
    }

    /// What hooktel or the user says of the pipeline is always new. A turn's summary repeats its
    /// prompt, so it goes by the turn's start.
    pub fn covers(&self, record: &Record) -> bool {
        let start = record.time.saturating_sub(record.span_of(Field::TurnWallMs));
        let (session, project) = (record.text(Field::SessionId), record.text(Field::Project));
        self.covers_work(session, project, start)
            && !matches!(Kind::of(record), Kind::Canary | Kind::Verdict | Kind::Mark)
    }

    pub fn covers_place(&self, place: &Place) -> bool {
        self.covers_work(place.session.as_deref(), place.project.as_deref(), place.time)
    }

    fn covers_work(&self, session: Option<&str>, project: Option<&str>, time: Nanos) -> bool {
        self.may_cover(time)
            && (self.covers_moment(session, time)
                || project.is_some_and(|name| self.is_before(project_key(name), time)))
    }

    /// `thread_id` is that of a session or of a subagent's thread.
    pub fn covers_moment(&self, thread_id: Option<&str>, time: Nanos) -> bool {
        self.may_cover(time)
            && (self.is_before(key_of_everything(), time)
                || thread_id.is_some_and(|id| self.is_before(session_key(id), time)))
    }

    /// This spares nearly all new events the hashing.
    pub fn may_cover(&self, time: Nanos) -> bool {
        self.latest.is_some_and(|latest| time < latest)
    }

    fn is_before(&self, key: EventId, time: Nanos) -> bool {
        self.until.get(&key).is_some_and(|until| time < *until)
    }
}

impl Store {
    pub fn forgotten(&self) -> Result<Forgotten> {
        let sql = "SELECT subject, before FROM forgotten WHERE length(subject) = 16";
        let rows = self.all(sql, [], |row| Ok((EventId(row.get(0)?), row.get(1)?)))?;
        let until: BTreeMap<EventId, Nanos> = rows.into_iter().collect();
        Ok(Forgotten { latest: until.values().max().copied(), until })
    }
}

impl Writer {
    pub(super) fn note_gap_in(&self, session_id: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO forgotten VALUES (?, 0)", [gap_key(session_id).0]).map(drop)
    }

    pub(super) fn note_forgotten(&self, subject: &Subject, now: Nanos) -> Result<()> {
        let (key, until) = match subject {
            Subject::Session(id) => (session_key(id), now),
            Subject::Project(name) => (project_key(name), now),
            Subject::Before(time) => (key_of_everything(), now.min(*time)),
        };
        let sql = "INSERT INTO forgotten VALUES (?1, ?2) ON CONFLICT DO UPDATE SET before = max(before, ?2)";
        self.run(sql, params![key.0, until]).map(drop)
    }
}
