//! Rows of Claude Code's transcripts.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{AGENT, hooks, request_event_id};
use crate::agents::Decoder;
use crate::agents::json::{self, Lenient};
use crate::agents::observation::{Certainty, Ending, Fact, Sighting, beside, skill_activated};
use crate::agents::tools::api_error_type;
use crate::agents::transcript::{Cursor, Row};
use crate::agents::usage::Usage;
use crate::config::file;
use crate::record::time::{self, MILLI, Nanos};
use crate::record::{Field, Outcome, Record, Source, event};

/// The keys that matter. The rest, whole system prompts among them, are passed over without being built.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line {
    r#type: Value,
    subtype: Value,
    timestamp: Value,
    message: Value,
    uuid: Value,
    session_id: Value,
    agent_id: Value,
    prompt_id: Value,
    turn_prompt_id: Value,
    request_id: Value,
    request_session_id: Value,
    cwd: Value,
    version: Value,
    is_meta: Value,
    is_compact_summary: Value,
    is_api_error_message: Value,
    api_error_status: Value,
    tool_denial_kind: Value,
    tool_call_ended: Value,
}

pub fn read(decoder: &Decoder, bytes: &[u8], cursor: &mut Cursor, until: Nanos) -> Row {
    let Ok(json::Parsed { value: line, .. }) = json::parse::<Line>(bytes, false) else {
        return Row::Unreadable;
    };
    let Some(at) = line.timestamp.as_str().and_then(time::from_rfc3339) else {
        return Row::Read(Vec::new());
    };
    if at > until {
        return Row::Later;
    }
    let mut facts = Vec::new();
    let place = &mut cursor.place;
    place.fill(Field::SessionId, line.session_id.as_str());
    if cursor.replaying {
        place.fill(Field::AgentId, line.agent_id.as_str());
        place.set_some(Field::Project, line.cwd.as_str().map(|cwd| decoder.projects.of(cwd)));
    }
    if let Some(version) = line
        .version
        .as_str()
        .filter(|_| !place.has(Field::AgentVersion) || line.turn_prompt_id.is_string())
    {
        if !place.has(Field::AgentVersion) {
            facts.extend(dispatching_call(cursor));
        }
        cursor.place.set(Field::AgentVersion, version);
        facts.push(Fact::Version(version.to_owned()));
    }
    match (line.r#type.as_str(), line.subtype.as_str()) {
        (Some("user"), _) => user_row(decoder, &line, at, cursor, &mut facts),
        (Some("assistant"), _) => assistant_row(decoder, &line, at, cursor, &mut facts),
        (Some("api-request"), _) if !cursor.request_id.is_empty() || cursor.retries == 0 => {
            cursor.request_started = Some(at)
        }
        (Some("system"), Some("api_error")) => {
            // The count belongs to the request in flight, not the one last answered.
            cursor.retries = if std::mem::take(&mut cursor.request_id).is_empty() {
                cursor.retries + 1
            } else {
                1
            };
        }
        _ => {}
    }
    Row::Read(facts)
}

/// The file beside a subagent's transcript names the call that started it.
fn dispatching_call(cursor: &mut Cursor) -> Option<Fact> {
    let agent_id = cursor.place.text(Field::AgentId)?.to_owned();
    let text = file::read(&cursor.path.with_extension("meta.json")).ok()??;
    let meta = json::parse::<Value>(text.as_bytes(), false).ok()?.value;
    cursor.place.set_some(Field::InSubagentType, meta.text("agentType"));
    Some(Fact::Spawned { agent_id, tool_use_id: meta.text("toolUseId")?.to_owned() })
}

fn user_row(decoder: &Decoder, line: &Line, at: Nanos, cursor: &mut Cursor, facts: &mut Vec<Fact>) {
    let content = &line.message["content"];
    let results: Vec<&Value> = line
        .message
        .items("content")
        .iter()
        .filter(|block| block["type"] == "tool_result")
        .collect();
    let text = json::first_text(content);
    let typed = results.is_empty()
        && line.is_meta != true
        && line.is_compact_summary != true
        && !text.starts_with("<local-command");
    let interrupted = text.starts_with("[Request interrupted");
    // A fork rewrites `promptId` on the rows that it copies, and old versions have no id at all.
    let named = line.turn_prompt_id.as_str().or(line.prompt_id.as_str());
    let turn = named.or(line.uuid.as_str().filter(|_| cursor.replaying && typed && !interrupted));
    let copied = line.turn_prompt_id.is_string()
        && line.prompt_id.is_string()
        && line.turn_prompt_id != line.prompt_id;
    let place = &mut cursor.place;
    place.time = at;
    place.set_some(Field::TurnId, turn);
    cursor.request_started = Some(at);
    for result in results {
        facts.extend(call_ending(decoder, line, result, place));
    }
    if let (true, Some(turn_id)) = (interrupted && !place.has(Field::AgentId), turn) {
        facts.push(Fact::TurnEnded {
            turn_id: turn_id.to_owned(),
            at,
            outcome: Outcome::Interrupted,
        });
    } else if cursor.replaying
        && typed
        && !copied
        && !place.has(Field::AgentId)
        && !text.starts_with("<command-name>")
    {
        facts.push(decoder.replay(
            &AGENT,
            &json!({"hook_event_name": event::PROMPT, "prompt": text}),
            place,
        ));
        // Built-in commands such as /compact start with their name; a skill's row starts with its message.
        let skill = text
            .strip_prefix("<command-message>")
            .and_then(|rest| rest.split_once("<command-name>/")?.1.split_once('<'));
        facts.extend(skill.map(|(skill, _)| {
            Fact::Derived(skill_activated(place, skill, "user", place.str(Field::TurnId)))
        }));
    }
}

