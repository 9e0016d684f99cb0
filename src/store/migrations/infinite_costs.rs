//! Removes the costs that version 0.1 worked out from an infinite price. It wrote them as `null`,
//! or as absurdly large numbers.

use anyhow::Result;
use rusqlite::{Connection, params};
use serde_json::{Map, Value};

use crate::model::record::is_plausible;

const AMOUNTS: [&str; 3] = ["cost_usd", "turn_cost_usd", "stake_usd"];

pub fn remove(store: &Connection) -> Result<()> {
    mend_rows(
        store,
        r#"SELECT id, CAST(body AS BLOB) FROM records WHERE instr(body, '_usd":')"#,
        "UPDATE records SET body = ? WHERE id = ?",
        mend_fields,
    )?;
    // A state with changes was saved by a later version, and those changes need its very bytes.
    mend_rows(
        store,
        "SELECT key, CAST(state AS BLOB) FROM session_states JOIN sessions USING (key)
         WHERE state_changes IS NULL",
        "UPDATE session_states SET state = ? WHERE key = ?",
        mend_records_within,
    )
}

/// `mend` says whether it has changed a row's JSON.
fn mend_rows(
    store: &Connection,
    select: &str,
    update: &str,
    mend: fn(&mut Map<String, Value>) -> bool,
) -> Result<()> {
    let mut select = store.prepare(select)?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let key: i64 = row.get(0)?;
        let Ok(mut object) = serde_json::from_slice(row.get_ref(1)?.as_bytes()?) else { continue };
        if mend(&mut object) {
            store.execute(update, params![serde_json::to_string(&object)?, key])?;
        }
    }
    Ok(())
}

fn mend_fields(fields: &mut Map<String, Value>) -> bool {
    let is_absurd = |amount: &Value| !amount.as_f64().is_some_and(is_plausible);
    let mut is_changed = false;
    for name in AMOUNTS {
        if fields.get(name).is_some_and(is_absurd) {
            fields.shift_remove(name);
            if name == "cost_usd" {
                fields.shift_remove("cost_source");
            }
            is_changed = true;
        }
    }
    is_changed
}

/// A session's state holds records at many depths, each as its `time` and its `fields`.
fn mend_records_within(object: &mut Map<String, Value>) -> bool {
    let mut is_changed = false;
    let mut unvisited = Vec::from_iter(object.values_mut());
    while let Some(value) = unvisited.pop() {
        if let Some(Value::Object(fields)) = value.get_mut("fields") {
            is_changed |= mend_fields(fields);
        }
        match value {
            Value::Object(members) => unvisited.extend(members.values_mut()),
            Value::Array(items) => unvisited.extend(items),
            _ => {}
        }
    }
    is_changed
}
