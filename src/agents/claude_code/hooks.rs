//! Turns Claude Code's hook payloads into events.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::paths::{launch_folder, subagents_transcript};
use super::settings::{EVENTS, RECIPE};
use super::tools::{TOOL_INTERRUPTION, ToolResult, WORDING, close_by_wording, describe_tool, fail};
use super::wire::{Call, Hook};
use crate::agents::kit::hooks::event_of_hook;
use crate::agents::kit::shapes::Object;
use crate::agents::{Decoded, WorkingFolder};
use crate::enrich::classify::{Classifier, Printed, api_error_type, is_trigger, prompts};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{
    CallAccount, Certainty, Ending, Event, Evidence, Learned, MissingIds, Note, SentEvent,
    SessionStart, TurnEnd, skill_activated,
};
use crate::model::record::{Field, Outcome, Source, event_type};
use crate::spool::Header;

pub fn read(
    classifier: &Classifier,
    payload: &Value,
    _header: &Header,
    mut note: Note,
) -> Result<Decoded, String> {
    let hook = Hook::read(payload)?;
    note.set_type(hook.name);
    let mut sent = event_of(classifier, &hook, CallAccount::of(note));
    sent.evidence.extend(unknown_shape(&hook).map(Evidence::NotUnderstood));
    sent.evidence.extend(context_window(&hook));
    let history = transcript_of(&hook, &sent.event);
    let folder = hook.cwd.map(|cwd| {
        let launched_in = hook.transcript_path.and_then(|path| launch_folder(cwd, path.as_ref()));
        // `CwdChanged` quotes the folder that the session enters, which may be an excluded one.
        let path = payload.text("new_cwd").unwrap_or(cwd);
        WorkingFolder { launched_in: launched_in.map(str::to_owned), ..WorkingFolder::at(path) }
    });
    Ok(Decoded { history, folder, ..Decoded::of(sent) })
}

fn event_of(classifier: &Classifier, hook: &Hook, mut call: CallAccount) -> SentEvent {
    describe(classifier, hook, &mut call);
    describe_tool(classifier, hook.call.tool, &mut call);
    let mut evidence = Vec::new();
    let is_call = call.tool.family.is_some();
    match hook.name {
        event_type::POST_TOOL if is_call => {
            evidence.extend(close_call(classifier, &hook.call, &mut call))
        }
        event_type::POST_TOOL_FAILURE if is_call => close_failed_call(classifier, hook, &mut call),
        "PostToolBatch" => {
            evidence.extend(hook.batch.iter().filter_map(|it| batch_ending(classifier, it, &call)));
        }
        "PermissionDenied" => evidence.push(denial(classifier, &hook.call, &call)),
        "UserPromptExpansion" => evidence.extend(typed_skill(hook, &mut call)),
        event_type::STOP_FAILURE => describe_failed_turn(classifier, hook, &mut call),
        _ => {}
    }
    let mut sent = SentEvent { evidence, ..event_of_hook(call).into() };
    match (&mut sent.event, hook.trigger) {
        (Event::SessionStarted(_, start), Some("startup" | "clear")) => *start = SessionStart::New,
        (Event::TurnEnded(_, end @ TurnEnd::Interrupted), Some("permission_denied")) => {
            *end = TurnEnd::Refused
        }
        (Event::TurnStarted(_), _) if hook.turn_id.is_none() && hook.has_own_transcript() => {
            sent.missing_ids = MissingIds::Turn
        }
        (Event::CallEnded(call, _), _) => call.duration_ms = hook.call.duration_ms,
        _ => {}
    }
    sent
}

/// Sets what any hook can say.
fn describe(classifier: &Classifier, hook: &Hook, call: &mut CallAccount) {
    call.id.update(hook.call.id);
    call.parent.update(hook.call.parent_id);
    call.tool.server.update(hook.mcp_server_name);
    let note = &mut call.note;
    note.place.session.update(hook.session_id);
    note.place.turn.update(hook.turn_id);
    note.place.subagent.update(hook.agent_id);
    note.place.model.update(hook.model);
    note.set_subagent_type(hook.agent_type);
    note.details.set_some(Field::RequestId, hook.request_id);
    note.details.set_some(Field::TaskId, hook.task_id);
    note.details.set_some(Field::PermissionMode, hook.permission_mode);
    note.details.set_some(Field::Trigger, hook.trigger.filter(|text| is_trigger(text)));
    let (privacy, summary) = (&classifier.privacy, hook.summary.unwrap_or_default());
    if hook.name == event_type::PROMPT {
        classifier.describe_prompt(&WORDING, note, hook.prompt.as_str().unwrap_or_default());
        privacy.set_line(&mut note.details, Field::Summary, (WORDING.typed)(summary));
    } else {
        privacy.set_line(&mut note.details, Field::Summary, summary);
        privacy.add_detail(&mut note.details, "prompt", hook.prompt);
    }
    for (title, part) in [
        ("input", hook.call.tool.input),
        ("output", hook.call.response),
        ("error", hook.error),
        ("reply", hook.reply),
        ("reply", hook.compact_summary),
    ] {
        privacy.add_detail(&mut note.details, title, part);
    }
}

