//! Adds and corrects imported records. They never leave the machine, so unlike all others they can change.
//!
//! The accounts rely on ids without gaps. So a record that should not exist leaves an empty row,
//! which no reader is shown and which retention removes in its turn.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::encoded::EncodedRecords;
use super::{Appended, Kind, LedgerChange, SessionName, Stored, UnreadPlace, Writer};
use crate::model::check::SessionCheck;
use crate::model::record::time::{MINUTE, Nanos};
use crate::model::record::{EventId, Field, Record};

/// How far apart two sources can put the time of one event.
const SAME_EVENT: Nanos = 15 * MINUTE;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Revision {
    pub added: EncodedRecords,
    /// Each takes the place of the imported record with its event id.
    pub corrected: Vec<Record>,
    /// The event ids of imported records that should not exist.
    pub withdrawn: Vec<String>,
    /// The event ids of calls, each with its `edit_hashes`.
    pub edits: Vec<(String, String)>,
    /// Encrypted folders.
    pub folders: Vec<(SessionName, Vec<u8>)>,
    pub checks: Vec<(SessionName, SessionCheck)>,
    /// Each takes the place of what is kept for its agent.
    pub unread: Vec<(String, Vec<UnreadPlace>)>,
    pub ledger: Vec<LedgerChange>,
}

impl Revision {
    pub fn size(&self) -> usize {
        let records = self.added.records.len() + self.corrected.len() + self.withdrawn.len();
        let beside = self.edits.len() + self.folders.len();
        records + beside + self.checks.len() + self.unread.len() + self.ledger.len()
    }
}

impl Writer {
    /// Gives how many of the added records were new.
    pub fn revise(&mut self, revision: Revision) -> Result<usize> {
        let mut sessions = BTreeSet::new();
        for record in &revision.corrected {
            if let Some(old) = self.take_from_timeline(record.event_id(), &mut sessions)? {
                sessions.extend(self.replace(old.id, record)?);
            }
        }
        for event_id in &revision.withdrawn {
            if let Some(old) = self.take_from_timeline(EventId::parse(event_id), &mut sessions)? {
                self.withdraw(&old)?;
            }
        }
        for session in sessions {
            self.describe_session_anew(session)?;
        }
        for (session, check) in revision.checks {
            self.save_check(&session, check)?;
        }
        for (agent_tool, unread) in revision.unread {
            self.save_unread(&agent_tool, &unread)?;
        }
        revision.ledger.iter().try_for_each(|change| self.change_ledger(change))?;
        let added = self.add_imported(&revision.added)?;
        for (call, edit_hashes) in &revision.edits {
            EventId::parse(call).map_or(Ok(()), |call| self.set_edits(call, edit_hashes))?;
        }
        revision.folders.iter().try_for_each(|(name, folder)| self.add_folder(name, folder))?;
        Ok(added)
    }

    /// An import can read an event before its hook or its native telemetry arrives. The captured
    /// record then takes the place of the imported one, or it would never be exported. Says whether
    /// one was withdrawn.
    pub(super) fn make_way_for(&mut self, captured: &Record) -> Result<bool> {
        let stored = captured.event_id().map(|id| self.by_event_id(id)).transpose()?.flatten();
        // A fork repeats the requests of another session, and an agent can use a call's id again.
        let is_same_event = |stored: &Stored| {
            stored.record.str(Field::SessionId) == captured.str(Field::SessionId)
                && stored.record.time.abs_diff(captured.time) < SAME_EVENT.unsigned_abs()
        };
        if captured.has(Field::Imported) || !stored.as_ref().is_some_and(is_same_event) {
            return Ok(false);
        }
        self.withdraw_imported(captured.event_id())
    }

    fn withdraw_imported(&mut self, event_id: Option<EventId>) -> Result<bool> {
        let mut sessions = BTreeSet::new();
        let Some(old) = self.take_from_timeline(event_id, &mut sessions)? else { return Ok(false) };
        self.withdraw(&old)?;
        sessions.into_iter().try_for_each(|session| self.describe_session_anew(session))?;
        Ok(true)
    }

    /// Whether a call that starts at this time has an id that an earlier call had. An import can
    /// have read this very call's end already.
    pub fn was_closed_before(&self, closing_id: EventId, start: Nanos) -> Result<bool> {
        let is_earlier = |it: Stored| !it.record.has(Field::Imported) || it.record.time < start;
        Ok(self.by_event_id(closing_id)?.is_some_and(is_earlier))
    }

    fn add_imported(&mut self, encoded: &EncodedRecords) -> Result<usize> {
        // `forget` may have run since the import looked.
        let forgotten = self.forgotten()?;
        let mut added = 0;
        for record in encoded.records.iter().filter(|record| !forgotten.covers(&record.outline)) {
            let shape = encoded.shapes.get(record.shape).context("a record has no shape")?;
            added += usize::from(self.append_encoded(record, shape)? == Appended::New);
        }
        Ok(added)
    }

    /// Gives the record if it is an imported one, and adds its session to `sessions`.
    fn take_from_timeline(
        &self,
        event_id: Option<EventId>,
        sessions: &mut BTreeSet<i64>,
    ) -> Result<Option<Stored>> {
        let Some(event_id) = event_id else { return Ok(None) };
        let Some(old) = self.by_event_id(event_id)?.filter(|old| old.record.has(Field::Imported))
        else {
            return Ok(None);
        };
        sessions.extend(self.one::<i64>("SELECT session FROM records WHERE id = ?", [old.id])?);
        self.run("DELETE FROM timeline WHERE time = ? AND id = ?", [old.record.time, old.id])?;
        Ok(Some(old))
    }

    /// Gives the key of the record's session.
    fn replace(&mut self, id: i64, record: &Record) -> Result<Option<i64>> {
        let session = self.session_key_of(record)?;
        self.run(
            "UPDATE records SET time = ?, kind = ?, session = ?, body = ? WHERE id = ?",
            params![record.time, Kind::of(record) as i64, session, record.body(), id],
        )?;
        self.add_to_timeline(record, id, session)?;
        Ok(session)
    }

    /// The row gives up its event id, which a later import or a hook may need.
    fn withdraw(&self, old: &Stored) -> Result<()> {
        let id = old.id;
        if let Some(event_id) = old.record.event_id() {
            self.forget_event_id(event_id, id)?;
        }
        let unused_id = EventId::derived(&["withdrawn", &id.to_string()]);
        let sql =
            "UPDATE records SET event_id = ?, kind = ?, session = NULL, body = '{}' WHERE id = ?";
        self.run(sql, params![unused_id.0, Kind::Withdrawn as i64, id]).map(drop)
    }

    /// A session that is left with no records has no times, and so is not listed.
    pub(super) fn describe_session_anew(&self, key: i64) -> Result<()> {
        let sql = "UPDATE sessions SET revisions = revisions + 1,
            (first_time, last_time, last_id) = (
                SELECT min(time), max(time), max(coalesce(max(id), 0), sessions.last_id) FROM records
                WHERE session = ?1 AND kind NOT IN (?2, ?3, ?4)),
            project = iif(captured, project, (
                SELECT body ->> 'project' FROM records
                WHERE session = ?1 AND iif(json_valid(body), body ->> 'project', NULL) IS NOT NULL
                ORDER BY id LIMIT 1))
            WHERE key = ?1";
        self.run(sql, [key, Kind::Verdict as i64, Kind::Finding as i64, Kind::CodeFate as i64])
            .map(drop)
    }
}
