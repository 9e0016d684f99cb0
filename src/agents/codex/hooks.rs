//! Turns Codex's hook payloads into events.

use std::path::PathBuf;

use serde_json::Value;

use super::settings::EVENTS;
use super::tools::{WORDING, checks_in, describe_tool, fails_silently};
use super::wire::Hook;
use super::{id_in_thread, usage};
use crate::agents::kit::hooks::event_of_hook;
use crate::agents::{Decoded, WorkingFolder};
use crate::enrich::classify::{Classifier, Printed, is_trigger};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{
    CallAccount, CallEnd, Event, Evidence, Learned, Note, Request, RequestReport, SentEvent,
    SessionStart, TurnEnd,
};
use crate::model::record::{Field, Outcome, Source, ToolType, event_type};
use crate::spool::Header;

const USAGE_KEYS: [&str; 4] =
    ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"];

pub fn read(
    classifier: &Classifier,
    payload: &Value,
    _header: &Header,
    mut note: Note,
) -> Result<Decoded, String> {
    let hook = Hook::read(payload)?;
    note.set_type(hook.name);
    let mut sent = SentEvent::from(event_of(classifier, &hook, CallAccount::of(note)));
    if hook.name == "PostModelRequest" {
        sent.evidence.push(Evidence::Request(request(classifier, &hook, sent.event.note())));
    }
    sent.evidence.extend(unknown_shape(&hook).map(Evidence::NotUnderstood));
    let history = hook.rollout_path.map(PathBuf::from);
    Ok(Decoded { sent, history, folder: hook.cwd.map(WorkingFolder::at), parent_thread: None })
}

fn event_of(classifier: &Classifier, hook: &Hook, mut call: CallAccount) -> Event {
    describe(classifier, hook, &mut call);
    if let Some(name) = hook.call.tool_name {
        describe_tool(classifier, name, hook.call.input, &mut call);
    }
    let family = call.tool.family;
    if let (event_type::POST_TOOL, Some(family)) = (hook.name, family) {
        close_call(classifier, family, hook.call.response, &mut call);
        let checks =
            checks_in(classifier, hook.call.tool_name.unwrap_or_default(), hook.call.input);
        // A command that was polled gives only what it has printed since the last poll.
        let printed = Printed::Part(json::first_text(hook.call.response));
        classifier.judge_checks(&mut call, &checks, printed);
    }
    let mut event = event_of_hook(call);
    match &mut event {
        Event::SessionStarted(_, start) if matches!(hook.trigger, Some("startup" | "clear")) => {
            *start = SessionStart::New
        }
        Event::CallStarted(call, start) => start.fails_silently = fails_silently(call),
        // A command's Post has no exit code, and an MCP call's has not the server's configured
        // name.
        Event::CallEnded(_, end) if matches!(family, Some(ToolType::Bash | ToolType::Mcp)) => {
            *end = CallEnd::AwaitsEvidence
        }
        // Notify reports the same turn, and gets the same id. A repeat is an event of its own.
        Event::TurnEnded(note, TurnEnd::Finished) | Event::SubagentEnded(note) => {
            if let Some(turn) = hook.turn_id.filter(|_| !hook.is_repeated_stop) {
                note.event_id = Some(id_in_thread(&note.place, "stop", turn));
            }
        }
        _ => {}
    }
    event
}

/// Sets what any hook can say.
fn describe(classifier: &Classifier, hook: &Hook, call: &mut CallAccount) {
    call.id.update(hook.call.id);
    call.parent.update(hook.call.parent_id);
    let note = &mut call.note;
    note.place.session.update(hook.session_id);
    note.place.turn.update(hook.turn_id);
    note.place.subagent.update(hook.agent_id);
    note.place.model.update(hook.model);
    note.set_subagent_type(hook.agent_type);
    note.details.set_some(Field::RequestId, hook.request.id);
    note.details.set_some(Field::PermissionMode, hook.permission_mode);
    note.details.set_some(Field::Trigger, hook.trigger.filter(|text| is_trigger(text)));
    let privacy = &classifier.privacy;
    if hook.name == event_type::PROMPT {
        classifier.describe_prompt(&WORDING, note, hook.prompt.as_str().unwrap_or_default());
    } else {
        privacy.set_line(&mut note.details, Field::Summary, hook.summary.unwrap_or_default());
        privacy.add_detail(&mut note.details, "prompt", hook.prompt);
    }
    privacy.add_detail(&mut note.details, "input", hook.call.input);
    privacy.add_detail(&mut note.details, "output", hook.call.response);
    privacy.add_detail(&mut note.details, "error", hook.error);
    privacy.add_detail(&mut note.details, "reply", hook.reply);
}

fn close_call(classifier: &Classifier, family: ToolType, response: &Value, call: &mut CallAccount) {
    call.details.set(Field::OutputBytes, json::text_size(response));
    if response.is_true("isError") {
        classifier.fail_call(&WORDING, call, json::first_text(response), None);
    } else if family == ToolType::Bash {
        // A failed command gets the same Post hook as a good one.
        call.close_with(Outcome::Unknown);
    } else {
        call.close_with(Outcome::Ok);
    }
}

fn request(classifier: &Classifier, hook: &Hook, note: &Note) -> RequestReport {
    let stated = &hook.request;
    let mut request = Request::beside(&note.place, Source::Derived);
    request.place.model.update(hook.model);
    request.id.update(stated.id);
    let key = stated.response_id.or(stated.id).map_or_else(|| note.event_key(), str::to_owned);
    request.event_id = Some(id_in_thread(&note.place, "request", &key));
    request.attempts = stated.attempt;
    if stated.is_compaction {
        request.details.set(Field::Trigger, "compaction");
    }
    if stated.token_usage.is_object() {
        usage(stated.token_usage, USAGE_KEYS).write_to(&mut request);
    }
    match stated.status {
        Some("failed") => classifier.fail_request(&mut request, None, json::first_text(hook.error)),
        Some("completed") => request.outcome = Some(Outcome::Ok),
        Some("cancelled") => request.outcome = Some(Outcome::Interrupted),
        _ => request.outcome = Some(Outcome::Unknown),
    }
    // Another attempt may follow one that has failed.
    let is_complete = request.outcome != Some(Outcome::Error);
    RequestReport::new(request, is_complete)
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
