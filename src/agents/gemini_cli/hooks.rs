//! Turns Gemini CLI's hook payloads into events.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::outcomes::Report;
use super::settings::OWN_NAMES;
use super::tools::{Call, McpTool, SHELL, WORDING};
use crate::agents::kit::hooks::event_of_hook;
use crate::agents::{Decoded, WorkingFolder, delivery};
use crate::enrich::classify::{Classifier, is_trigger};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{
    CallAccount, CallEnd, Clues, Event, Evidence, Learned, MissingIds, Note, SentEvent,
    SessionStart,
};
use crate::model::record::{Field, ToolType, event_type, time};
use crate::spool::Header;

/// The events that are known and not installed. They fire for every request or streamed chunk.
const UNUSED_EVENTS: &[&str] = &["PreCompress", "BeforeModel", "BeforeToolSelection", "AfterModel"];

struct Hook<'a> {
    name: &'a str,
    transcript_path: Option<&'a str>,
    trigger: Option<&'a str>,
    call: Option<Call<'a>>,
    asks_permission: bool,
}

impl<'a> Hook<'a> {
    fn read(payload: &'a Value) -> Result<Hook<'a>, String> {
        let context = &payload["mcp_context"];
        let mcp = context.text("server_name").zip(context.text("tool_name"));
        let mcp = mcp.map(|(server, tool)| McpTool { server, tool });
        let input = &payload["tool_input"];
        Ok(Hook {
            name: payload.text("hook_event_name").ok_or("the payload has no hook_event_name")?,
            transcript_path: payload.path("transcript_path"),
            trigger: payload.any_text(&["source", "reason", "trigger"]),
            call: payload.text("tool_name").map(|name| Call { name, input, mcp }),
            asks_permission: payload.text("notification_type") == Some("ToolPermission"),
        })
    }

    fn event_type(&self) -> &str {
        match OWN_NAMES.iter().find(|(_, own)| *own == self.name) {
            Some((event_type::PERMISSION_REQUEST, _)) if !self.asks_permission => self.name,
            Some((event_type, _)) => event_type,
            None => self.name,
        }
    }

    /// A resumed session's start names a file that is then deleted, and an empty session's file is
    /// gone by its end. The one document that old versions rewrite is left to `import`.
    fn chat(&self) -> Option<PathBuf> {
        let is_boundary = matches!(self.name, event_type::SESSION_START | event_type::SESSION_END);
        let path = self.transcript_path.filter(|path| !is_boundary && path.ends_with(".jsonl"));
        path.map(PathBuf::from)
    }

    fn is_known(&self) -> bool {
        OWN_NAMES.iter().any(|(_, own)| *own == self.name) || UNUSED_EVENTS.contains(&self.name)
    }
}

pub fn is_own(payload: &Value) -> bool {
    let names_chat = |path: &str| path.contains("/chats/session-");
    let has_own_name = matches!(
        payload.text("hook_event_name"),
        Some("BeforeAgent" | "AfterAgent" | "BeforeTool" | "AfterTool")
    );
    payload.get("timestamp").is_some()
        && (has_own_name || payload.text("transcript_path").is_some_and(names_chat))
}

pub fn read(
    classifier: &Classifier,
    payload: &Value,
    header: &Header,
    mut note: Note,
) -> Result<Decoded, String> {
    let hook = Hook::read(payload)?;
    note.set_type(hook.event_type());
    if hook.event_type() != hook.name {
        note.details.set(Field::HookEvent, hook.name);
    }
    note.place.session.update(payload.text("session_id"));
    note.details.set_some(Field::Trigger, hook.trigger.filter(|text| is_trigger(text)));
    let sent_at = payload.text("timestamp").and_then(time::from_rfc3339).unwrap_or(note.place.time);
    let mut account = CallAccount::of(note);
    describe(classifier, &hook, payload, &mut account);

    let input = hook.call.as_ref().map(|call| classifier.input_hash(call.input));
    let clues = Clues { sent_at, input: input.unwrap_or_default() };
    let identity = json!([hook.name, payload["timestamp"], clues.input]);
    let mut sent = SentEvent::from(event_of_hook(account));
    sent.delivery = Some(delivery(classifier, &identity, header));
    match &mut sent.event {
        Event::SessionStarted(_, start @ SessionStart::Other) => *start = SessionStart::New,
        // Only the chat says which subagent the call started.
        Event::CallEnded(call, end) if call.tool.family == Some(ToolType::Agent) => {
            *end = CallEnd::AwaitsEvidence
        }
        _ => {}
    }
    // The chat has no row for a wait.
    if !matches!(sent.event, Event::WaitStarted(_)) {
        sent.missing_ids = MissingIds::All(clues);
    }
    if !hook.is_known() {
        sent.evidence.push(Evidence::NotUnderstood(format!("hook {}", hook.name)));
    }
    let folder = payload.text("cwd").map(WorkingFolder::at);
    Ok(Decoded { history: hook.chat(), folder, ..Decoded::of(sent) })
}

fn describe(classifier: &Classifier, hook: &Hook, payload: &Value, account: &mut CallAccount) {
    match (hook.event_type(), &hook.call) {
        (event_type::PROMPT, _) => classifier.describe_prompt(
            &WORDING,
            account,
            payload.text("prompt").unwrap_or_default(),
        ),
        (event_type::STOP, _) => {
            let reply = &payload["prompt_response"];
            classifier.privacy.set_line(
                &mut account.details,
                Field::Summary,
                json::first_text(reply),
            );
            classifier.privacy.add_detail(&mut account.details, "reply", reply);
        }
        (event_type::PERMISSION_REQUEST, _) => {
            describe_request(classifier, &payload["details"], account)
        }
        (event_type::PRE_TOOL, Some(call)) => call.describe(classifier, account),
        (event_type::POST_TOOL, Some(call)) => {
            call.describe(classifier, account);
            let response = &payload["tool_response"];
            let error = response["error"].text("message");
            let report = Report {
                text: error.unwrap_or(json::first_text(&response["llmContent"])),
                display: &response["returnDisplay"],
                is_error: response["error"].is_object(),
            };
            report.close(classifier, call, account);
        }
        _ => {}
    }
}

/// Only a command can be told from the request. The session finds any other call by its time.
fn describe_request(classifier: &Classifier, details: &Value, account: &mut CallAccount) {
    if let Some(command) = details.text("command") {
        let input = json!({"command": command});
        Call { name: SHELL, input: &input, mcp: None }.describe(classifier, account);
    }
}
