//! Turns Copilot CLI's hook payloads into events.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::tools::{Call, NOTIFICATION, WORDING, deny, printed};
use super::wire::Hook;
use super::{FOLDER_VARIABLE, SESSIONS_FOLDER, TRANSCRIPT, USUAL_FOLDER};
use crate::agents::kit::hooks::event_of_hook;
use crate::agents::{Decoded, WorkingFolder, delivery, trace_of};
use crate::enrich::classify::{Classifier, is_trigger};
use crate::model::event::{
    CallAccount, CallEnd, Clues, Event, Learned, MissingIds, Note, SentEvent, SessionStart,
};
use crate::model::record::{Field, Outcome, event_type};
use crate::spool::Header;

pub fn read(
    classifier: &Classifier,
    payload: &Value,
    header: &Header,
    mut note: Note,
) -> Result<Decoded, String> {
    let hook = Hook::read(payload)?;
    note.set_type(hook.event_type);
    note.place.session.update(hook.parent_agent_id.or(hook.session_id));
    note.place.subagent.update(hook.agent_id);
    note.set_subagent_type(hook.agent_type);
    note.details.set_some(Field::Trigger, hook.trigger.filter(|text| is_trigger(text)));
    let mut account = CallAccount::of(note);
    describe(classifier, &hook, &mut account);

    let input = hook.tool_name.map(|_| classifier.input_hash(&hook.input)).unwrap_or_default();
    let identity = json!([hook.event_type, hook.agent_id, hook.sent_at, input]);
    let clues = Clues { sent_at: hook.sent_at.unwrap_or(account.place.time), input };
    let mut sent = SentEvent::from(match event_of_hook(account) {
        Event::SessionStarted(note, _) if hook.trigger == Some("new") => {
            Event::SessionStarted(note, SessionStart::New)
        }
        // A subagent's own stop is followed by its SubagentStop.
        Event::TurnEnded(note, _) if hook.agent_id.is_some() => Event::Other(note),
        Event::CallEnded(call, _) if call.outcome == Some(Outcome::Unknown) => {
            Event::CallEnded(call, CallEnd::AwaitsEvidence)
        }
        other => other,
    });
    sent.delivery = Some(delivery(classifier, &identity, header));
    // The end of background work goes on with the turn that started it.
    if !hook.prompt.is_some_and(|prompt| prompt.starts_with(NOTIFICATION)) {
        sent.missing_ids = MissingIds::All(clues);
    }
    Ok(Decoded {
        sent,
        history: transcript_of(&hook, header),
        folder: hook.cwd.map(WorkingFolder::at),
        parent_thread: hook.parent_agent_id.map(str::to_owned),
    })
}

fn describe(classifier: &Classifier, hook: &Hook, account: &mut CallAccount) {
    classifier.privacy.set_line(
        &mut account.details,
        Field::Summary,
        hook.message.unwrap_or_default(),
    );
    let call = hook.tool_name.map(|name| Call { name, input: &hook.input, mcp: None });
    match (hook.event_type, call) {
        (event_type::PROMPT, _) => {
            classifier.describe_prompt(&WORDING, account, hook.prompt.unwrap_or_default());
            let trace = hook.traceparent.filter(|_| hook.agent_id.is_none()).and_then(trace_of);
            account.details.set_some(Field::AgentTrace, trace);
        }
        (event_type::PRE_TOOL, Some(call)) => call.describe(classifier, account),
        (event_type::POST_TOOL, Some(call)) => {
            call.describe(classifier, account);
            match hook.result_type {
                Some("denied" | "rejected") => deny(classifier, account, hook.result),
                Some("failure") => classifier.fail_call(&WORDING, account, hook.result, None),
                _ => call.work(classifier).close(classifier, account, hook.result, None),
            }
            classifier.judge_checks(account, &call.checks(classifier), printed(hook.result));
        }
        (event_type::POST_TOOL_FAILURE, Some(call)) => {
            call.describe(classifier, account);
            classifier.fail_call(&WORDING, account, hook.error, None);
        }
        (_, call) => {
            account.tool.name.update(call.map(|call| call.name));
            classifier.privacy.set_line(&mut account.details, Field::Error, hook.error);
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
