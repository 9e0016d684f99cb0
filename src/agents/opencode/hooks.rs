//! Turns the payloads of `plugin.js` into events.
//!
//! An installed plugin is older than the binary after an upgrade, so its keys never change.

use serde_json::Value;

use super::calls::{ToolPart, WORDING};
use super::replies::{ABORTED, Reply};
use crate::agents::{Decoded, WorkingFolder};
use crate::enrich::classify::{Classifier, is_trigger};
use crate::enrich::json::Lenient;
use crate::model::event::{Event, Evidence, Kind};
use crate::model::record::time::{self, MILLI};
use crate::model::record::{Field, Outcome, Record, event_type};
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
    mut record: Record,
) -> Result<Decoded, String> {
    let hook = Hook::read(payload)?;
    let session = &payload["session"];
    record.set(Field::EventType, hook.event_type());
    record.set_some(Field::SessionId, hook.session_id);
    record.set_some(Field::AgentId, hook.subagent);
    record.set_subagent_type(session.text("agent"));
    record.set_some(Field::TurnId, payload.text("turnID"));
    record.set_some(Field::Model, payload.text("model"));
    record.set_some(Field::AgentVersion, session.text("version"));

    let mut evidence = describe(classifier, &hook, payload, &mut record).unwrap_or_default();
    evidence.extend(session.text("version").map(|version| Evidence::Version(version.to_owned())));
    if let Some((agent_id, call)) = hook.subagent.zip(hook.dispatch) {
        let (agent_id, tool_use_id) = (agent_id.to_owned(), call.to_owned());
        evidence.push(Evidence::Spawned { agent_id, tool_use_id });
    }
    let mut event = Event { evidence, ..Event::of(record) };
    if let Kind::SessionStarted { is_new } = &mut event.kind {
        *is_new = hook.name == "session.created";
        event.record.set(Field::Trigger, if *is_new { "startup" } else { "resume" });
    }
    Ok(Decoded { folder: session.text("directory").map(WorkingFolder::at), ..Decoded::of(event) })
}

fn describe(
    classifier: &Classifier,
    hook: &Hook,
    payload: &Value,
    record: &mut Record,
) -> Option<Vec<Evidence>> {
    match (hook.event_type(), &hook.call) {
        (event_type::PROMPT, _) => {
            classifier.describe_prompt(&WORDING, record, payload.text("text").unwrap_or_default())
        }
        (event_type::PRE_TOOL, Some(call)) => call.describe(classifier, &hook.servers, record),
        (event_type::POST_TOOL, Some(call)) => {
            call.describe(classifier, &hook.servers, record);
            call.close(classifier, record);
            // OpenCode's own times include the wait for permission.
            let elapsed = call.ended.zip(call.started).map(|(end, start)| (end - start) / MILLI);
            let waited = payload.int("waitedMs").unwrap_or(0);
            record.set_some(Field::DurationMs, elapsed.map(|millis| (millis - waited).max(0)));
        }
        (event_type::PERMISSION_REQUEST, _) => {
            record.set_some(Field::ToolUseId, payload.text("callID"))
        }
        (PERMISSION_REPLY, _) => {
            record.set_some(Field::Trigger, payload.text("reply").filter(|it| is_trigger(it)));
            let tool_use_id = payload.text("callID")?.to_owned();
            return Some(vec![Evidence::PermissionAnswered { tool_use_id, at: record.time }]);
        }
        (REQUEST_END, _) => {
            let message = &payload["message"];
            let reply = Reply {
                id: message.text("id")?,
                message,
                steps: payload.items("steps").iter().collect(),
                last_call_at: time::of_millis(&payload["lastCallAt"]),
                attempts: payload.int("attempts"),
            };
            return Some(reply.requests(classifier, record));
        }
        (event_type::SUBAGENT_STOP, _) => record.set(Field::Outcome, hook.turn_outcome()),
        (name, _) if name == hook.name => {
            return Some(vec![Evidence::NotUnderstood(format!("hook {name}"))]);
        }
        _ => {}
    }
    None
}
