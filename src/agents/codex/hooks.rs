//! Codex's hook payloads.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{USAGE_KEYS, id_in_thread, usage};
use crate::agents::Decoder;
use crate::agents::json::{self, Lenient};
use crate::agents::observation::{Fact, Observation, RequestReport, beside};
use crate::agents::tools::{api_error_type, split_mcp_name};
use crate::record::{Field, Outcome, Record, Source, ToolType, event};

/// Programs with which the model reads a skill's file.
const READERS: &[&str] = &["cat", "sed", "head", "tail", "nl", "less", "bat"];
static SKILL_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(>\s*|\s-i.*)?[^\s>]*skills/(?:[^\s/]+/)*?([A-Za-z0-9_.:-]+)/SKILL\.md"#)
        .expect("a fixed pattern")
});

pub fn read(decoder: &Decoder, payload: &Value, observation: &mut Observation) {
    let Observation { record, facts, .. } = observation;
    describe_tool(decoder, payload, record);
    let response = &payload["tool_response"];
    match (payload.text("hook_event_name").unwrap_or_default(), record.tool_type()) {
        (event::PRE_TOOL, Some(family)) if family != ToolType::Bash => {
            facts.push(Fact::FailsSilently)
        }
        (event::POST_TOOL, Some(family)) => {
            record.set(Field::OutputBytes, json::text_size(response));
            // A failed command gets the same Post hook as a good one, with no exit code. Other tools get none if they fail.
            record.close_with(if family == ToolType::Bash {
                Outcome::Unknown
            } else {
                Outcome::Ok
            });
            if response.is_true("isError") {
                decoder.fail_call(record, json::first_text(response), None);
            }
            // The hook's name for an MCP server is not the configured one.
            facts.extend(
                matches!(family, ToolType::Bash | ToolType::Mcp).then_some(Fact::AwaitsEnding),
            );
        }
        ("PreModelRequest", _) => facts.push(Fact::RequestStarted),
        ("PostModelRequest", _) => facts.push(Fact::Request(request(decoder, payload, record))),
        // Notify reports the same turn, and gets the same id. A repeat after a blocking hook is an event of its own.
        (event::STOP | event::SUBAGENT_STOP, _)
            if record.has(Field::TurnId) && !payload.is_true("stop_hook_active") =>
        {
            record.set(Field::EventId, id_in_thread(record, "stop", record.str(Field::TurnId)));
        }
        _ => {}
    }
}

pub fn describe_tool(decoder: &Decoder, call: &Value, record: &mut Record) {
    let Some(name) = call.text("tool_name") else { return };
    let input = &call["tool_input"];
    let family = match split_mcp_name(name, None) {
        Some((server, tool)) => {
            record.set(Field::McpServer, server);
            record.set(Field::McpTool, tool);
            ToolType::Mcp
        }
        None if name == "Bash" => ToolType::Bash,
        // The namespace is joined to the name with nothing between.
        None if name.ends_with("spawn_agent") => {
            record.set(Field::SubagentType, input.text("agent_type").unwrap_or("default"));
            record.set(Field::Background, true);
            ToolType::Agent
        }
        None => ToolType::Builtin,
    };
    decoder.describe_call(record, name, family, input);
    let command = input.text("command").unwrap_or_default();
    if name == "apply_patch" {
        let file =
            command.lines().find(|line| line.starts_with("*** ") && line.contains(" File: "));
        decoder.privacy.set_line(
            record,
            Field::Summary,
            file.unwrap_or_default().trim_start_matches("*** "),
        );
    } else if READERS.contains(&record.str(Field::BashCli)) && command.contains("SKILL.md") {
        let read = SKILL_FILE
            .captures(command.lines().next().unwrap_or_default())
            .filter(|found| found.get(1).is_none());
        record.set_some(Field::Skill, read.map(|found| found[2].to_owned()));
    }
}

fn request(decoder: &Decoder, payload: &Value, hook: &Record) -> RequestReport {
    let mut record = beside(hook, event::MODEL_REQUEST, Source::Derived);
    record.fill_from(hook, &[Field::Model, Field::RequestId]);
    let key = payload
        .text("response_id")
        .or(payload.text("request_id"))
        .unwrap_or(hook.str(Field::EventId));
    record.set(Field::EventId, id_in_thread(hook, "request", key));
    record.set_some(Field::Attempts, payload.int("attempt_number"));
    record.set_some(
        Field::Trigger,
        payload.text("kind").filter(|kind| kind.contains("compaction")).map(|_| "compaction"),
    );
    if payload["token_usage"].is_object() {
        usage(&payload["token_usage"], USAGE_KEYS).write_to(&mut record);
    }
    let outcome = match payload.text("status") {
        Some("completed") => Outcome::Ok,
        Some("failed") => Outcome::Error,
        Some("cancelled") => Outcome::Interrupted,
        _ => Outcome::Unknown,
    };
    record.set(Field::Outcome, outcome);
    if outcome == Outcome::Error {
        let text = json::first_text(&payload["error"]);
        record.set(Field::ErrorType, api_error_type(None, text));
        decoder.privacy.set_line(&mut record, Field::Error, text);
    }
    RequestReport::new(record, outcome != Outcome::Error)
}
