//! Brings the messages of OpenCode 2 into the shape of version 1's.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::messages::{Message, Reader};
use crate::agents::kit::history::database::{Database, bounded};
use crate::agents::kit::history::timing::time_of_millis;
use crate::agents::kit::history::{Reading, Trouble};
use crate::agents::kit::install::Places;
use crate::agents::opencode::replies::{ABORTED, usage_in};
use crate::enrich::classify::prompts::PERSON;
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Evidence, Note, Request, Usage, skill_activated};
use crate::model::record::{Field, Outcome, SUM_OF_REQUESTS, event_type};
use crate::system::config::environment::variable;

/// The types of message that hold nothing to count. `shell` is a command that the user ran.
const PASSIVE: &[&str] =
    &["system", "shell", "agent-switched", "model-switched", "location-switched"];

pub struct Thread<'a> {
    pub id: &'a str,
    /// Its row in the table of sessions.
    pub session: &'a Value,
    /// The ids of the messages that have been read from the old tables.
    pub copied: HashSet<String>,
}

/// What a session's requests have used so far.
#[derive(Default)]
struct Spent {
    usage: Usage,
    dollars: f64,
}

impl Thread<'_> {
    pub fn read(
        &self,
        database: &Database,
        reader: &mut Reader,
        reading: &mut Reading,
    ) -> Result<(), Trouble> {
        let sql = format!(
            "SELECT id, type, {} AS data FROM session_message WHERE session_id = ? ORDER BY time_created, rowid",
            bounded("data")
        );
        let created = time_of_millis(&self.session["time_created"]);
        let last_copied = reading.context.place.time;
        let (mut spent, mut is_whole) = (Spent::default(), self.copied.is_empty());
        database.each(&sql, [self.id], |row| {
            let Some(id) = row.text("id").filter(|id| !self.copied.contains(id)) else {
                return Ok(());
            };
            let Some(data) = reading.unless_lost(row.json("data")) else {
                is_whole = false;
                return Ok(());
            };
            let at = time_of_millis(&data["time"]["created"]).unwrap_or(reading.context.place.time);
            let row_type = row.text("type").unwrap_or_default();
            // A fork starts with copies that are older than itself. Copying adds notes to old messages.
            let is_added_note = row_type == "synthetic" && at < last_copied;
            if Some(at) >= created && !is_added_note {
                reading.context.place.time = at;
                spent.usage = spent.usage + usage_in(&data["tokens"]);
                spent.dollars += data["cost"].as_f64().unwrap_or_default().max(0.0);
                read_row(id, &row_type, &data, reader, reading);
            }
            Ok(())
        })?;
        if is_whole {
            self.report_rest(spent, reading);
        }
        Ok(())
    }

    /// The requests for titles, and those that were reverted, are only in the session's totals.
    fn report_rest(&self, spent: Spent, reading: &mut Reading) {
        let total = |key| self.session.count(key);
        let rest = Usage {
            input: total("tokens_input") - spent.usage.input,
            output: total("tokens_output") + total("tokens_reasoning") - spent.usage.output,
            cache_read: total("tokens_cache_read") - spent.usage.cache_read,
            cache_write: total("tokens_cache_write") - spent.usage.cache_write,
            ..Usage::default()
        };
        let counts = [rest.input, rest.output, rest.cache_read, rest.cache_write];
        if rest == Usage::default() || counts.iter().any(|count| *count < 0) {
            return;
        }
        let mut sum =
            Request::of(Note::once(&reading.context.place, event_type::MODEL_REQUEST, self.id));
        sum.place.turn = None;
        sum.details.set(Field::Trigger, SUM_OF_REQUESTS);
        sum.outcome = Some(Outcome::Ok);
        rest.write_to(&mut sum);
        if let Some(dollars) = self.session["cost"].as_f64().filter(|it| *it > spent.dollars) {
            sum.set_stated_cost(dollars - spent.dollars);
        }
        reading.context.row_identity = None;
        reading.hand_over(vec![sum.into()]);
    }
}

