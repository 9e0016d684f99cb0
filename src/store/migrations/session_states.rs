//! Converts the saved states of sessions to version 3, in which events and calls have types.
//!
//! It works on their JSON, so that it stays true whatever becomes of the types.

use anyhow::Result;
use rusqlite::{Connection, Row, params};
use serde_json::{Map, Value, json};

use crate::store::session_states::with_changes;

pub fn convert(store: &Connection) -> Result<()> {
    let mut all = store.prepare("SELECT key FROM session_states")?;
    let keys: Vec<i64> = all.query_map([], |row| row.get(0))?.flatten().collect();
    let mut select = store.prepare(
        "SELECT agent_tool, CAST(state AS BLOB), CAST(state_changes AS BLOB)
         FROM sessions JOIN session_states USING (key) WHERE key = ?",
    )?;
    // A state can have text that is later forgotten, so no copy of it may stay behind.
    store.pragma_update(None, "secure_delete", true)?;
    for key in keys {
        if let Ok(Some(state)) = select.query_row([key], |row| Ok(converted(row))) {
            let sql = "UPDATE session_states SET state = ? WHERE key = ?";
            store.execute(sql, params![state.to_string(), key])?;
            store.execute("UPDATE sessions SET state_changes = NULL WHERE key = ?", [key])?;
        }
    }
    Ok(store.pragma_update(None, "secure_delete", false)?)
}

/// Gives `None` for a state that cannot be read, or needs no change.
fn converted(row: &Row) -> Option<Value> {
    let (agent, snapshot, changes): (String, Vec<u8>, Option<Vec<u8>>) = row.try_into().ok()?;
    let state = serde_json::from_slice(&with_changes(&snapshot, changes.as_deref()).ok()?).ok()?;
    let mut state = match state {
        Value::Object(session) if !session.contains_key("version") => version_2(&agent, session)?,
        state if state["version"] == 2 => state,
        _ => return None,
    };
    state["version"] = 3.into();
    convert_session(state.get_mut("session")?)?;
    each(&mut state, "/cursors", |cursor| convert_cursor(&agent, cursor))?;
    Some(state)
}

type Object = Map<String, Value>;

/// Changes each object of a list, if there is one. Gives `None` if any has another shape.
fn each(
    within: &mut Value,
    list: &str,
    mut change: impl FnMut(&mut Object) -> Option<()>,
) -> Option<()> {
    let Some(items) = within.pointer_mut(list) else { return Some(()) };
    items.as_array_mut()?.iter_mut().try_for_each(|item| change(item.as_object_mut()?))
}

fn take(object: &mut Object, key: &str) -> Value {
    object.remove(key).unwrap_or_default()
}

fn rename(object: &mut Object, old: &str, new: &str) -> Option<()> {
    let value = object.remove(old)?;
    object.insert(new.to_owned(), value);
    Some(())
}

/// Gives an object the members that it lacks.
fn fill(object: &mut Object, usual: &Value) -> Option<()> {
    for (key, value) in usual.as_object()? {
        object.entry(key).or_insert_with(|| value.clone());
    }
    Some(())
}

fn unless_empty(text: Value) -> Value {
    if text == "" { Value::Null } else { text }
}

/// The first form was the session itself, with its cursors inside, and a time of 0 for none.
fn version_2(agent: &str, mut session: Object) -> Option<Value> {
    let mut cursors = session.remove("transcripts").unwrap_or(json!([]));
    session.retain(|key, value| key != "first_seen" || *value != 0);
    each(&mut cursors, "", |cursor| {
        let own_key = if agent == "codex-cli" { "codex" } else { "claude_code" };
        let mut memory = take(cursor, own_key).as_object().cloned().unwrap_or_default();
        for key in ["request_started", "retries", "request_id"] {
            memory.extend(cursor.remove_entry(key));
        }
        memory.insert("began_midway".into(), (take(cursor, "has_read_all") != true).into());
        // A negative total marked a file that has a row for each request.
        if take(cursor, "total_tokens").as_i64().is_some_and(|total| total < 0) {
            let requests = memory.entry("requests").or_insert(json!({})).as_object_mut()?;
            requests.insert("has_usage_rows".into(), true.into());
        }
        let [offset, file] = ["offset", "file_id"].map(|key| take(cursor, key));
        cursor.insert("position".into(), json!({"offset": offset, "file": file, "memory": memory}));
        Some(())
    })?;
    Some(json!({"session": session, "cursors": cursors}))
}

