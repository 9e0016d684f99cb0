//! Keeps what it takes to look for a session's lines in Git: its edits and its folders.
//!
//! Both are encrypted, and stand beside the records. So an import can give them even to a record
//! that is frozen.

use std::path::PathBuf;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use foldhash::HashMap;
use rusqlite::params;

use super::{Kind, SessionName, Store, Writer, side_file};
use crate::model::record::EventId;

impl Store {
    /// A session's edits, by the ids of their records.
    pub fn edits_of(&self, session: i64) -> Result<HashMap<i64, Vec<u8>>> {
        let sql = "SELECT record, CAST(sealed AS BLOB) FROM edits WHERE session = ?";
        Ok(self.all(sql, [session], |row| Ok(row.try_into()?))?.into_iter().collect())
    }

    /// The one in which it began comes first.
    pub fn folders_of(&self, session: i64) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT CAST(sealed AS BLOB) FROM folders WHERE session = ? ORDER BY rowid";
        self.all(sql, [session], |row| Ok(row.get(0)?))
    }

    /// The latest comes first.
    pub fn folders_of_project(&self, project: &str) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT CAST(sealed AS BLOB) FROM sessions JOIN folders ON session = key
                   WHERE project = ? GROUP BY sealed ORDER BY max(last_time) DESC";
        self.all(sql, [project], |row| Ok(row.get(0)?))
    }

    /// A store that does not exist yet has none.
    pub fn file(&self) -> Option<PathBuf> {
        self.connection.path().filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    /// Where what was read from repositories is remembered. All in it can be worked out again.
    pub fn commits_folder(&self) -> Option<PathBuf> {
        Some(side_file(&self.file()?, ".commits"))
    }
}

impl Writer {
    /// Does nothing unless that call is stored.
    pub(super) fn set_edits(&self, call: EventId, edit_hashes: &str) -> Result<()> {
        let Some(id) = self.id_of(call)? else { return Ok(()) };
        let sql = "INSERT INTO edits SELECT id, session, ?2 FROM records
                   WHERE id = ?1 AND kind = ?3 AND session IS NOT NULL
                   ON CONFLICT DO UPDATE SET sealed = ?2 WHERE sealed != ?2";
        self.run(sql, params![id, BASE64_STANDARD.decode(edit_hashes)?, Kind::Call as i64])
            .map(drop)
    }

    /// Does nothing unless that session is stored.
    pub fn add_folder(&self, session: &SessionName, sealed: &[u8]) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO folders
                   SELECT key, ? FROM sessions WHERE session_id = ? AND agent_tool = ?";
        self.run(sql, params![sealed, session.session_id, session.agent_tool]).map(drop)
    }

    pub(super) fn delete_folders_of(&self, session: i64) -> Result<()> {
        self.run("DELETE FROM folders WHERE session = ?", [session]).map(drop)
    }
}
