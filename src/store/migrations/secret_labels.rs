//! Deletes the totals in which version 0.1.1 took a secret for a program's name. A total would be
//! sent again for ever.

use anyhow::Result;
use rusqlite::Connection;

use crate::enrich::redact;

/// A metric's name and its labels.
type Key = (String, Vec<(String, String)>);

pub fn remove(store: &Connection) -> Result<()> {
    let mut select = store.prepare("SELECT key FROM series WHERE family = 'totals'")?;
    let keys = select.query_map([], |row| Ok(row.get::<_, String>(0).ok()))?;
    let keys: Vec<Option<String>> = keys.collect::<Result<_, _>>()?;
    store.pragma_update(None, "secure_delete", true)?;
    for key in keys.iter().flatten().filter(|key| has_secret(key)) {
        store.execute("DELETE FROM series WHERE family = 'totals' AND key = ?", [key])?;
    }
    Ok(store.pragma_update(None, "secure_delete", false)?)
}

fn has_secret(key: &str) -> bool {
    let Ok((_, labels)) = serde_json::from_str::<Key>(key) else { return false };
    labels.iter().any(|(label, value)| label == "bash_cli" && redact::looks_random(value))
}
