//! Rows of Codex's rollout files. The format is internal to Codex, so every read is tolerant.

use serde_json::{Value, json};

use super::{AGENT, USAGE_KEYS, close_by_exit_code, close_by_wording, id_in_thread, usage};
use crate::agents::Decoder;
use crate::agents::json::{self, Lenient};
use crate::agents::observation::{Certainty, Ending, Fact, Sighting, beside, skill_activated};
use crate::agents::transcript::{Cursor, Row};
use crate::record::time::{self, MILLI, Nanos};
use crate::record::{Field, Outcome, Record, Source, event};

pub fn read(decoder: &Decoder, bytes: &[u8], cursor: &mut Cursor, until: Nanos) -> Row {
    let Ok(json::Parsed { value: row, .. }) = json::parse::<Value>(bytes, false) else {
        return Row::Unreadable;
    };
    let Some(at) = row.text("timestamp").and_then(time::from_rfc3339) else {
        return Row::Unreadable;
    };
    if at > until {
        return Row::Later;
    }
    let payload = &row["payload"];
    let own_thread = cursor.place.text(Field::AgentId).or(cursor.place.text(Field::SessionId));
    // A fork or a subagent starts with a copy of its parent's rows.
    if payload.text("thread_id").is_some_and(|thread| Some(thread) != own_thread) {
        return Row::Read(Vec::new());
    }
    cursor.place.time = at;
    let mut facts = Vec::new();
    match (row.text("type").unwrap_or_default(), payload.text("type").unwrap_or_default()) {
        ("session_meta", _) => session_meta(decoder, payload, cursor, &mut facts),
        ("turn_context", _) => {
            cursor.place.set_some(Field::Model, payload.text("model"));
            cursor.place.set_some(Field::TurnId, payload.text("turn_id"));
        }
        ("token_usage_record", _) => {
            cursor.total_tokens = -1;
            cursor.place.set_some(Field::Model, payload.text("model"));
            facts.push(request(&payload["usage"], payload.text("response_id"), cursor));
        }
        // Older versions have only running totals, and repeat each one.
        ("event_msg", "token_count") if cursor.total_tokens >= 0 => {
            let total = payload["info"]["total_token_usage"].int("total_tokens").unwrap_or(0);
            if cursor.replaying
                && total != 0
                && std::mem::replace(&mut cursor.total_tokens, total) != total
            {
                facts.push(request(
                    &payload["info"]["last_token_usage"],
                    Some(&format!("total {total}")),
                    cursor,
                ));
            }
        }
        ("event_msg", "task_started") => {
            let place = &mut cursor.place;
            place.set_some(Field::TurnId, payload.text("turn_id"));
            place.set_some(
                Field::RootTurnId,
                payload.text("root_turn_id").filter(|_| place.has(Field::AgentId)),
            );
            if let Some((turn_id, trace)) = payload.text("turn_id").zip(payload.text("trace_id")) {
                facts.push(Fact::TurnTraced {
                    turn_id: turn_id.to_owned(),
                    trace: trace.to_owned(),
                });
            }
        }
        ("event_msg", ending @ ("task_complete" | "turn_aborted")) => {
            let outcome = match ending {
                "turn_aborted" => Outcome::Interrupted,
                _ if payload["error"].is_null() => Outcome::Ok,
                _ => Outcome::Error,
            };
            facts.push(Fact::TurnEnded {
                turn_id: cursor.place.str(Field::TurnId).to_owned(),
                at,
                outcome,
            });
        }
        ("event_msg", "user_message") if cursor.replaying => {
            facts.push(replay_prompt(decoder, &payload["message"], &cursor.place))
        }
        ("event_msg", "item_completed") => item(decoder, payload, cursor, &mut facts),
        ("response_item", "message") if payload["role"] == "user" => {
            cursor.request_started = Some(at);
            let skill = json::first_text(&payload["content"])
                .strip_prefix("<skill>\n<name>")
                .and_then(|rest| rest.split_once('<'));
            facts.extend(skill.map(|(skill, _)| {
                Fact::Derived(skill_activated(
                    &cursor.place,
                    skill,
                    "user",
                    cursor.place.str(Field::TurnId),
                ))
            }));
        }
        ("response_item", "function_call" | "custom_tool_call") if cursor.replaying => {
            facts.extend(replay_direct_call(decoder, payload, &cursor.place))
        }
        ("response_item", "function_call_output" | "custom_tool_call_output") => {
            cursor.request_started = Some(at);
            call_output(decoder, payload, cursor, &mut facts);
        }
        _ => {}
    }
    Row::Read(facts)
}

