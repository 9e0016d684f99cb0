//! Turns Codex's hook payloads into events.

use std::path::PathBuf;

use serde_json::Value;

use super::settings::EVENTS;
use super::tools::{WORDING, describe_tool};
use super::wire::Hook;
use super::{USAGE_KEYS, id_in_thread, usage};
use crate::agents::{Decoded, WorkingFolder};
use crate::enrich::classify::{Classifier, api_error_type, is_trigger};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Event, Evidence, Kind, RequestReport, TurnEnd, beside, rebuilt};
use crate::model::record::{Field, Outcome, Record, Source, ToolType, event_type};
use crate::spool::Header;

pub fn read(
    classifier: &Classifier,
    payload: &Value,
    _header: &Header,
    mut record: Record,
) -> Result<Decoded, String> {
    let hook = Hook::read(payload)?;
    record.set(Field::EventType, hook.name);
    let mut event = event_of(classifier, &hook, record);
    event.evidence.extend(unknown_shape(&hook).map(Evidence::NotUnderstood));
    let history = hook.rollout_path.map(PathBuf::from);
    Ok(Decoded { event, history, folder: hook.cwd.map(WorkingFolder::at), parent_thread: None })
}

/// The event of a hook that is rebuilt from a rollout. `key` tells it from the session's other
/// events of its type.
pub fn replay(classifier: &Classifier, hook: &Hook, key: &str, place: &Record) -> Event {
    event_of(classifier, hook, rebuilt(place, hook.name, key))
}

fn event_of(classifier: &Classifier, hook: &Hook, mut record: Record) -> Event {
    describe(classifier, hook, &mut record);
    if let Some(name) = hook.call.tool_name {
        describe_tool(classifier, name, hook.call.input, &mut record);
    }
    let family = record.tool_type();
    if let (event_type::POST_TOOL, Some(family)) = (hook.name, family) {
        close_call(classifier, family, hook.call.response, &mut record);
    }
    let mut event = Event::of(record);
    match &mut event.kind {
        Kind::SessionStarted { is_new } => {
            *is_new = matches!(hook.trigger, Some("startup" | "clear"))
        }
        // Only a command gets a Post hook if it fails.
        Kind::CallStarted(start) => start.fails_silently = family != Some(ToolType::Bash),
        // A command's Post has no exit code, and an MCP call's has not the server's configured
        // name.
        Kind::CallEnded { awaits_evidence } => {
            *awaits_evidence = matches!(family, Some(ToolType::Bash | ToolType::Mcp));
        }
        // Notify reports the same turn, and gets the same id. A repeat is an event of its own.
        Kind::TurnEnded(TurnEnd::Finished) | Kind::SubagentEnded => {
            if let Some(turn_id) =
                event.record.text(Field::TurnId).filter(|_| !hook.is_repeated_stop)
            {
                event.record.set(Field::EventId, id_in_thread(&event.record, "stop", turn_id));
            }
        }
        _ if hook.name == "PostModelRequest" => {
            event.evidence.push(Evidence::Request(request(classifier, hook, &event.record)));
        }
        _ => {}
    }
    event
}

/// Sets the fields that any hook can have.
fn describe(classifier: &Classifier, hook: &Hook, record: &mut Record) {
    record.set_some(Field::SessionId, hook.session_id);
    record.set_some(Field::TurnId, hook.turn_id);
    record.set_some(Field::AgentId, hook.agent_id);
    record.set_some(Field::ToolUseId, hook.call.id);
    record.set_some(Field::ParentToolUseId, hook.call.parent_id);
    record.set_some(Field::RequestId, hook.request.id);
    record.set_some(Field::Model, hook.model);
    record.set_some(Field::PermissionMode, hook.permission_mode);
    record.set_some(Field::Trigger, hook.trigger.filter(|text| is_trigger(text)));
    record.set_subagent_type(hook.agent_type);
    let privacy = &classifier.privacy;
    if hook.name == event_type::PROMPT {
        classifier.describe_prompt(&WORDING, record, hook.prompt.as_str().unwrap_or_default());
    } else {
        privacy.set_line(record, Field::Summary, hook.summary.unwrap_or_default());
        privacy.add_detail(record, "prompt", hook.prompt);
    }
    privacy.add_detail(record, "input", hook.call.input);
    privacy.add_detail(record, "output", hook.call.response);
    privacy.add_detail(record, "error", hook.error);
    privacy.add_detail(record, "reply", hook.reply);
}

fn close_call(classifier: &Classifier, family: ToolType, response: &Value, record: &mut Record) {
    record.set(Field::OutputBytes, json::text_size(response));
    if response.is_true("isError") {
        classifier.fail_call(&WORDING, record, json::first_text(response), None);
    } else if family == ToolType::Bash {
        // A failed command gets the same Post hook as a good one.
        record.close_with(Outcome::Unknown);
    } else {
        record.close_with(Outcome::Ok);
    }
}

fn request(classifier: &Classifier, hook: &Hook, place: &Record) -> RequestReport {
    let request = &hook.request;
    let mut record = beside(place, event_type::MODEL_REQUEST, Source::Derived);
    record.fill_from(place, &[Field::Model, Field::RequestId]);
    let key = request.response_id.or(request.id).unwrap_or(place.str(Field::EventId));
    record.set(Field::EventId, id_in_thread(place, "request", key));
    record.set_some(Field::Attempts, request.attempt);
    if request.is_compaction {
        record.set(Field::Trigger, "compaction");
    }
    if request.token_usage.is_object() {
        usage(request.token_usage, USAGE_KEYS).write_to(&mut record);
    }
    let outcome = match request.status {
        Some("completed") => Outcome::Ok,
        Some("failed") => Outcome::Error,
        Some("cancelled") => Outcome::Interrupted,
        _ => Outcome::Unknown,
    };
    record.set(Field::Outcome, outcome);
    if outcome == Outcome::Error {
        let text = json::first_text(hook.error);
        record.set(Field::ErrorType, api_error_type(None, text));
        classifier.privacy.set_line(&mut record, Field::Error, text);
    }
    RequestReport::new(record, outcome != Outcome::Error)
}

/// What is unfamiliar about a payload, if anything.
fn unknown_shape(hook: &Hook) -> Option<String> {
    let missing_key = match hook.name {
        name if !EVENTS.contains(&name) => return Some(format!("hook {name}")),
        _ if hook.session_id.is_none() => "session_id",
        event_type::PRE_TOOL | event_type::POST_TOOL if hook.call.tool_name.is_none() => {
            "tool_name"
        }
        event_type::PRE_TOOL | event_type::POST_TOOL if hook.call.id.is_none() => "tool_use_id",
        event_type::SUBAGENT_START if hook.agent_id.is_none() => "agent_id",
        _ => return None,
    };
    Some(format!("hook {} without {missing_key}", hook.name))
}
