//! Reads the database of the program that had OpenCode's name until mid-2025, which is kept in each
//! project. It states the cost of a whole session, and no request's tokens.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};

use super::messages::{Message, Reader};
use crate::agents::kit::history::database::{Database, bounded};
use crate::agents::kit::history::{Head, Reading, Trouble};
use crate::agents::opencode::replies::ABORTED;
use crate::enrich::classify::number_after;
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Note, Request};
use crate::model::record::time::SECOND;
use crate::model::record::{Field, Outcome, SUM_OF_REQUESTS, event_type};

pub const TABLE: &str = "messages";

pub fn heads(database: &Database, path: &Path) -> Result<Vec<Head>, Trouble> {
    let project =
        path.parent().filter(|folder| folder.ends_with(".opencode")).and_then(Path::parent);
    let folder = project.and_then(|it| Some(std::path::absolute(it).ok()?.to_str()?.to_owned()));
    database.all("SELECT id, parent_session_id, created_at, updated_at FROM sessions", [], |row| {
        let [created, updated] =
            ["created_at", "updated_at"].map(|it| row.time(it, SECOND).unwrap_or_default());
        let mut head =
            Head { folder: folder.clone(), ..Head::of_part(row.text("id")?, created, updated) };
        if let Some(parent) = row.text("parent_session_id") {
            head.agent_id = head.session_id.replace(parent);
        }
        Some(head)
    })
}

fn of_type<'a>(parts: &'a Value, part_type: &str) -> impl Iterator<Item = &'a Value> {
    parts
        .as_array()
        .into_iter()
        .flatten()
        .filter(move |it| it["type"] == part_type)
        .map(|it| &it["data"])
}

pub fn read(database: &Database, id: &str, reading: &mut Reading) -> Result<(), Trouble> {
    let sql = format!(
        "SELECT id, role, model, created_at * 1000 AS created, finished_at * 1000 AS completed, {} AS parts
         FROM messages WHERE session_id = ? ORDER BY created_at, rowid",
        bounded("parts")
    );
    let mut results = HashMap::new();
    database.each(&sql, [id], |row| {
        let parts = row.json("parts").unwrap_or_default();
        let found = of_type(&parts, "tool_result");
        results.extend(
            found.filter_map(|it| Some((it.text("tool_call_id")?.to_owned(), state_of(it)))),
        );
        Ok(())
    })?;
    let mut reader = Reader::begin(None, reading);
    database.each(&sql, [id], |row| {
        let Some(stored) = reading.unless_lost(row.json("parts")) else { return Ok(()) };
        let Some(role) = row.text("role").filter(|role| role != "tool") else { return Ok(()) };
        let reason = of_type(&stored, "finish").find_map(|it| it.text("reason"));
        let info = json!({
            "role": role,
            "modelID": row.text("model"),
            "time": {"created": row.int("created"), "completed": row.int("completed")},
            "finish": if reason == Some("tool_use") { "tool-calls" } else { "stop" },
            "error": {"name": matches!(reason, Some("canceled" | "permission_denied")).then_some(ABORTED)},
        });
        let texts = of_type(&stored, "text").map(|it| json!({"type": "text", "text": it["text"]}));
        let calls = of_type(&stored, "tool_call").map(|call| {
            let mut state = call.text("id").and_then(|id| results.remove(id)).unwrap_or(json!({}));
            state["input"] = call.text("input").and_then(|it| json::row::<Value>(it.as_bytes())).into();
            json!({"type": "tool", "callID": call["id"], "tool": call["name"], "state": state})
        });
        let parts = texts.chain(calls).collect();
        reader.read(&Message { id: row.text("id").unwrap_or_default(), info, parts }, reading);
        Ok(())
    })?;
    report_cost(database, id, reading)
}

/// A command's output ends in its exit code, unless that is 0.
fn state_of(result: &Value) -> Value {
    let text = result.text("content").unwrap_or_default();
    let exit = number_after(text.lines().last().unwrap_or_default(), "Exit code ").unwrap_or(0);
    match result.is_true("is_error") {
        true if text == "Permission denied" => {
            json!({"status": "error", "errorKind": "permission.rejected"})
        }
        true => json!({"status": "error", "error": text}),
        false => json!({"status": "completed", "output": text, "metadata": {"exit": exit}}),
    }
}

/// A session's cost includes its subagents'.
fn report_cost(database: &Database, id: &str, reading: &mut Reading) -> Result<(), Trouble> {
    let sql = "SELECT cost FROM sessions WHERE id = ? AND parent_session_id IS NULL AND cost > 0";
    for dollars in database.all(sql, [id], |row| row.to_object()["cost"].as_f64())? {
        let mut sum =
            Request::of(Note::of_step(&reading.context.place, event_type::MODEL_REQUEST, id));
        sum.place.turn = None;
        sum.details.set(Field::Trigger, SUM_OF_REQUESTS);
        sum.outcome = Some(Outcome::Ok);
        sum.set_stated_cost(dollars);
        reading.context.row_identity = None;
        reading.hand_over(vec![sum.into()]);
    }
    Ok(())
}
