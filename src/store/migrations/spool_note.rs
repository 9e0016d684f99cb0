//! Converts the note in which format 1 had the ids of the spool files that it took last. Without
//! it, a file that was stored and not yet deleted would be taken again.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension};

pub fn convert(store: &Connection) -> Result<()> {
    let sql = "DELETE FROM notes WHERE name = 'taken from the spool' RETURNING CAST(value AS BLOB)";
    let note: Option<Vec<u8>> = store.query_row(sql, [], |row| row.get(0)).optional()?;
    let Some(ids) = note else { return Ok(()) };
    let file_names: String = ids.chunks_exact(16).map(|id| hex::encode(id) + "\n").collect();
    let sql = "INSERT INTO counters VALUES ('spool_progress', CAST(?1 AS BLOB))
               ON CONFLICT DO UPDATE SET value = CAST(?1 || value AS BLOB)";
    store.execute(sql, [file_names])?;
    Ok(())
}