fn session_meta(decoder: &Decoder, meta: &Value, cursor: &mut Cursor, facts: &mut Vec<Fact>) {
    facts.extend(meta.text("cli_version").map(|version| Fact::Version(version.to_owned())));
    let place = &mut cursor.place;
    if !place.has(Field::SessionId) {
        place.set_some(Field::SessionId, meta.text("session_id").or(meta.text("id")));
        place.set_some(Field::Project, meta.text("cwd").map(|cwd| decoder.projects.of(cwd)));
        if meta.text("id") != place.text(Field::SessionId) {
            place.set_some(Field::AgentId, meta.text("id"));
            place.set(Field::InSubagentType, meta.text("agent_role").unwrap_or("default"));
        }
    }
}

fn request(counts: &Value, response_id: Option<&str>, cursor: &mut Cursor) -> Fact {
    let place = &cursor.place;
    let mut record = beside(place, event::MODEL_REQUEST, Source::Transcript);
    record.fill_from(place, &[Field::Model]);
    record.set(
        Field::EventId,
        id_in_thread(place, "request", response_id.unwrap_or(&place.time.to_string())),
    );
    record.set(Field::Outcome, Outcome::Ok);
    record.set_some(
        Field::DurationMs,
        cursor.request_started.take().map(|start| (place.time - start).max(0) / MILLI),
    );
    usage(counts, USAGE_KEYS).write_to(&mut record);
    Fact::Request(Sighting { record, complete: true })
}

fn replay_prompt(decoder: &Decoder, content: &Value, place: &Record) -> Fact {
    decoder.replay(
        &AGENT,
        &json!({"hook_event_name": event::PROMPT, "prompt": json::first_text(content)}),
        place,
    )
}

fn replay_call(decoder: &Decoder, id: &str, name: &str, input: &Value, place: &Record) -> Fact {
    decoder.replay(
        &AGENT,
        &json!({"hook_event_name": event::PRE_TOOL, "tool_use_id": id, "tool_name": name, "tool_input": input}),
        place,
    )
}

fn replay_direct_call(decoder: &Decoder, call: &Value, place: &Record) -> Option<Fact> {
    let arguments =
        json::parse::<Value>(call.text("arguments").unwrap_or("{}").as_bytes(), false).ok()?.value;
    let (name, input) = match (call.text("name")?, call.text("namespace").unwrap_or_default()) {
        ("exec" | "write_stdin", _) => return None,
        ("exec_command", _) => ("Bash".to_owned(), json!({"command": arguments["cmd"]})),
        ("shell" | "shell_command", _) => {
            ("Bash".to_owned(), json!({"command": arguments["command"]}))
        }
        ("apply_patch", _) => ("apply_patch".to_owned(), json!({"command": call["input"]})),
        (name, namespace) if namespace.starts_with("mcp__") => {
            (format!("{namespace}__{name}"), arguments)
        }
        (name, namespace) => (format!("{namespace}{name}"), arguments),
    };
    Some(replay_call(decoder, call.text("call_id")?, &name, &input, place))
}