fn convert_cursor(agent: &str, cursor: &mut Object) -> Option<()> {
    rename(cursor, "mounts", "container");
    let place = cursor.get("place").cloned().unwrap_or_default();
    let memory = cursor.get_mut("position")?.get_mut("memory")?.as_object_mut()?;
    if agent == "codex-cli" {
        for key in ["service_tier", "context_window"] {
            memory.insert(key.into(), place["fields"][key].clone());
        }
    } else if agent == "claude-code" {
        let has_any = ["has_copies", "began_midway"].iter().any(|key| take(memory, key) == true);
        memory.insert("has_uncounted_requests".into(), has_any.into());
    }
    Some(())
}

fn convert_session(session: &mut Value) -> Option<()> {
    each(session, "/calls/open", convert_call)?;
    for endings in ["/calls/early", "/calls/of_unnamed_commands", "/calls/closed/endings"] {
        each(session, endings, |ending| rename(ending, "record", "call"))?;
    }
    each(session, "/requests/pending", |pending| {
        rename(pending, "record", "request")?;
        fill(pending, &json!({"has_parts": false}))
    })?;
    let started = session.pointer_mut("/requests/started").and_then(Value::as_array_mut);
    for id in started.into_iter().flatten().filter_map(|pair| pair.get_mut(0)) {
        *id = unless_empty(id.take());
    }
    each(session, "/turns/open", convert_turn)?;
    each(session, "/turns/subagents", |subagent| {
        let id = subagent.get("start")?["fields"]["agent_id"].clone();
        let root_turn = unless_empty(take(subagent, "root_turn"));
        fill(subagent, &json!({"id": id, "root_turn": root_turn, "running": false}))
    })?;
    each(session, "/naming/calls/unfinished", |call| rename(call, "record", "first"))?;
    each(session, "/naming/held", |hook| {
        let event = event_of(&take(hook, "kind"), take(hook, "record"))?;
        fill(hook, &json!({"event": event}))
    })?;
    each(session, "/notices", |notice| {
        let kind = match notice.get("fields")?["event_type"].as_str()? {
            "Stop" => json!({"TurnEnded": "Finished"}),
            "SubagentStop" => json!("SubagentEnded"),
            _ => json!("Other"),
        };
        *notice = event_of(&kind, std::mem::take(notice).into())?;
        Some(())
    })
}

fn convert_call(call: &mut Object) -> Option<()> {
    rename(call, "record", "first")?;
    let (post, mut ending) = (take(call, "post"), take(call, "ending"));
    if let Some(ending) = ending.as_object_mut() {
        rename(ending, "record", "call")?;
    }
    let stage = match (post, ending) {
        (Value::Null, Value::Null) => json!("Running"),
        (post, Value::Null) => json!({"Posted": post}),
        (Value::Null, ending) => json!({"Told": ending}),
        (post, ending) => json!({"PostedAndTold": [post, ending]}),
    };
    let is_known_to_run = take(call, "is_known_to_run") == true;
    let permission = match (take(call, "asked"), take(call, "answered")) {
        (Value::Null, Value::Null) => json!("NotAsked"),
        (Value::Null, at) => json!({"AnsweredFirst": {"at": at}}),
        (asked, Value::Null) if is_known_to_run => json!({"Allowed": {"asked": asked}}),
        (asked, Value::Null) => json!({"Waiting": {"asked": asked}}),
        (asked, at) => json!({"Answered": {"asked": asked, "at": at}}),
    };
    fill(call, &json!({"stage": stage, "permission": permission}))?;
    fill(call, &json!({"id_use": "First", "is_question": false}))
}

fn convert_turn(turn: &mut Object) -> Option<()> {
    let id = turn.get("summary")?["fields"]["turn_id"].clone();
    let opened_by = unless_empty(take(turn, "opened_by"));
    let beginning = match ["prompted", "began_unseen"].map(|key| take(turn, key) == true) {
        [true, _] => "Prompt",
        [false, true] => "Unseen",
        [false, false] => "FirstEvent",
    };
    fill(turn, &json!({"id": id, "opened_by": opened_by, "beginning": beginning}))?;
    fill(turn, &json!({"has_reported_failure": false, "is_closed": false}))
}

/// Joins a kind of event and its record.
fn event_of(kind: &Value, record: Value) -> Option<Object> {
    let (name, data) = match kind {
        Value::String(name) => (name, &Value::Null),
        other => other.as_object()?.iter().next()?,
    };
    let fields = &record["fields"];
    let beside_record = match name.as_str() {
        "SessionStarted" if fields["trigger"] == "resume" => json!("Resumed"),
        "SessionStarted" => json!(if data["is_new"] == true { "New" } else { "Other" }),
        "CallEnded" if data["awaits_evidence"] == true => json!("AwaitsEvidence"),
        "CallEnded" => json!("Complete"),
        "RequestStarted" => fields["request_id"].clone(),
        "TurnEnded" | "CallStarted" => data.clone(),
        _ => return Some(Object::from_iter([(name.clone(), record)])),
    };
    Some(Object::from_iter([(name.clone(), json!([record, beside_record]))]))
}