fn read_row(id: String, row_type: &str, data: &Value, reader: &mut Reader, reading: &mut Reading) {
    reading.context.row_identity = None;
    match row_type {
        "user" | "synthetic" => {
            let sender = data["metadata"].get("schedule").map(|_| "schedule");
            let info = json!({"role": "user", "time": data["time"], "sender": sender});
            let text =
                json!({"type": "text", "text": data["text"], "synthetic": row_type == "synthetic"});
            reader.read(&Message { id, info, parts: vec![text] }, reading);
        }
        "assistant" | "compaction" => {
            let content = || data.items("content").iter();
            let texts = content().filter(|item| item["type"] == "text").cloned();
            let parts = texts.chain(content().flat_map(tool_parts)).collect();
            reader.read(
                &Message { id, info: reply_of(data, row_type == "compaction"), parts },
                reading,
            );
        }
        "idle" => {
            let outcome = match data.text("outcome") {
                Some("failed") => Outcome::Error,
                Some("interrupted") => Outcome::Interrupted,
                _ => Outcome::Ok,
            };
            let end = reader.end_turn(outcome, reading);
            reading.hand_over(Vec::from_iter(end));
        }
        "skill" => {
            let skill = data.any_text(&["name", "skill"]).unwrap_or_default();
            let activation = skill_activated(&reading.context.place, skill, PERSON, &id);
            reading.hand_over(vec![Evidence::Derived(activation)]);
        }
        other if PASSIVE.contains(&other) => {}
        other => reading.hand_over(vec![Evidence::NotUnderstood(format!("message {other}"))]),
    }
}

fn reply_of(data: &Value, is_compaction: bool) -> Value {
    let stated = &data["error"];
    let name = stated.text("type").map(|kind| if kind == "aborted" { ABORTED } else { kind });
    json!({
        "role": "assistant",
        "summary": is_compaction,
        "agent": data["agent"],
        "modelID": data["model"]["id"],
        "finish": data["finish"],
        "tokens": data["tokens"],
        "cost": data["cost"],
        "time": data["time"],
        "error": {"name": name, "data": {"message": stated["message"], "statusCode": stated["status"]}},
    })
}

/// A script is no call, but those that it makes are.
fn tool_parts(item: &Value) -> Vec<Value> {
    let Some(id) = item.text("id").filter(|_| item["type"] == "tool") else { return Vec::new() };
    let (state, times) = (&item["state"], &item["time"]);
    let metadata = state.get("metadata").unwrap_or(&state["structured"]);
    let start = times.get("ran").unwrap_or(&times["created"]);
    let inner = metadata.items("toolCalls").iter().enumerate().map(|(number, call)| {
        let state = json!({"status": call["status"], "input": call["input"], "time": {"start": start}});
        json!({"type": "tool", "callID": format!("{id}.{number}"), "tool": call["tool"], "state": state})
    });
    let mut parts: Vec<Value> = inner.collect();
    if parts.is_empty() {
        let state = json!({
            "status": if metadata.is_true("error") { Some("error") } else { state.text("status") },
            "input": state["input"],
            "output": json::first_text(&state["content"]),
            "error": state["error"].text("message").unwrap_or(json::first_text(&state["content"])),
            "errorKind": state["error"]["type"],
            "metadata": metadata,
            "time": {"start": start, "end": times["completed"]},
        });
        parts.push(json!({"type": "tool", "callID": id, "tool": item["name"], "state": state}));
    }
    parts
}

/// Whether the latest session in the usual database was begun by version 2.
pub fn is_in_use(places: &Places) -> bool {
    let usual = places.user.ancestors().nth(2).map(|home| home.join(".local/share"));
    let data = variable("XDG_DATA_HOME").map(PathBuf::from).or(usual).unwrap_or_default();
    let Ok(database) = Database::open_within(&data.join("opencode/opencode.db"), Duration::ZERO)
    else {
        return false;
    };
    let latest = |table: &str| {
        let sql = format!("SELECT max(time_created) AS at FROM {table}");
        database.all(&sql, [], |row| row.int("at")).ok()?.pop()
    };
    latest("session_v2") > latest("session")
}
