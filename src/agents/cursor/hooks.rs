//! Turns Cursor's hook payloads into events.
//!
//! It sends the same payloads to the hooks in Claude Code's settings, where it also fires some
//! events that `init` does not install in its own.

use serde_json::Value;

use super::settings::OWN_NAMES;
use super::tools::{MCP_PREFIX, WORDING, describe_tool};
use crate::agents::kit::hooks::event_of_hook;
use crate::agents::{Decoded, WorkingFolder};
use crate::enrich::classify::{Classifier, Exit, ExitOne, Printed, is_trigger};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{
    CallAccount, CallEnd, Delivery, Event, Evidence, Learned, Note, Place, Request, SentEvent,
    Usage,
};
use crate::model::record::{
    ErrorType, Field, Outcome, SUM_OF_REQUESTS, Source, ToolType, event_type,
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
    fn turn_id(&self, event: &Event) -> Option<&'a str> {
        match event {
            Event::TurnStarted(_) | Event::TurnEnded(..) => self.generation_id,
            Event::CallStarted(..) | Event::CallEnded(..) => self.generation_id,
            Event::SubagentEnded(_) => {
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
    mut note: Note,
) -> Result<Decoded, String> {
    let hook = Hook::read(payload)?;
    note.set_type(&hook.event_type());
    note.place.session.update(hook.conversation_id);
    note.place.agent_version.update(payload.text("cursor_version"));
    note.place.model.update(payload.text("model").filter(|model| *model != "default"));
    let trigger = payload.any_text(&["reason", "trigger"]);
    note.details.set_some(Field::Trigger, trigger.filter(|text| is_trigger(text)));
    let mut account = CallAccount::of(note);
    describe(classifier, &hook, payload, &mut account);

    let mut event = event_of_hook(account);
    let turn = hook.turn_id(&event);
    event.note_mut().place.turn.update(turn);
    let evidence = evidence_in(&hook, payload, event.place());
    let event = match event {
        Event::CallEnded(call, _) if call.tool.family == Some(ToolType::Mcp) => {
            Event::CallEnded(call, CallEnd::AwaitsEvidence)
        }
        // Without an id it would end the main thread.
        Event::SubagentEnded(note) if note.place.is_on_main_thread() => Event::Other(note),
        other => other,
    };
    let delivery = Some(Delivery { event: classifier.fingerprint("event", payload), route: None });
    let folder = hook
        .workspace
        .map(|path| WorkingFolder { others: other_folders(payload), ..WorkingFolder::at(path) });
    Ok(Decoded { folder, ..Decoded::of(SentEvent { evidence, delivery, ..event.into() }) })
}

/// A workspace can have several roots, and its shell can stand outside them all.
fn other_folders(payload: &Value) -> Vec<String> {
    let further_roots = payload.items("workspace_roots").iter().skip(1).filter_map(Value::as_str);
    further_roots.chain(payload.text("cwd")).map(str::to_owned).collect()
}

fn describe(classifier: &Classifier, hook: &Hook, payload: &Value, account: &mut CallAccount) {
    match (hook.name, hook.tool_name) {
        ("beforeSubmitPrompt", _) => classifier.describe_prompt(
            &WORDING,
            account,
            payload.text("prompt").unwrap_or_default(),
        ),
        ("preToolUse" | "postToolUse" | "postToolUseFailure", Some(name)) => {
            account.id.update(payload.text("tool_use_id"));
            describe_tool(classifier, name, hook.input, account);
            match hook.name {
                "postToolUse" => close_call(classifier, hook, &payload["tool_output"], account),
                "postToolUseFailure" => close_failed_call(classifier, hook, payload, account),
                _ => return,
            }
            account.duration_ms = hook.duration_ms;
        }
        ("subagentStop", _) => {
            account.place.subagent.update(payload.text("subagent_id"));
            account.place.subagent_type.update(payload.text("subagent_type"));
            account.duration_ms = hook.duration_ms;
            account.outcome = Some(outcome_of(hook.status));
        }
        ("afterMCPExecution", tool) => {
            account.tool.server.update(payload.text("mcp_server_name"));
            account.details.set_some(Field::McpTool, tool);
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
fn close_call(classifier: &Classifier, hook: &Hook, output: &Value, account: &mut CallAccount) {
    let parsed = output.as_str().and_then(|text| json::parse::<Value>(text.as_bytes(), false).ok());
    let output = parsed.as_ref().map_or(output, |parsed| &parsed.value);
    account.details.set(Field::OutputBytes, json::text_size(output));
    classifier.privacy.add_detail(&mut account.details, "output", output);
    match (account.tool.family, output.int("exitCode")) {
        (Some(ToolType::Bash), Some(code)) => {
            let output = output.any_text(&["output", "stderr", "stdout"]).unwrap_or_default();
            let exit_one = ExitOne::of(classifier, &hook.input["command"]);
            classifier.close_command(&WORDING, account, Exit { code, output }, exit_one);
        }
        (Some(ToolType::Mcp), _) if output.is_true("isError") => {
            classifier.fail_call(&WORDING, account, json::first_text(output), None)
        }
        _ => account.close_with(Outcome::Ok),
    }
    let streams = ["output", "stdout", "stderr"].map(|key| output[key].as_str());
    judge_checks(classifier, hook, &Vec::from_iter(streams.into_iter().flatten()), account);
}

fn judge_checks(classifier: &Classifier, hook: &Hook, streams: &[&str], account: &mut CallAccount) {
    if account.details.has(Field::Check) && !streams.is_empty() {
        let checks = classifier.checks_in(&WORDING, account.tool.name.or_empty(), hook.input);
        classifier.judge_checks(account, &checks, Printed::All(&streams.join("\n")));
    }
}

fn close_failed_call(
    classifier: &Classifier,
    hook: &Hook,
    payload: &Value,
    account: &mut CallAccount,
) {
    let message = payload.text("error_message").unwrap_or_default();
    classifier.privacy.add_detail(&mut account.details, "error", &payload["error_message"]);
    match payload.text("failure_type") {
        _ if payload.is_true("is_interrupt") => account.close_with(Outcome::Interrupted),
        Some("permission_denied") => classifier.deny_call(account, message),
        Some("timeout") => {
            classifier.fail_call(&WORDING, account, message, None);
            account.details.set(Field::ErrorType, ErrorType::Timeout);
        }
        // A command that fails gives its output, and no exit code.
        _ if account.tool.family == Some(ToolType::Bash) => {
            classifier.fail_call(&WORDING, account, message, Some(1));
            account.details.remove(&[Field::ExitCode]);
            judge_checks(classifier, hook, &[message], account);
        }
        _ => classifier.fail_call(&WORDING, account, message, None),
    }
}

fn evidence_in(hook: &Hook, payload: &Value, place: &Place) -> Vec<Evidence> {
    let version = place.agent_version.clone().map(Evidence::Version);
    let is_installed = OWN_NAMES.iter().any(|(_, own)| *own == hook.name);
    let own = match (hook.name, payload.text("mcp_server_name").zip(hook.tool_name)) {
        _ if is_installed && hook.conversation_id.is_none() => {
            Some(Evidence::NotUnderstood(format!("hook {} without conversation_id", hook.name)))
        }
        ("afterMCPExecution", Some((server, tool))) => Some(Evidence::ServedBy {
            tool_name: format!("{MCP_PREFIX}{tool}").into(),
            server: server.into(),
        }),
        ("stop", _) => sum_of_requests(payload, place),
        _ => None,
    };
    version.into_iter().chain(own).collect()
}

/// Only the editor counts tokens, and only for a whole turn.
fn sum_of_requests(payload: &Value, place: &Place) -> Option<Evidence> {
    let prompt = payload.int("input_tokens").filter(|tokens| *tokens > 0)?;
    let count = |key| payload.count(key);
    let (cache_read, cache_write) = (count("cache_read_tokens"), count("cache_write_tokens"));
    let mut sum = Request::beside(place, Source::Derived);
    let key = format!("{} {} {prompt}", place.turn.or_empty(), count("loop_count"));
    sum.event_id = Some(place.id_in_session("request", &key));
    sum.details.set(Field::Trigger, SUM_OF_REQUESTS);
    sum.outcome = Some(Outcome::Ok);
    sum.place.model.clone_from(&place.model);
    Usage::of_whole_prompt(prompt, count("output_tokens"), cache_read, cache_write)
        .write_to(&mut sum);
    Some(sum.into())
}
