//! Claude Code's hook payloads.

use serde_json::Value;

use crate::agents::Decoder;
use crate::agents::json::{self, Lenient};
use crate::agents::observation::{Certainty, Ending, Fact, Observation, beside, skill_activated};
use crate::agents::tools::{api_error_type, number_after, opening, split_mcp_name};
use crate::record::{Field, Outcome, Record, Source, ToolType, event};

/// How Claude Code's refusals start, and what they go on to say.
const DENIALS: &[(&str, &str)] = &[
    ("permission to ", ""),
    ("permission for this ", "denied"),
    ("claude requested permissions", ""),
    ("the user doesn't want to ", ""),
    ("user rejected ", ""),
    ("", "was blocked. for security"),
    ("hook pretooluse:", "denied"),
    ("this ", "requires approval"),
    ("file is ", "denied by your permission settings"),
    ("pretooluse:", "hook error:"),
    ("blocked by ", ""),
    ("denied by ", ""),
];

/// How the notice starts that the user has stopped the agent.
pub const INTERRUPTION: &str = "[Request interrupted";
const TOOL_INTERRUPTION: &str = "[Request interrupted by user for tool use]";
/// How the result starts of a call that was stopped, by the user or because another call failed.
const CANCELLATIONS: &[&str] = &[
    "[request interrupted",
    "[tool call interrupted",
    "[tool result missing",
    "interrupted by user",
    "sibling tool call errored",
    "streaming fallback",
    "tool execution was interrupted",
];

pub fn read(decoder: &Decoder, payload: &Value, observation: &mut Observation) {
    let Observation { record, facts, transcript, .. } = observation;
    describe_tool(decoder, payload, record);
    let response = &payload["tool_response"];
    match payload.text("hook_event_name").unwrap_or_default() {
        event::POST_TOOL if record.has(Field::ToolType) => {
            record.close_with(if response.is_true("interrupted") {
                Outcome::Interrupted
            } else {
                Outcome::Ok
            });
            record.set(Field::OutputBytes, json::text_size(response));
            // Such a call's duration is its launch's, not its work's.
            let launched = response.text("status") == Some("async_launched")
                || response.text("backgroundTaskId").is_some();
            record.set_some(Field::Background, launched.then_some(true));
            if let (Some(agent_id), Some(call)) =
                (response.text("agentId"), payload.text("tool_use_id"))
            {
                facts.push(Fact::Spawned {
                    agent_id: agent_id.to_owned(),
                    tool_use_id: call.to_owned(),
                });
            }
        }
        event::POST_TOOL_FAILURE if record.has(Field::ToolType) => {
            let text = json::first_text(&payload["error"]);
            // Old versions do not set the flag for a command that was stopped.
            if payload.is_true("is_interrupt") || text.trim_end().ends_with(TOOL_INTERRUPTION) {
                record.close_with(Outcome::Interrupted);
            } else {
                fail(decoder, record, text);
            }
        }
        // Old versions give a turn no id.
        event::PROMPT if !record.has(Field::TurnId) && has_real_transcript(payload) => {
            facts.push(Fact::TurnUnnamed)
        }
        "PostToolBatch" => facts.extend(
            payload
                .items("tool_calls")
                .iter()
                .filter_map(|call| batch_ending(decoder, call, record)),
        ),
        "PermissionDenied" => {
            let mut denied = beside(record, event::POST_TOOL_FAILURE, Source::Derived);
            denied.fill_from(record, &[Field::ToolUseId]);
            describe_tool(decoder, payload, &mut denied);
            denied.close_with(Outcome::Denied);
            facts.push(Fact::CallEnded(Ending {
                record: denied,
                certainty: Certainty::Stated,
                post_follows: false,
            }));
        }
        "UserPromptExpansion" if payload.text("expansion_type") == Some("slash_command") => {
            if let Some(skill) = payload.text("command_name") {
                let once_per = record.text(Field::TurnId).unwrap_or(record.str(Field::EventId));
                facts.push(Fact::Derived(skill_activated(record, skill, "user", once_per)));
                record.set(Field::Skill, skill);
            }
        }
        event::STOP_FAILURE => {
            let text = payload
                .text("error_details")
                .or(payload.text("last_assistant_message"))
                .unwrap_or_default();
            record
                .set(Field::ErrorType, api_error_type(None, payload.text("error").unwrap_or(text)));
            decoder.privacy.set_line(record, Field::Error, text);
        }
        _ => {}
    }
    if record.closes_call() {
        record
            .set_some(Field::DurationMs, payload.int("duration_ms").filter(|millis| *millis >= 0));
    }
    // Inside a subagent `transcript_path` is still the main thread's.
    if let (Some(agent_id), None) =
        (payload.text("agent_id"), payload.text("agent_transcript_path"))
    {
        let plain =
            agent_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        *transcript = transcript
            .take()
            .filter(|_| plain)
            .map(|main| main.with_extension("").join(format!("subagents/agent-{agent_id}.jsonl")));
    }
    // Compaction reports subagents that have no type, no start and no transcript.
    transcript.take_if(|_| {
        record.event_type() == event::SUBAGENT_STOP && !record.has(Field::SubagentType)
    });
}