fn call_ending(decoder: &Decoder, line: &Line, result: &Value, place: &Record) -> Option<Fact> {
    let mut record = beside(place, event::POST_TOOL, Source::Transcript);
    record.set(Field::ToolUseId, result.text("tool_use_id")?);
    let text = json::first_text(&result["content"]);
    if !result.is_true("is_error") {
        record.close_with(Outcome::Ok);
        let launched = text.starts_with("Async agent launched")
            || text.starts_with("Command running in background");
        record.set_some(Field::Background, launched.then_some(true));
    } else if line.tool_call_ended.as_str().is_some_and(|how| how.starts_with("stopped")) {
        record.close_with(Outcome::Interrupted);
    } else if line.tool_denial_kind.is_string() {
        record.close_with(Outcome::Denied);
    } else if !hooks::close_by_wording(decoder, &mut record, text) {
        hooks::fail(decoder, &mut record, text);
    }
    let ran = match record.outcome() {
        Some(Outcome::Error) => !text.starts_with("<tool_use_error>"),
        other => other == Some(Outcome::Ok),
    };
    Some(Fact::CallEnded(Ending { record, certainty: Certainty::Stated, post_follows: ran }))
}

/// A reply has a row for each content block, all with the request's id and usage.
fn assistant_row(
    decoder: &Decoder,
    line: &Line,
    at: Nanos,
    cursor: &mut Cursor,
    facts: &mut Vec<Fact>,
) {
    let message = &line.message;
    let failed = line.is_api_error_message == true;
    let copied = line.request_session_id.is_string() && line.request_session_id != line.session_id;
    let Some(id) = line.request_id.as_str().or(message.text("id")) else { return };
    if copied || message.text("model") == Some("<synthetic>") && !failed {
        return;
    }
    if cursor.request_id != id
        && !std::mem::replace(&mut cursor.request_id, id.to_owned()).is_empty()
    {
        cursor.retries = 0;
    }
    let place = &mut cursor.place;
    place.time = at;
    place.set_some(Field::Model, message.text("model").filter(|_| !failed));
    let mut record = beside(place, event::MODEL_REQUEST, Source::Transcript);
    record.fill_from(place, &[Field::Model]);
    record.set(Field::EventId, request_event_id(id));
    record.set_some(Field::RequestId, line.request_id.as_str());
    record.set(Field::Attempts, cursor.retries + 1);
    record.set_some(
        Field::DurationMs,
        cursor.request_started.filter(|start| *start <= at).map(|start| (at - start) / MILLI),
    );
    record.set(Field::Outcome, if failed { Outcome::Error } else { Outcome::Ok });
    if failed {
        let (status, text) =
            (line.api_error_status.as_i64(), json::first_text(&message["content"]));
        record.set_some(Field::StatusCode, status);
        record.set(Field::ErrorType, api_error_type(status, text));
        decoder.privacy.set_line(&mut record, Field::Error, text);
    } else if message["usage"].is_object() {
        let usage = &message["usage"];
        let [input, output, cache_read, cache_write] = [
            "input_tokens",
            "output_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
        ]
        .map(|key| usage.int(key).unwrap_or(0));
        // A fork's copy of a request has its usage zeroed.
        if input + output + cache_read + cache_write == 0 {
            return;
        }
        let cache_write_1h = usage["cache_creation"].int("ephemeral_1h_input_tokens").unwrap_or(0);
        let web_searches = usage["server_tool_use"].int("web_search_requests").unwrap_or(0);
        Usage { input, output, cache_read, cache_write, cache_write_1h, web_searches }
            .write_to(&mut record);
        record.set_some(Field::ServiceTier, usage.text("speed"));
    }
    let stop_reason = message.text("stop_reason");
    facts.push(Fact::Request(Sighting { record, complete: stop_reason.is_some() }));
    if cursor.replaying {
        for call in message.items("content").iter().filter(|block| block["type"] == "tool_use") {
            let payload = json!({"hook_event_name": event::PRE_TOOL, "tool_name": call["name"], "tool_use_id": call["id"], "tool_input": call["input"]});
            facts.push(decoder.replay(&AGENT, &payload, place));
        }
        if (failed || stop_reason == Some("end_turn")) && !place.has(Field::AgentId) {
            let outcome = if failed { Outcome::Error } else { Outcome::Ok };
            facts.push(Fact::TurnEnded {
                turn_id: place.str(Field::TurnId).to_owned(),
                at,
                outcome,
            });
        }
    }
}