fn item(decoder: &Decoder, payload: &Value, cursor: &Cursor, facts: &mut Vec<Fact>) {
    let (item, place) = (&payload["item"], &cursor.place);
    let Some(id) = item.text("id") else { return };
    let spawned = item.text("agent_thread_id").filter(|_| item["kind"] == "started");
    if let Some(agent_id) = spawned
        .or(item["receiver_thread_ids"][0].as_str().filter(|_| item["tool"] == "spawn_agent"))
    {
        facts.push(Fact::Spawned { agent_id: agent_id.to_owned(), tool_use_id: id.to_owned() });
    }
    let mut record = beside(place, event::POST_TOOL, Source::Transcript);
    record.set(Field::ToolUseId, id);
    let duration = &item["duration"];
    record.set_some(
        Field::DurationMs,
        duration
            .int("secs")
            .map(|seconds| seconds * 1000 + duration.int("nanos").unwrap_or(0) / MILLI),
    );
    let (name, input, failure) = match item.text("type").unwrap_or_default() {
        "CommandExecution" => (
            "Bash".to_owned(),
            json!({"command": item.items("command").last()}),
            &item["aggregated_output"],
        ),
        "FileChange" => (
            "apply_patch".to_owned(),
            json!({"path": item["changes"].as_object().and_then(|files| files.keys().next()), "changes": item["changes"]}),
            &item["stderr"],
        ),
        "McpToolCall" => {
            let [server, tool] = ["server", "tool"].map(|key| item.text(key).unwrap_or_default());
            record.set(Field::McpServer, server);
            let failure = if item["error"].is_null() { &item["result"] } else { &item["error"] };
            (format!("mcp__{server}__{tool}").replace('-', "_"), item["arguments"].clone(), failure)
        }
        "UserMessage" if cursor.replaying => {
            return facts.push(replay_prompt(decoder, &item["content"], place));
        }
        _ => return,
    };
    let exit_code = item.int("exit_code");
    let mut certainty = Certainty::Stated;
    match (exit_code, item.text("status")) {
        (_, Some("declined")) => record.close_with(Outcome::Denied),
        (Some(code), _) => {
            close_by_exit_code(decoder, &mut record, code, json::first_text(failure))
        }
        (None, Some("completed")) => record.close_with(Outcome::Ok),
        (None, Some("failed")) => {
            // A command that never started may have been refused, which only the call's own history tells.
            certainty = if name == "Bash" { Certainty::Inferred } else { certainty };
            decoder.fail_call(&mut record, json::first_text(failure), None);
        }
        _ => return,
    }
    if cursor.replaying {
        let started =
            Record { time: place.time - record.span_of(Field::DurationMs), ..place.clone() };
        let mut start = replay_call(decoder, id, &name, &input, &started);
        if let Fact::Replayed(observation) = &mut start {
            observation.facts.push(Fact::Restated);
        }
        facts.push(start);
    }
    let post_follows =
        exit_code.is_some_and(|code| code >= 0) || record.outcome() == Some(Outcome::Ok);
    facts.push(Fact::CallEnded(Ending { record, certainty, post_follows }));
}

/// What the model was told. It is all there is for a patch that fails verification.
fn call_output(decoder: &Decoder, payload: &Value, cursor: &Cursor, facts: &mut Vec<Fact>) {
    let Some(id) = payload.text("call_id") else { return };
    let text = json::first_text(&payload["output"]);
    let mut record = beside(&cursor.place, event::POST_TOOL, Source::Transcript);
    if text.starts_with("Script ") {
        // In code mode the id is the script's, not that of the call inside it.
        let cause = payload
            .items("output")
            .iter()
            .find_map(|block| json::first_text(block).strip_prefix("Script error:\n"));
        let Some(cause) = cause.filter(|cause| cause.starts_with("apply_patch")) else { return };
        decoder.fail_call(&mut record, cause, None);
        if cursor.replaying {
            facts.push(replay_call(decoder, id, "apply_patch", &Value::Null, &cursor.place));
            record.set(Field::ToolUseId, id);
        }
        record.set(Field::ToolName, "apply_patch");
    } else {
        record.set(Field::ToolUseId, id);
        if !close_by_wording(decoder, &mut record, text) {
            if !cursor.replaying || text.contains("Process running") {
                return;
            }
            record.close_with(Outcome::Unknown);
        }
    }
    let post_follows = record.has(Field::ExitCode);
    facts.push(Fact::CallEnded(Ending { record, certainty: Certainty::Worded, post_follows }));
}