/// Gives the subagent that the call has started, if it has.
fn close_call(classifier: &Classifier, sent: &Call, call: &mut CallAccount) -> Option<Evidence> {
    let result = Object::<ToolResult>::deserialize(sent.response).unwrap_or_default();
    call.close_with(if result.interrupted.is_set() { Outcome::Interrupted } else { Outcome::Ok });
    let details = &mut call.details;
    details.set(Field::OutputBytes, json::text_size(sent.response));
    result.describe_edit(classifier, details);
    result.describe_git_output(details, json::first_text(sent.response));
    // Such a call's duration is its launch's, not its work's.
    if result.status == "async_launched" || result.background_task_id.get().is_some() {
        details.set(Field::Background, true);
    }
    result.judge_checks(
        classifier,
        call,
        &sent.tool.checks(classifier),
        json::first_text(sent.response),
    );
    Some(Evidence::spawned(result.agent_id.get()?, sent.id?))
}

fn close_failed_call(classifier: &Classifier, hook: &Hook, call: &mut CallAccount) {
    let text = json::first_text(hook.error);
    // Old versions do not set the flag for a command that was stopped.
    if hook.call.is_interrupt || text.trim_end().ends_with(TOOL_INTERRUPTION) {
        call.close_with(Outcome::Interrupted);
    } else {
        fail(classifier, call, text);
        classifier.judge_checks(call, &hook.call.tool.checks(classifier), Printed::All(text));
    }
}

/// A batch is the only hook that reports denials and validation errors. For any other call the
/// Post hook wins.
fn batch_ending(classifier: &Classifier, sent: &Call, batch: &Note) -> Option<Evidence> {
    let mut call = CallAccount::end(&batch.place, sent.id?, Source::Derived);
    call.place.model.clone_from(&batch.place.model);
    call.details.fill_from(&batch.details, &[Field::PermissionMode]);
    describe_tool(classifier, sent.tool, &mut call);
    classifier.privacy.add_detail(&mut call.details, "input", sent.tool.input);
    let is_worded = close_by_wording(classifier, &mut call, json::first_text(sent.response));
    if !is_worded {
        call.close_with(Outcome::Unknown);
    }
    let certainty = if is_worded { Certainty::Worded } else { Certainty::Inferred };
    Some(Evidence::CallEnded(Ending { call, certainty, post_follows: false }))
}

fn denial(classifier: &Classifier, sent: &Call, hook: &Note) -> Evidence {
    let mut call = CallAccount::end(&hook.place, sent.id.unwrap_or_default(), Source::Derived);
    describe_tool(classifier, sent.tool, &mut call);
    call.close_with(Outcome::Denied);
    Evidence::CallEnded(Ending { call, certainty: Certainty::Stated, post_follows: false })
}

fn typed_skill(hook: &Hook, note: &mut Note) -> Option<Evidence> {
    let skill = hook.typed_skill?;
    note.details.set(Field::Skill, skill);
    let once_per = hook.turn_id.map_or_else(|| note.event_key(), str::to_owned);
    Some(Evidence::Derived(skill_activated(&note.place, skill, prompts::PERSON, &once_per)))
}

fn describe_failed_turn(classifier: &Classifier, hook: &Hook, note: &mut Note) {
    let explanation = hook.error_details.unwrap_or_default();
    let cause = hook.error.as_str().filter(|cause| !cause.is_empty()).unwrap_or(explanation);
    note.details.set(Field::ErrorType, api_error_type(None, cause));
    classifier.privacy.set_line(&mut note.details, Field::Error, explanation);
}

fn context_window(hook: &Hook) -> Option<Evidence> {
    // A hook can add the window to the model's name, as in `[1m]`, which a request does not.
    let model = hook.model?.split('[').next()?.into();
    let tokens = hook.context_window.filter(|tokens| *tokens > 0)?;
    Some(Evidence::ContextWindow { model, tokens })
}

/// The transcript of the thread that a hook ran in.
fn transcript_of(hook: &Hook, event: &Event) -> Option<PathBuf> {
    // Compaction reports subagents that have no type, no start and no transcript.
    if matches!(event, Event::SubagentEnded(_)) && hook.agent_type.is_none() {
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
        _ if is_about_call && hook.call.tool.name.is_none() => "tool_name",
        _ if is_about_call && hook.call.id.is_none() => "tool_use_id",
        event_type::SUBAGENT_START if hook.agent_id.is_none() => "agent_id",
        _ => return None,
    };
    Some(format!("hook {name} without {missing_key}"))
}