fn has_real_transcript(payload: &Value) -> bool {
    let path = payload.text("transcript_path").unwrap_or_default();
    super::is_own_transcript(path.as_ref(), payload.text("session_id").unwrap_or_default())
}

/// A server's configured name, as far as its spelling in a tool's name gives it away.
fn server_name(spelling: &str) -> String {
    if let Some((plugin, server)) =
        spelling.strip_prefix("plugin_").and_then(|rest| rest.split_once('_'))
    {
        format!("plugin:{plugin}:{server}")
    } else if let Some(connector) = spelling.strip_prefix("claude_ai_") {
        format!("claude.ai {}", connector.replace('_', " "))
    } else {
        spelling.to_owned()
    }
}

pub fn describe_tool(decoder: &Decoder, call: &Value, record: &mut Record) {
    let Some(name) = call.text("tool_name") else { return };
    let input = &call["tool_input"];
    let configured = call["mcp_server"].text("name");
    let family = match (name, split_mcp_name(name, configured)) {
        (_, Some((server, tool))) => {
            record.set(
                Field::McpServer,
                configured.map_or_else(|| server_name(server), str::to_owned),
            );
            record.set(Field::McpTool, tool);
            ToolType::Mcp
        }
        ("ReadMcpResourceTool" | "ReadMcpResourceDirTool" | "ListMcpResourcesTool", _)
            if input.text("server").is_some() =>
        {
            record.set_some(Field::McpServer, input.text("server"));
            ToolType::Mcp
        }
        ("Bash" | "PowerShell", _) => ToolType::Bash,
        ("Skill", _) => {
            record.set_some(
                Field::Skill,
                input
                    .text("skill")
                    .or(input.text("command"))
                    .map(|skill| skill.trim_start_matches('/')),
            );
            ToolType::Skill
        }
        ("Agent" | "Task", _) => {
            record
                .set(Field::SubagentType, input.text("subagent_type").unwrap_or("general-purpose"));
            ToolType::Agent
        }
        ("TaskUpdate", _) if input.text("status") == Some("completed") => {
            record.set(Field::Trigger, "task_completed");
            ToolType::Builtin
        }
        _ => ToolType::Builtin,
    };
    decoder.describe_call(record, name, family, input);
}

fn fail(decoder: &Decoder, record: &mut Record, text: &str) {
    let exit_code =
        text.starts_with("Exit code ").then(|| number_after(text, "Exit code ")).flatten();
    decoder.fail_call(record, text, exit_code);
}

/// Reads an outcome from the text that the model got, for a call that is known or likely not to have succeeded.
pub fn close_by_wording(decoder: &Decoder, record: &mut Record, text: &str) -> bool {
    // Only the start is the agent's own. What follows may quote the call's input or output.
    let line = opening(text)
        .trim_start_matches("<tool_use_error>")
        .lines()
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let invalid = text.starts_with("<tool_use_error>");
    // This one starts with the command's name.
    let asks =
        !invalid && (line.contains("' needs approval") || line.contains("' requires approval"));
    if text.starts_with("Exit code ") {
        let notice = text.lines().nth(1).unwrap_or_default();
        if notice.starts_with(INTERRUPTION) || text.trim_end().ends_with(TOOL_INTERRUPTION) {
            record.close_with(Outcome::Interrupted);
        } else {
            fail(decoder, record, text);
        }
    } else if asks
        || DENIALS.iter().any(|(start, phrase)| line.starts_with(start) && line.contains(phrase))
    {
        record.close_with(Outcome::Denied);
        decoder.privacy.set_line(record, Field::Error, text);
    } else if CANCELLATIONS.iter().any(|start| line.starts_with(start))
        || invalid && line.starts_with("cancelled")
    {
        record.close_with(Outcome::Interrupted);
    } else if invalid {
        fail(decoder, record, text);
    } else {
        return false;
    }
    true
}

/// A batch is the only hook that reports denials and validation errors. For any other call the Post hook wins.
fn batch_ending(decoder: &Decoder, call: &Value, batch: &Record) -> Option<Fact> {
    let mut record = beside(batch, event::POST_TOOL, Source::Derived);
    record.fill_from(batch, &[Field::Model, Field::PermissionMode]);
    record.set(Field::ToolUseId, call.text("tool_use_id")?);
    describe_tool(decoder, call, &mut record);
    decoder.privacy.add_detail(&mut record, "input", &call["tool_input"]);
    let worded = close_by_wording(decoder, &mut record, json::first_text(&call["tool_response"]));
    if !worded {
        record.close_with(Outcome::Unknown);
    }
    let certainty = if worded { Certainty::Worded } else { Certainty::Inferred };
    Some(Fact::CallEnded(Ending { record, certainty, post_follows: false }))
}
