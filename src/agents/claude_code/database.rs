//! Reads the database in which version 0.2 kept its sessions. It has the rows of a transcript,
//! spread over three tables.

use std::path::Path;

use serde_json::json;

use super::paths::OLD_DATABASE;
use super::transcript::Memory;
use crate::agents::kit::history::database::{Database, bounded};
use crate::agents::kit::history::{Format, Head, Rank, Reading, RowReader, Trouble};
use crate::model::record::time::{self, SECOND};

const SESSIONS: &str = "SELECT session_id, min(timestamp) AS first, max(timestamp) AS last
    FROM base_messages GROUP BY session_id";

pub struct OldDatabase;

impl Format for OldDatabase {
    fn holds_history(&self, path: &Path) -> bool {
        path.ends_with(OLD_DATABASE)
    }

    fn rank(&self) -> Rank {
        Rank::Copy
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        Database::open(path)?.all(SESSIONS, [], |row| {
            let [first, last] = ["first", "last"].map(|it| row.time(it, SECOND));
            Some(Head::of_part(row.text("session_id")?, first?, last?))
        })
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        let sql = format!(
            "SELECT base.*, is_api_error_message, coalesce({}, {}) AS message
             FROM base_messages AS base
             LEFT JOIN user_messages AS user USING (uuid)
             LEFT JOIN assistant_messages AS reply USING (uuid)
             WHERE session_id = ? ORDER BY base.timestamp, base.rowid",
            bounded("user.message"),
            bounded("reply.message")
        );
        let mut memory = Memory::default();
        let session_id = reading.context.part.clone();
        Database::open(&reading.context.path)?.each(&sql, [&session_id], |row| {
            let Some(message) = reading.unless_lost(row.json("message")) else { return Ok(()) };
            let line = json!({
                "type": row.text("message_type"),
                "uuid": row.text("uuid"),
                "sessionId": session_id,
                "timestamp": row.time("timestamp", SECOND).map(time::to_rfc3339),
                "cwd": row.text("cwd"),
                "version": row.text("version"),
                "isSidechain": row.int("isSidechain") == Some(1),
                "isApiErrorMessage": row.int("is_api_error_message") == Some(1),
                "message": message,
            });
            memory.take_bytes(line.to_string().as_bytes(), reading);
            Ok(())
        })
    }
}
