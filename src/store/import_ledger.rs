//! Keeps what `import` has read, and tells it which sessions have changed in the store since.
//!
//! The ledger only saves work. Without an entry, the files are read again.

use std::collections::HashMap;

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::placements::thread_key;
use super::{Counter, Store, Writer};

#[derive(Debug, Serialize, Deserialize)]
pub enum LedgerChange {
    Save { key: i64, scope: String, entry: String },
    Delete { key: i64 },
}

/// Stands for a session's id, which may be one that the store must not hold.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionHash(u64);

impl SessionHash {
    pub fn of(session_id: &str) -> SessionHash {
        SessionHash::of_thread_key(&thread_key(session_id))
    }

    fn of_thread_key(key: &[u8]) -> SessionHash {
        SessionHash(xxh3_64(key))
    }
}

/// How a session stands in the store.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Standing {
    /// It changes with the session's records, and with what the capture rules made of it.
    pub mark: u64,
    pub is_captured: bool,
    pub is_settling: bool,
}

impl Store {
    /// The entries of some scopes, by their keys.
    pub fn import_ledger(&self, scopes: &[String]) -> Result<Vec<(i64, Vec<u8>)>> {
        let sql = "SELECT key, CAST(entry AS BLOB) FROM import_ledger
                   WHERE scope IN (SELECT value FROM json_each(?))";
        self.all(sql, [serde_json::to_string(scopes)?], |row| Ok(row.try_into()?))
    }

    /// The standing of each session that the store knows. The records that name no session stand
    /// under the empty id.
    pub fn standings(&self) -> Result<HashMap<SessionHash, Standing>> {
        let mut standings: HashMap<SessionHash, Standing> = HashMap::new();
        let sql =
            "SELECT CAST(session_id AS BLOB), concat_ws(' ', key, last_id, revisions, due ISNULL),
                   captured IS TRUE, due NOTNULL FROM sessions";
        self.all(sql, [], |row| {
            let id = String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?);
            let standing = standings.entry(SessionHash::of(&id)).or_default();
            standing.mark ^= xxh3_64(row.get_ref(1)?.as_bytes()?);
            standing.is_captured |= row.get::<_, bool>(2)?;
            standing.is_settling |= row.get::<_, bool>(3)?;
            Ok(())
        })?;
        let sql = "SELECT CAST(thread AS BLOB), concat_ws(' ', is_kept, rule) FROM placements";
        self.all(sql, [], |row| {
            let session = SessionHash::of_thread_key(row.get_ref(0)?.as_bytes()?);
            let standing = standings.entry(session).or_default();
            standing.mark ^= xxh3_64(row.get_ref(1)?.as_bytes()?);
            standing.is_captured = true;
            Ok(())
        })?;
        let mark = self.counter(Counter::RecordsExpired)? as u64;
        standings.insert(SessionHash::of(""), Standing { mark, ..Standing::default() });
        Ok(standings)
    }
}

impl Writer {
    pub(super) fn change_ledger(&self, change: &LedgerChange) -> Result<()> {
        match change {
            LedgerChange::Save { key, scope, entry } => {
                let sql = "INSERT OR REPLACE INTO import_ledger VALUES (?, ?, ?)";
                self.run(sql, params![key, scope, entry])?
            }
            LedgerChange::Delete { key } => {
                self.run("DELETE FROM import_ledger WHERE key = ?", [key])?
            }
        };
        Ok(())
    }
}
