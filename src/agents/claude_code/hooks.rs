//! Turns Claude Code's hook payloads into events.

use std::path::PathBuf;

use serde_json::Value;

use super::paths::{launch_folder, subagents_transcript};
use super::settings::{EVENTS, RECIPE};
use super::tools::{
    TOOL_INTERRUPTION, WORDING, close_by_wording, describe_effects, describe_tool, fail,
};
use super::wire::{Call, Hook};
use crate::agents::{Decoded, WorkingFolder};
use crate::enrich::classify::{Classifier, api_error_type, is_trigger, prompts};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{
    Certainty, Ending, Event, Evidence, Kind, MissingIds, TurnEnd, beside, rebuilt, skill_activated,
};
use crate::model::record::{Field, Outcome, Record, Source, event_type};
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
    event.evidence.extend(context_window(&hook));
    let history = transcript_of(&hook, &event);
    let folder = hook.cwd.map(|cwd| {
        let launched_in = hook.transcript_path.and_then(|path| launch_folder(cwd, path.as_ref()));
        // `CwdChanged` quotes the folder that the session enters, which may be an excluded one.
        let path = payload.text("new_cwd").unwrap_or(cwd);
        WorkingFolder { launched_in: launched_in.map(str::to_owned), ..WorkingFolder::at(path) }
    });
    Ok(Decoded { history, folder, ..Decoded::of(event) })
}

/// The event of a hook that is rebuilt from a transcript. `key` tells it from the session's other
/// events of its type.
pub fn replay(classifier: &Classifier, hook: &Hook, key: &str, place: &Record) -> Event {
    event_of(classifier, hook, rebuilt(place, hook.name, key))
}

fn event_of(classifier: &Classifier, hook: &Hook, mut record: Record) -> Event {
    describe(classifier, hook, &mut record);
    describe_tool(classifier, &hook.call, &mut record);
    let mut evidence = Vec::new();
    let is_call = record.has(Field::ToolType);
    match hook.name {
        event_type::POST_TOOL if is_call => evidence.extend(close_call(&hook.call, &mut record)),
        event_type::POST_TOOL_FAILURE if is_call => {
            close_failed_call(classifier, hook, &mut record)
        }
        "PostToolBatch" => {
            let endings =
                hook.batch.iter().filter_map(|call| batch_ending(classifier, call, &record));
            evidence.extend(endings);
        }
        "PermissionDenied" => evidence.push(denial(classifier, &hook.call, &record)),
        "UserPromptExpansion" => evidence.extend(typed_skill(hook, &mut record)),
        event_type::STOP_FAILURE => describe_failed_turn(classifier, hook, &mut record),
        _ => {}
    }
    let mut event = Event { evidence, ..Event::of(record) };
    match (&mut event.kind, hook.trigger) {
        (Kind::SessionStarted { is_new }, Some("startup" | "clear")) => *is_new = true,
        (Kind::TurnEnded(end @ TurnEnd::Interrupted), Some("permission_denied")) => {
            *end = TurnEnd::Refused
        }
        (Kind::TurnStarted, _) if !event.record.has(Field::TurnId) && hook.has_own_transcript() => {
            event.missing_ids = MissingIds::Turn
        }
        (Kind::CallEnded { .. }, _) => {
            event.record.set_some(Field::DurationMs, hook.call.duration_ms)
        }
        _ => {}
    }
    event
}

/// Sets the fields that any hook can have.
fn describe(classifier: &Classifier, hook: &Hook, record: &mut Record) {
    for (field, value) in [
        (Field::SessionId, hook.session_id),
        (Field::TurnId, hook.turn_id),
        (Field::ToolUseId, hook.call.id),
        (Field::ParentToolUseId, hook.call.parent_id),
        (Field::RequestId, hook.request_id),
        (Field::AgentId, hook.agent_id),
        (Field::TaskId, hook.task_id),
        (Field::Model, hook.model),
        (Field::PermissionMode, hook.permission_mode),
        (Field::McpServer, hook.mcp_server_name),
        (Field::Trigger, hook.trigger.filter(|text| is_trigger(text))),
    ] {
        record.set_some(field, value);
    }
    record.set_subagent_type(hook.agent_type);
    let summary = hook.summary.unwrap_or_default();
    if hook.name == event_type::PROMPT {
        classifier.describe_prompt(&WORDING, record, hook.prompt.as_str().unwrap_or_default());
        classifier.privacy.set_line(record, Field::Summary, (WORDING.typed)(summary));
    } else {
        classifier.privacy.set_line(record, Field::Summary, summary);
        classifier.privacy.add_detail(record, "prompt", hook.prompt);
    }
    for (title, part) in [
        ("input", hook.call.input),
        ("output", hook.call.response),
        ("error", hook.error),
        ("reply", hook.reply),
        ("reply", hook.compact_summary),
    ] {
        classifier.privacy.add_detail(record, title, part);
    }
}

