//! Turns Copilot CLI's hook payloads into events.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::tools::{Call, NOTIFICATION, WORDING};
use super::wire::Hook;
use super::{FOLDER_VARIABLE, SESSIONS_FOLDER, TRANSCRIPT, USUAL_FOLDER};
use crate::agents::{Decoded, WorkingFolder, delivery, trace_of};
use crate::enrich::classify::{Classifier, is_trigger};
use crate::model::event::{Clues, Event, Kind, MissingIds};
use crate::model::record::{Field, Outcome, Record, event_type};
use crate::spool::Header;

pub fn read(
    classifier: &Classifier,
    payload: &Value,
    header: &Header,
    mut record: Record,
) -> Result<Decoded, String> {
    let hook = Hook::read(payload)?;
    record.set(Field::EventType, hook.event_type);
    record.set_some(Field::SessionId, hook.parent_agent_id.or(hook.session_id));
    record.set_some(Field::AgentId, hook.agent_id);
    record.set_subagent_type(hook.agent_type);
    record.set_some(Field::Trigger, hook.trigger.filter(|text| is_trigger(text)));
    describe(classifier, &hook, &mut record);

    let input = hook.tool_name.map(|_| classifier.input_hash(&hook.input)).unwrap_or_default();
    let identity = json!([hook.event_type, hook.agent_id, hook.sent_at, input]);
    let clues = Clues { sent_at: hook.sent_at.unwrap_or(record.time), input };
    let mut event = Event::of(record);
    event.delivery = Some(delivery(classifier, &identity, header));
    match &mut event.kind {
        Kind::SessionStarted { is_new } => *is_new = hook.trigger == Some("new"),
        // A subagent's own stop is followed by its SubagentStop.
        Kind::TurnEnded(_) if hook.agent_id.is_some() => event.kind = Kind::Other,
        Kind::CallEnded { awaits_evidence } => {
            *awaits_evidence = event.record.outcome() == Some(Outcome::Unknown)
        }
        _ => {}
    }
    // The end of background work goes on with the turn that started it.
    if !hook.prompt.is_some_and(|prompt| prompt.starts_with(NOTIFICATION)) {
        event.missing_ids = MissingIds::All(clues);
    }
    Ok(Decoded {
        event,
        history: transcript_of(&hook, header),
        folder: hook.cwd.map(WorkingFolder::at),
        parent_thread: hook.parent_agent_id.map(str::to_owned),
    })
}

fn describe(classifier: &Classifier, hook: &Hook, record: &mut Record) {
    classifier.privacy.set_line(record, Field::Summary, hook.message.unwrap_or_default());
    let call = hook.tool_name.map(|name| Call { name, input: &hook.input, mcp: None });
    match (hook.event_type, call) {
        (event_type::PROMPT, _) => {
            classifier.describe_prompt(&WORDING, record, hook.prompt.unwrap_or_default());
            let trace = hook.traceparent.filter(|_| hook.agent_id.is_none()).and_then(trace_of);
            record.set_some(Field::AgentTrace, trace);
        }
        (event_type::PRE_TOOL, Some(call)) => call.describe(classifier, record),
        (event_type::POST_TOOL, Some(call)) => {
            call.describe(classifier, record);
            match hook.result_type {
                Some("denied" | "rejected") => classifier.deny_call(record, hook.result),
                Some("failure") => classifier.fail_call(&WORDING, record, hook.result, None),
                _ => call.work(classifier).close(classifier, record, hook.result, None),
            }
        }
        (event_type::POST_TOOL_FAILURE, Some(call)) => {
            call.describe(classifier, record);
            classifier.fail_call(&WORDING, record, hook.error, None);
        }
        (_, call) => {
            record.set_some(Field::ToolName, call.map(|call| call.name));
            classifier.privacy.set_line(record, Field::Error, hook.error);
        }
    }
}

/// Subagents share the main thread's transcript. A session without a prompt may never get one.
fn transcript_of(hook: &Hook, header: &Header) -> Option<PathBuf> {
    let is_boundary =
        matches!(hook.event_type, event_type::SESSION_START | event_type::SESSION_END);
    if is_boundary || hook.agent_id.is_some() {
        return None;
    }
    if let Some(path) = hook.transcript_path {
        return Some(path.into());
    }
    // Any other id could lead out of the folder.
    let is_plain = |id: &&str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let session_id = hook.session_id.filter(is_plain)?;
    let folder = match header.environment.get(FOLDER_VARIABLE) {
        Some(moved) => Path::new(hook.cwd.unwrap_or_default()).join(moved),
        None => Path::new(header.environment.get("HOME")?).join(USUAL_FOLDER),
    };
    Some(folder.join(SESSIONS_FOLDER).join(session_id).join(TRANSCRIPT))
}
