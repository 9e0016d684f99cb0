//! Saves the state of the sessions that are being settled.
//!
//! A state takes tens of kilobytes, of which an event changes a few hundred bytes. So the whole
//! state, its snapshot, is saved only now and then. In between, the session's row holds the state
//! compressed with the snapshot as the dictionary, which amounts to the changes.

use std::io::Read;

use anyhow::Result;
use rusqlite::{Row, params};

use super::{SessionName, Store, Writer};
use crate::model::record::Record;
use crate::model::record::time::Nanos;

/// The version of a state's JSON. It rises with each change that an older state cannot be read as,
/// and a migration then converts those. The first had no version.
pub const STATE_VERSION: u32 = 3;
/// With changes of this size, a session's row still fits on one page.
const MAX_CHANGES: usize = 1500;
const COMPRESSION_LEVEL: i32 = 3;

pub struct SessionState<'a> {
    pub json: &'a str,
    pub due: Option<Nanos>,
    pub held: usize,
    pub activity: &'a str,
    /// What the user is being asked.
    pub wait: Option<Record>,
}

/// A session's state as it was last saved whole.
pub struct Snapshot(Vec<u8>);

pub struct SavedState {
    pub snapshot: Snapshot,
    changes: Option<Vec<u8>>,
    /// How many payloads wait in it.
    pub held: i64,
}

impl SavedState {
    pub fn json(&self) -> Result<Vec<u8>> {
        with_changes(&self.snapshot.0, self.changes.as_deref())
    }
}

pub(super) fn with_changes(snapshot: &[u8], changes: Option<&[u8]>) -> Result<Vec<u8>> {
    let Some(changes) = changes else { return Ok(snapshot.to_vec()) };
    let mut json = Vec::new();
    zstd::Decoder::with_dictionary(changes, snapshot)?.read_to_end(&mut json)?;
    Ok(json)
}

impl Snapshot {
    /// What leads from the snapshot to a state, unless that is too much.
    fn changes_to(&self, json: &str) -> Result<Option<Vec<u8>>> {
        let mut compressor = zstd::bulk::Compressor::with_dictionary(COMPRESSION_LEVEL, &self.0)?;
        compressor.include_checksum(true)?;
        let changes = compressor.compress(json.as_bytes())?;
        Ok((changes.len() <= MAX_CHANGES).then_some(changes))
    }
}

impl Store {
    pub fn saved_state(&self, name: &SessionName) -> Result<Option<SavedState>> {
        let sql = "SELECT CAST(state AS BLOB), CAST(state_changes AS BLOB), CAST(held AS INTEGER)
                   FROM sessions JOIN session_states USING (key) WHERE session_id = ? AND agent_tool = ?";
        let read = |row: &Row| {
            Ok(SavedState {
                snapshot: Snapshot(row.get(0)?),
                changes: row.get(1)?,
                held: row.get(2)?,
            })
        };
        Ok(self.all(sql, [&name.session_id, &name.agent_tool], read)?.pop())
    }

    /// The sessions whose saved state shows a transcript's path, or may do so in its changes.
    pub fn sessions_with_plain_paths(&self) -> Result<Vec<SessionName>> {
        let sql = r#"SELECT session_id, agent_tool FROM sessions JOIN session_states USING (key)
                     WHERE state GLOB '*"path":"[^"]*' OR state_changes IS NOT NULL"#;
        self.all(sql, [], super::sessions::name_in)
    }
}

impl Writer {
    /// Saves a state, and gives the snapshot that the store has now. Without the one that it had
    /// before, or with nothing left to settle, the state is saved whole.
    pub fn save_session(
        &mut self,
        name: &SessionName,
        state: &SessionState,
        earlier: Option<Snapshot>,
    ) -> Result<Snapshot> {
        let key = self.session_key(&name.session_id, &name.agent_tool)?;
        let changes = match &earlier {
            Some(snapshot) if state.due.is_some() => snapshot.changes_to(state.json)?,
            _ => None,
        };
        let sql = "UPDATE sessions SET state_changes = ?, due = ?, held = ?, activity = ?, wait = ? WHERE key = ?";
        let wait = state.wait.as_ref().map(serde_json::to_string).transpose()?;
        self.run(sql, params![changes, state.due, state.held, state.activity, wait, key])?;
        if let Some(snapshot) = earlier.filter(|_| changes.is_some()) {
            return Ok(snapshot);
        }
        self.run("INSERT OR REPLACE INTO session_states VALUES (?, ?)", params![key, state.json])?;
        Ok(Snapshot(state.json.into()))
    }
}
