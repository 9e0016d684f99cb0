//! Turns Cursor's hook payloads into events.
//!
//! It sends the same payloads to the hooks in Claude Code's settings, where it also fires some
//! events that `init` does not install in its own.

use serde_json::Value;

use super::settings::OWN_NAMES;
use super::tools::{MCP_PREFIX, WORDING, describe_tool};
use crate::agents::{Decoded, WorkingFolder};
use crate::enrich::classify::{Classifier, Exit, ExitOne, is_trigger};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{
    Delivery, Event, Evidence, Kind, RequestReport, Usage, beside, id_in_session,
};
use crate::model::record::{
    ErrorType, Field, Outcome, Record, SUM_OF_REQUESTS, Source, ToolType, event_type,
};
use crate::spool::Header;

struct Hook<'a> {
    name: &'a str,
    conversation_id: Option<&'a str>,
    generation_id: Option<&'a str>,
    status: Option<&'a str>,
    tool_name: Option<&'a str>,
    input: &'a Value,
    duration_ms: Option<i64>,
    /// The folder that it works in. Its `cwd` can be empty, or its own settings folder.
    workspace: Option<&'a str>,
}

impl<'a> Hook<'a> {
    fn read(payload: &'a Value) -> Result<Hook<'a>, String> {
        let duration_ms = payload.int("duration").or(payload.int("duration_ms"));
        Ok(Hook {
            name: payload.text("hook_event_name").ok_or("the payload has no hook_event_name")?,
            conversation_id: payload.any_text(&["conversation_id", "session_id"]),
            generation_id: payload.text("generation_id"),
            status: payload.text("status"),
            tool_name: payload.text("tool_name"),
            input: &payload["tool_input"],
            duration_ms: duration_ms.filter(|millis| *millis >= 0),
            workspace: payload["workspace_roots"][0].as_str().or(payload.text("cwd")),
        })
    }

    /// All but the prompt's is Cursor's own name with a capital.
    fn event_type(&self) -> String {
        match (self.name, self.status) {
            ("stop", Some("aborted")) => event_type::INTERRUPT.to_owned(),
            ("stop", Some("error")) => event_type::STOP_FAILURE.to_owned(),
            ("beforeSubmitPrompt", _) => event_type::PROMPT.to_owned(),
            (name, _) => {
                let (initial, rest) = name.split_at(name.ceil_char_boundary(1));
                initial.to_uppercase() + rest
            }
        }
    }

    /// Outside a turn, and in all of a headless run, the generation is the conversation.
    fn turn_id(&self, kind: Kind) -> Option<&str> {
        match kind {
            Kind::TurnStarted | Kind::TurnEnded(_) => self.generation_id,
            Kind::CallStarted(_) | Kind::CallEnded { .. } => self.generation_id,
            Kind::SubagentEnded => {
                self.generation_id.filter(|id| Some(*id) != self.conversation_id)
            }
            _ => None,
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
    record.set(Field::EventType, hook.event_type());
    record.set_some(Field::SessionId, hook.conversation_id);
    record.set_some(Field::AgentVersion, payload.text("cursor_version"));
    record.set_some(Field::Model, payload.text("model").filter(|model| *model != "default"));
    let trigger = payload.any_text(&["reason", "trigger"]);
    record.set_some(Field::Trigger, trigger.filter(|text| is_trigger(text)));
    describe(classifier, &hook, payload, &mut record);

    let mut event = Event::of(record);
    event.record.set_some(Field::TurnId, hook.turn_id(event.kind));
    event.evidence = evidence_in(&hook, payload, &event);
    let identity = classifier.fingerprint("event", payload);
    event.delivery = Some(Delivery { event: identity, route: None });
    match &mut event.kind {
        Kind::CallEnded { awaits_evidence } => {
            *awaits_evidence = event.record.tool_type() == Some(ToolType::Mcp)
        }
        // Without an id it would end the main thread.
        Kind::SubagentEnded if !event.record.has(Field::AgentId) => event.kind = Kind::Other,
        _ => {}
    }
    let folder = hook
        .workspace
        .map(|path| WorkingFolder { others: other_folders(payload), ..WorkingFolder::at(path) });
    Ok(Decoded { folder, ..Decoded::of(event) })
}

/// A workspace can have several roots, and its shell can stand outside them all.
fn other_folders(payload: &Value) -> Vec<String> {
    let further_roots = payload.items("workspace_roots").iter().skip(1).filter_map(Value::as_str);
    further_roots.chain(payload.text("cwd")).map(str::to_owned).collect()
}

fn describe(classifier: &Classifier, hook: &Hook, payload: &Value, record: &mut Record) {
    match (hook.name, hook.tool_name) {
        ("beforeSubmitPrompt", _) => {
            classifier.describe_prompt(&WORDING, record, payload.text("prompt").unwrap_or_default())
        }
        ("preToolUse" | "postToolUse" | "postToolUseFailure", Some(name)) => {
            record.set_some(Field::ToolUseId, payload.text("tool_use_id"));
            describe_tool(classifier, name, hook.input, record);
            match hook.name {
                "postToolUse" => close_call(classifier, hook, &payload["tool_output"], record),
                "postToolUseFailure" => close_failed_call(classifier, payload, record),
                _ => return,
            }
            record.set_some(Field::DurationMs, hook.duration_ms);
        }
        ("subagentStop", _) => {
            record.set_some(Field::AgentId, payload.text("subagent_id"));
            record.set_some(Field::SubagentType, payload.text("subagent_type"));
            record.set_some(Field::DurationMs, hook.duration_ms);
            record.set(Field::Outcome, outcome_of(hook.status));
        }
        ("afterMCPExecution", tool) => {
            record.set_some(Field::McpServer, payload.text("mcp_server_name"));
            record.set_some(Field::McpTool, tool);
        }
        _ => {}
    }
}

fn outcome_of(status: Option<&str>) -> Outcome {
    match status {
        Some("completed") => Outcome::Ok,
        Some("error") => Outcome::Error,
        Some("aborted") => Outcome::Interrupted,
        _ => Outcome::Unknown,
    }
}

/// `output` is JSON inside a string.
fn close_call(classifier: &Classifier, hook: &Hook, output: &Value, record: &mut Record) {
    let parsed = output.as_str().and_then(|text| json::parse::<Value>(text.as_bytes(), false).ok());
    let output = parsed.as_ref().map_or(output, |parsed| &parsed.value);
    record.set(Field::OutputBytes, json::text_size(output));
    classifier.privacy.add_detail(record, "output", output);
    match (record.tool_type(), output.int("exitCode")) {
        (Some(ToolType::Bash), Some(code)) => {
            let output = output.any_text(&["output", "stderr", "stdout"]).unwrap_or_default();
            let exit_one = ExitOne::of(classifier, &hook.input["command"]);
            classifier.close_command(&WORDING, record, Exit { code, output }, exit_one);
        }
        (Some(ToolType::Mcp), _) if output.is_true("isError") => {
            classifier.fail_call(&WORDING, record, json::first_text(output), None)
        }
        _ => record.close_with(Outcome::Ok),
    }
}

fn close_failed_call(classifier: &Classifier, payload: &Value, record: &mut Record) {
    let message = payload.text("error_message").unwrap_or_default();
    classifier.privacy.add_detail(record, "error", &payload["error_message"]);
    match payload.text("failure_type") {
        _ if payload.is_true("is_interrupt") => record.close_with(Outcome::Interrupted),
        Some("permission_denied") => classifier.deny_call(record, message),
        Some("timeout") => {
            classifier.fail_call(&WORDING, record, message, None);
            record.set(Field::ErrorType, ErrorType::Timeout);
        }
        // A command that fails gives its output, and no exit code.
        _ if record.tool_type() == Some(ToolType::Bash) => {
            classifier.fail_call(&WORDING, record, message, Some(1));
            record.remove(Field::ExitCode);
        }
        _ => classifier.fail_call(&WORDING, record, message, None),
    }
}

fn evidence_in(hook: &Hook, payload: &Value, event: &Event) -> Vec<Evidence> {
    let record = &event.record;
    let version = record.text(Field::AgentVersion).map(|it| Evidence::Version(it.to_owned()));
    let is_installed = OWN_NAMES.iter().any(|(_, own)| *own == hook.name);
    let own = match (hook.name, record.text(Field::McpServer).zip(hook.tool_name)) {
        _ if is_installed && hook.conversation_id.is_none() => {
            Some(Evidence::NotUnderstood(format!("hook {} without conversation_id", hook.name)))
        }
        ("afterMCPExecution", Some((server, tool))) => Some(Evidence::ServedBy {
            tool_name: format!("{MCP_PREFIX}{tool}"),
            mcp_server: server.to_owned(),
        }),
        ("stop", _) => sum_of_requests(payload, record),
        _ => None,
    };
    version.into_iter().chain(own).collect()
}

/// Only the editor counts tokens, and only for a whole turn.
fn sum_of_requests(payload: &Value, stop: &Record) -> Option<Evidence> {
    let prompt = payload.int("input_tokens").filter(|tokens| *tokens > 0)?;
    let count = |key| payload.count(key);
    let (cache_read, cache_write) = (count("cache_read_tokens"), count("cache_write_tokens"));
    let mut record = beside(stop, event_type::MODEL_REQUEST, Source::Derived);
    let key = format!("{} {} {prompt}", stop.str(Field::TurnId), count("loop_count"));
    record.set(Field::EventId, id_in_session(stop, "request", &key));
    record.set(Field::Trigger, SUM_OF_REQUESTS);
    record.set(Field::Outcome, Outcome::Ok);
    record.fill_from(stop, &[Field::Model]);
    Usage::of_whole_prompt(prompt, count("output_tokens"), cache_read, cache_write)
        .write_to(&mut record);
    Some(Evidence::Request(RequestReport::new(record, true)))
}
