//! Deletes what `forget` has selected, and then the copies that SQLite has left in its files.
//!
//! The accounts rely on ids without gaps, so each record leaves an empty row. That row keeps the
//! event id, which makes the store refuse the same record if it comes again.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rusqlite::params;

use super::{Counter, Kind, Selection, SessionName, Store, Subject, Writer};
use crate::model::check::SessionCheck;
use crate::model::dropped::Dropped;
use crate::model::record::EventId;
use crate::model::record::time::Nanos;
use crate::system::config::Signal;

/// How long a reader may keep the log from being emptied.
const READERS_PATIENCE: Duration = Duration::from_secs(20);

impl Store {
    /// How many of the rows are all that is left of forgotten records.
    pub fn forgotten_rows(&self) -> Result<i64> {
        let sql = "SELECT count(*) FROM records WHERE kind >= 5 AND kind = ?";
        Ok(self.one(sql, [Kind::Forgotten as i64])?.unwrap_or(0))
    }

    pub fn has_forgotten(&self, event_id: EventId) -> Result<bool> {
        let Some(id) = self.id_of(event_id)? else { return Ok(false) };
        let kind = self.one("SELECT kind FROM records WHERE id = ?", [id])?;
        Ok(kind == Some(Kind::Forgotten as i64))
    }

    pub fn owes_rewrite(&self) -> Result<bool> {
        Ok(self.counter(Counter::OwesRewrite)? != 0)
    }

    /// The ids by which native telemetry may name a session.
    pub fn thread_ids_of(&self, session_id: &str) -> Result<Vec<String>> {
        let sql = "SELECT ?1 UNION SELECT thread_id FROM threads WHERE session_id = ?1";
        self.all(sql, [session_id], |row| Ok(row.get(0)?))
    }
}

impl Writer {
    pub fn forget(&mut self, subject: &Subject, selection: &Selection, now: Nanos) -> Result<()> {
        self.note_forgotten(subject, now)?;
        for row in &selection.rows {
            self.run("DELETE FROM timeline WHERE time = ? AND id = ?", [row.time, row.id])?;
            let sql =
                "UPDATE records SET time = 0, kind = ?, session = NULL, body = '{}' WHERE id = ?";
            self.run(sql, [Kind::Forgotten as i64, row.id])?;
        }
        self.run("DELETE FROM shapes WHERE id NOT IN (SELECT shape FROM timeline)", [])?;
        self.run("DELETE FROM import_ledger", [])?;
        for (key, name) in &selection.whole_sessions {
            // What was forgotten by its time is kept out by that time.
            if matches!(subject, Subject::Before(_)) {
                self.note_gap_in(&name.session_id)?;
            } else {
                for thread_id in self.thread_ids_of(&name.session_id)? {
                    self.note_forgotten(&Subject::Session(thread_id), now)?;
                }
            }
            let sql =
                "SELECT CAST(held AS INTEGER) FROM sessions WHERE key = ? AND due IS NOT NULL";
            let held = self.one(sql, [key])?.unwrap_or(0);
            self.count(Counter::PayloadsDropped(Dropped::Forgotten), held);
            self.delete_session(*key, name)?;
        }
        for (key, name) in &selection.sessions_in_part {
            self.trim_session(*key, name)?;
            if matches!(subject, Subject::Project(_)) {
                self.delete_folders_of(*key)?;
            }
        }
        if let Some(folder) = self.commits_folder().filter(|folder| folder.exists()) {
            std::fs::remove_dir_all(folder)?;
        }
        self.count(Counter::RecordsForgotten, selection.rows.len() as i64);
        self.set_counter(Counter::OwesRewrite, 1)
    }

    pub(super) fn delete_session(&self, key: i64, name: &SessionName) -> Result<()> {
        self.run("DELETE FROM session_states WHERE key = ?", [key])?;
        self.run("DELETE FROM sessions WHERE key = ?", [key])?;
        self.delete_folders_of(key)?;
        self.run("DELETE FROM threads WHERE session_id = ?", [&name.session_id])?;
        self.save_check(name, SessionCheck::default())
    }

    /// The state of a session that still runs is for the daemon to replace.
    fn trim_session(&self, key: i64, name: &SessionName) -> Result<()> {
        self.note_gap_in(&name.session_id)?;
        self.describe_session_anew(key)?;
        let sql = "DELETE FROM session_states WHERE key IN (SELECT key FROM sessions WHERE key = ? AND due IS NULL)";
        self.run(sql, [key])?;
        // Its tokens can no longer be held against the agent's own total.
        self.save_check(name, SessionCheck::default())
    }

    /// Takes items out of a queued request. The exporters that still wait count them as filtered.
    pub fn shrink_native(&self, signal: Signal, id: i64, items: usize, body: &[u8]) -> Result<()> {
        let sql =
            "UPDATE cursors SET filtered = filtered + (SELECT items - ?3 FROM native WHERE id = ?2)
                   WHERE stream = 'native_' || ?1 AND position < ?2";
        self.run(sql, params![signal.name(), id, items])?;
        let sql = "UPDATE native SET items = ?, size = ?, body = ? WHERE id = ?";
        self.run(sql, params![items, body.len(), body, id])?;
        self.run("DELETE FROM native WHERE id = ? AND items = 0", [id]).map(drop)
    }

    /// Deletes the notes whose names start with `prefix`, unless `keep` wants their bytes.
    pub fn retain_notes(&self, prefix: &str, keep: impl Fn(&[u8]) -> bool) -> Result<()> {
        let sql = "SELECT name, CAST(value AS BLOB) FROM notes WHERE name GLOB ? || '*'";
        let notes: Vec<(String, Vec<u8>)> = self.all(sql, [prefix], |row| Ok(row.try_into()?))?;
        for (name, _) in notes.iter().filter(|(_, value)| !keep(value)) {
            self.run("DELETE FROM notes WHERE name = ?", [name])?;
        }
        Ok(())
    }

    /// Old versions of a row can be on any page, free or in use, so only a new file is rid of them.
    /// Call it outside a transaction.
    pub fn rewrite_if_owed(&mut self) -> Result<()> {
        if !self.owes_rewrite()? {
            return Ok(());
        }
        // The copy is as large as the store, which memory may not be.
        self.connection.pragma_update(None, "temp_store", "FILE")?;
        let rewritten = self.connection.execute_batch("VACUUM");
        self.connection.pragma_update(None, "temp_store", "MEMORY")?;
        let emptied = self.empty_log();
        rewritten.context("cannot rewrite the store, which takes twice its size in free space")?;
        emptied?;
        self.set_counter(Counter::OwesRewrite, 0)
    }

    fn empty_log(&self) -> Result<()> {
        let started = Instant::now();
        while !self.checkpoint()? {
            let is_in_time = started.elapsed() < READERS_PATIENCE;
            ensure!(
                is_in_time,
                "another program is reading the store, so its log cannot be emptied"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}