/// Gives the subagent that the call has started, if it has.
fn close_call(call: &Call, record: &mut Record) -> Option<Evidence> {
    let response = call.response;
    let was_interrupted = response.is_true("interrupted");
    record.close_with(if was_interrupted { Outcome::Interrupted } else { Outcome::Ok });
    record.set(Field::OutputBytes, json::text_size(response));
    describe_effects(record, response, json::first_text(response));
    // Such a call's duration is its launch's, not its work's.
    if response.text("status") == Some("async_launched")
        || response.text("backgroundTaskId").is_some()
    {
        record.set(Field::Background, true);
    }
    let agent_id = response.text("agentId")?.to_owned();
    Some(Evidence::Spawned { agent_id, tool_use_id: call.id?.to_owned() })
}

fn close_failed_call(classifier: &Classifier, hook: &Hook, record: &mut Record) {
    let text = json::first_text(hook.error);
    // Old versions do not set the flag for a command that was stopped.
    if hook.call.is_interrupt || text.trim_end().ends_with(TOOL_INTERRUPTION) {
        record.close_with(Outcome::Interrupted);
    } else {
        fail(classifier, record, text);
    }
}

/// A batch is the only hook that reports denials and validation errors. For any other call the
/// Post hook wins.
fn batch_ending(classifier: &Classifier, call: &Call, batch: &Record) -> Option<Evidence> {
    let mut record = beside(batch, event_type::POST_TOOL, Source::Derived);
    record.fill_from(batch, &[Field::Model, Field::PermissionMode]);
    record.set(Field::ToolUseId, call.id?);
    describe_tool(classifier, call, &mut record);
    classifier.privacy.add_detail(&mut record, "input", call.input);
    let is_worded = close_by_wording(classifier, &mut record, json::first_text(call.response));
    if !is_worded {
        record.close_with(Outcome::Unknown);
    }
    let certainty = if is_worded { Certainty::Worded } else { Certainty::Inferred };
    Some(Evidence::CallEnded(Ending { record, certainty, post_follows: false }))
}

fn denial(classifier: &Classifier, call: &Call, hook: &Record) -> Evidence {
    let mut record = beside(hook, event_type::POST_TOOL_FAILURE, Source::Derived);
    record.set_some(Field::ToolUseId, call.id);
    describe_tool(classifier, call, &mut record);
    record.close_with(Outcome::Denied);
    Evidence::CallEnded(Ending { record, certainty: Certainty::Stated, post_follows: false })
}

fn typed_skill(hook: &Hook, record: &mut Record) -> Option<Evidence> {
    let skill = hook.typed_skill?;
    record.set(Field::Skill, skill);
    let once_per = record.text(Field::TurnId).unwrap_or(record.str(Field::EventId));
    Some(Evidence::Derived(skill_activated(record, skill, prompts::PERSON, once_per)))
}

fn describe_failed_turn(classifier: &Classifier, hook: &Hook, record: &mut Record) {
    let details = hook.error_details.unwrap_or_default();
    let cause = hook.error.as_str().filter(|cause| !cause.is_empty()).unwrap_or(details);
    record.set(Field::ErrorType, api_error_type(None, cause));
    classifier.privacy.set_line(record, Field::Error, details);
}

fn context_window(hook: &Hook) -> Option<Evidence> {
    // A hook can add the window to the model's name, as in `[1m]`, which a request does not.
    let model = hook.model?.split('[').next()?.to_owned();
    let tokens = hook.context_window.filter(|tokens| *tokens > 0)?;
    Some(Evidence::ContextWindow { model, tokens })
}

/// The transcript of the thread that a hook ran in.
fn transcript_of(hook: &Hook, event: &Event) -> Option<PathBuf> {
    // Compaction reports subagents that have no type, no start and no transcript.
    if event.kind == Kind::SubagentEnded && !event.record.has(Field::SubagentType) {
        return None;
    }
    match (hook.agent_transcript_path, hook.agent_id) {
        (Some(path), _) => Some(path.into()),
        (None, Some(agent_id)) => subagents_transcript(hook.transcript_path?.as_ref(), agent_id),
        (None, None) => hook.transcript_path.map(PathBuf::from),
    }
}

/// What is unfamiliar about a payload, if anything.
fn unknown_shape(hook: &Hook) -> Option<String> {
    let name = hook.name;
    let is_about_call = matches!(
        name,
        event_type::PRE_TOOL | event_type::POST_TOOL | event_type::POST_TOOL_FAILURE
    );
    let missing_key = match name {
        _ if !EVENTS.contains(&name) && RECIPE.events.why_withheld(name).is_none() => {
            return Some(format!("hook {name}"));
        }
        _ if hook.session_id.is_none() => "session_id",
        _ if is_about_call && hook.call.tool_name.is_none() => "tool_name",
        _ if is_about_call && hook.call.id.is_none() => "tool_use_id",
        event_type::SUBAGENT_START if hook.agent_id.is_none() => "agent_id",
        _ => return None,
    };
    Some(format!("hook {name} without {missing_key}"))
}
