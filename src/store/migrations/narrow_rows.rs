//! Fills in what the timeline's rows lacked before format 3: the wait, the links and a turn's
//! measures.

use anyhow::Result;
use rusqlite::{Connection, params};

use crate::model::record::Record;
use crate::store::{Links, Measures};

/// Calls, requests, turns and milestones have links.
const UNFILLED: &str = "SELECT t.time, t.id, r.body FROM timeline t CROSS JOIN records r USING (id)
                        WHERE t.kind BETWEEN 1 AND 4 AND t.links IS NULL";

pub fn fill(store: &Connection) -> Result<()> {
    let mut update = store.prepare(
        "UPDATE timeline SET duration = ?, cost = ?, wait = ?, links = ? WHERE time = ? AND id = ?",
    )?;
    let mut select = store.prepare(UNFILLED)?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let read = || anyhow::Ok(Record::from_body(row.get(0)?, row.get_ref(2)?.as_str()?)?);
        let Ok(record) = read() else { continue };
        let id: i64 = row.get(1)?;
        let Measures { duration_ms, wait_ms, cost_usd, .. } = Measures::of(&record);
        let links = Links::of(&record).to_bytes();
        update.execute(params![duration_ms, cost_usd, wait_ms, links, record.time, id])?;
    }
    Ok(())
}
