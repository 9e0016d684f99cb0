//! Turns the payloads of `plugin.js` into events.
//!
//! An installed plugin is older than the binary after an upgrade, so its keys never change.

use serde_json::Value;

use super::calls::{ToolPart, WORDING};
use super::replies::{ABORTED, Reply};
use crate::agents::kit::history::timing::time_of_millis;
use crate::agents::kit::hooks::event_of_hook;
use crate::agents::{Decoded, WorkingFolder};
use crate::enrich::classify::{Classifier, is_trigger};
use crate::enrich::json::Lenient;
use crate::model::event::{CallAccount, Event, Evidence, Learned, Note, SentEvent, SessionStart};
use crate::model::record::time::MILLI;
use crate::model::record::{Field, Outcome, event_type};
use crate::spool::Header;

pub const EVENT_KEY: &str = "opencode_event";
pub const PERMISSION_REPLY: &str = "PermissionReply";
pub const REQUEST_END: &str = "PostModelRequest";

struct Hook<'a> {
    name: &'a str,
    /// A subagent is a session of its own, below the user's.
    session_id: Option<&'a str>,
    subagent: Option<&'a str>,
    /// The call that started that subagent.
    dispatch: Option<&'a str>,
    /// How a turn has ended, unless it has ended well.
    ending: Option<&'a str>,
    call: Option<ToolPart<'a>>,
    servers: Vec<String>,
}

impl<'a> Hook<'a> {
    fn read(payload: &'a Value) -> Result<Hook<'a>, String> {
        let session = &payload["session"];
        let servers = payload.items("servers").iter().filter_map(Value::as_str);
        Ok(Hook {
            name: payload.text(EVENT_KEY).ok_or("the payload is not from hooktel's plugin")?,
            session_id: session.any_text(&["rootID", "id"]),
            subagent: session.text("rootID").and(session.text("id")),
            dispatch: session.text("callID"),
            ending: payload.text("ending"),
            call: ToolPart::read(&payload["part"]),
            servers: servers.map(str::to_owned).collect(),
        })
    }

    fn turn_outcome(&self) -> Outcome {
        match self.ending {
            None => Outcome::Ok,
            Some(ABORTED | "Rejected") => Outcome::Interrupted,
            Some(_) => Outcome::Error,
        }
    }

    fn event_type(&self) -> &'a str {
        match self.name {
            "session.created" if self.subagent.is_some() => event_type::SUBAGENT_START,
            "session.created" | "session.resumed" => event_type::SESSION_START,
            "session.ended" => event_type::SESSION_END,
            "prompt" => event_type::PROMPT,
            "call.started" => event_type::PRE_TOOL,
            "call.ended" => event_type::POST_TOOL,
            "permission.asked" => event_type::PERMISSION_REQUEST,
            "permission.replied" => PERMISSION_REPLY,
            "reply.completed" => REQUEST_END,
            "turn.ended" if self.subagent.is_some() => event_type::SUBAGENT_STOP,
            "turn.ended" => match self.turn_outcome() {
                Outcome::Ok => event_type::STOP,
                Outcome::Interrupted => event_type::INTERRUPT,
                _ => event_type::STOP_FAILURE,
            },
            other => other,
        }
    }
}

pub fn read(
    classifier: &Classifier,
    payload: &Value,
    _header: &Header,
    mut note: Note,
) -> Result<Decoded, String> {
    let hook = Hook::read(payload)?;
    let session = &payload["session"];
    note.set_type(hook.event_type());
    note.place.session.update(hook.session_id);
    note.place.subagent.update(hook.subagent);
    note.set_subagent_type(session.text("agent"));
    note.place.turn.update(payload.text("turnID"));
    note.place.model.update(payload.text("model"));
    note.place.agent_version.update(session.text("version"));

    let mut account = CallAccount::of(note);
    let mut evidence = describe(classifier, &hook, payload, &mut account).unwrap_or_default();
    evidence.extend(account.place.agent_version.clone().map(Evidence::Version));
    if let Some((subagent, call)) = hook.subagent.zip(hook.dispatch) {
        evidence.push(Evidence::spawned(subagent, call));
    }
    let mut sent = SentEvent { evidence, ..event_of_hook(account).into() };
    if let Event::SessionStarted(note, start) = &mut sent.event {
        let is_new = hook.name == "session.created";
        *start = if is_new { SessionStart::New } else { SessionStart::Resumed };
        note.details.set(Field::Trigger, if is_new { "startup" } else { "resume" });
    }
    Ok(Decoded { folder: session.text("directory").map(WorkingFolder::at), ..Decoded::of(sent) })
}

fn describe(
    classifier: &Classifier,
    hook: &Hook,
    payload: &Value,
    account: &mut CallAccount,
) -> Option<Vec<Evidence>> {
    match (hook.event_type(), &hook.call) {
        (event_type::PROMPT, _) => {
            classifier.describe_prompt(&WORDING, account, payload.text("text").unwrap_or_default())
        }
        (event_type::PRE_TOOL, Some(call)) => call.describe(classifier, &hook.servers, account),
        (event_type::POST_TOOL, Some(call)) => {
            call.describe(classifier, &hook.servers, account);
            call.close(classifier, account);
            // OpenCode's own times include the wait for permission.
            let elapsed = call.ended.zip(call.started).map(|(end, start)| (end - start) / MILLI);
            let waited = payload.int("waitedMs").unwrap_or(0);
            account.duration_ms = elapsed.map(|millis| (millis - waited).max(0));
        }
        (event_type::PERMISSION_REQUEST, _) => account.id.update(payload.text("callID")),
        (PERMISSION_REPLY, _) => {
            account
                .details
                .set_some(Field::Trigger, payload.text("reply").filter(|it| is_trigger(it)));
            let call = payload.text("callID")?.into();
            return Some(vec![Evidence::PermissionAnswered { call, at: account.place.time }]);
        }
        (REQUEST_END, _) => {
            let message = &payload["message"];
            let reply = Reply {
                id: message.text("id")?,
                message,
                steps: payload.items("steps").iter().collect(),
                last_call_at: time_of_millis(&payload["lastCallAt"]),
                attempts: payload.int("attempts"),
            };
            return Some(reply.requests(classifier, &account.place));
        }
        (event_type::SUBAGENT_STOP, _) => account.outcome = Some(hook.turn_outcome()),
        (name, _) if name == hook.name => {
            return Some(vec![Evidence::NotUnderstood(format!("hook {name}"))]);
        }
        _ => {}
    }
    None
}
