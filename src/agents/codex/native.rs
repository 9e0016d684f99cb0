//! Reads evidence from Codex's native log events, and states its gateway policy.

use serde_json::Value;

use super::outcomes::{Report, exit_one_of_arguments};
use super::tools::WORDING;
use super::usage;
use crate::agents::{Native, NativePolicy};
use crate::enrich::classify::Classifier;
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Certainty, Ending, Evidence, RequestReport, beside, skill_activated};
use crate::model::record::{Field, Outcome, Record, Source, event_type};

const USAGE_KEYS: [&str; 4] =
    ["input_token_count", "output_token_count", "cached_token_count", "cache_write_token_count"];

const METADATA: &str = "\
    aborted approval_policy auth_mode cache_write_token_count cached_token_count call_id \
    child_thread_id codex.mcp.call.outcome codex.mcp.error.code codex.request.reasoning_effort \
    codex.response.receive_wait_ms codex.tool.phase codex.turn.reasoning_effort \
    codex.turn.token_usage.* codex.usage.* communication_id conversation.id critical_path_status \
    dispatch_to_result_ready_ms env event.kind kind level mcp.connector.id mcp.connector.name \
    mcp.transport model_reasoning_effort originator os os_version output_truncated product_sku \
    provider_name reasoning_effort reasoning_summary reasoning_token_count receiver_thread_id \
    rpc.system sampling_request_count sampling_retry_count sandbox_policy sender_thread_id \
    skill.invocation_type skill.scope slug state thread.id tool_namespace tool_result_seq \
    turn.id turn_id turn_kind";

pub const NATIVE: Native = Native {
    service: "codex",
    states_version: true,
    thread_attribute: "conversation.id",
    other_thread_attributes: &["thread_id", "sender_thread_id", "thread.id"],
    events: &[
        "codex.sse_event",
        "codex.websocket_event",
        "codex.api_request",
        "codex.skill_invocation",
        "codex.tool_decision",
        "codex.tool_result",
    ],
    read,
    policy: NativePolicy {
        drop_events: &["codex.startup_phase", "codex.guardian_probe_comparison"],
        is_noisy: true,
        keep_spans: &["session_task.turn", "mcp.tools.call"],
        keep_spans_with: &["tool_source", "gen_ai.usage.input_tokens"],
        metric_labels: &["token_type", "invoke_type", "hook_name"],
        metadata: METADATA,
        ..NativePolicy::CLOSED
    },
};

fn read(classifier: &Classifier, log: &Value, place: &Record) -> Vec<Evidence> {
    let fact = match log.text("event.name").unwrap_or_default() {
        // `response.completed` comes twice, once with the counts, and with no id of the request.
        "codex.sse_event" | "codex.websocket_event" if log.int(USAGE_KEYS[0]).is_some() => {
            let mut record = beside(place, event_type::MODEL_REQUEST, Source::Native);
            record.set_some(Field::Model, log.text("model"));
            record.set_some(Field::TtftMs, log.int("ttft_ms"));
            record.set(Field::Outcome, Outcome::Ok);
            usage(log, USAGE_KEYS).write_to(&mut record);
            Some(Evidence::Request(RequestReport::new(record, true)))
        }
        "codex.api_request" => log
            .int("attempt")
            .filter(|retries| *retries > 0)
            .map(|retries| Evidence::Retried { at: place.time, attempts: retries + 1 }),
        "codex.skill_invocation" => {
            log.text("skill.name").zip(log.text("turn.id")).map(|(skill, turn)| {
                let trigger = if log.text("skill.invocation_type") == Some("explicit") {
                    "user"
                } else {
                    "model"
                };
                let mut record = skill_activated(place, skill, trigger, turn);
                record.set(Field::TurnId, turn);
                Evidence::Derived(record)
            })
        }
        "codex.tool_decision" => log.text("call_id").map(|call| match log.text("decision") {
            Some("denied" | "abort") => ending(place, call, Certainty::Stated, false, |record| {
                record.close_with(Outcome::Denied)
            }),
            _ => Evidence::PermissionAnswered { tool_use_id: call.to_owned(), at: place.time },
        }),
        "codex.tool_result" => tool_result(classifier, log, place),
        _ => None,
    };
    fact.into_iter().collect()
}

fn ending(
    place: &Record,
    call: &str,
    certainty: Certainty,
    post_follows: bool,
    close: impl FnOnce(&mut Record),
) -> Evidence {
    let mut record = beside(place, event_type::POST_TOOL, Source::Native);
    record.set(Field::ToolUseId, call);
    close(&mut record);
    Evidence::CallEnded(Ending { record, certainty, post_follows })
}

fn tool_result(classifier: &Classifier, log: &Value, place: &Record) -> Option<Evidence> {
    let (name, output, success) =
        (log.text("tool_name")?, log.text("output").unwrap_or_default(), log.is_true("success"));
    // The code-mode wrapper, a poll and a tool search have no hooks, and a running command has not
    // ended.
    let report = Report::read(output);
    let is_command = matches!(name, "exec_command" | "shell_command" | "shell");
    if is_command && report.process.is_some()
        || matches!(name, "exec" | "wait" | "write_stdin" | "tool_search")
    {
        return None;
    }
    Some(ending(place, log.text("call_id")?, Certainty::Worded, success, |record| {
        record.set_some(Field::DurationMs, log.int("duration_ms"));
        record.set_some(Field::McpServer, log.text("mcp_server"));
        let arguments = log.text("arguments").filter(|_| is_command).unwrap_or_default();
        let exit_one = json::parse(arguments.as_bytes(), false)
            .map(|arguments| exit_one_of_arguments(classifier, &arguments.value))
            .unwrap_or_default();
        // `success` is true for a command that exits 3.
        match (success, is_command) {
            (true, false) => record.close_with(Outcome::Ok),
            _ if report.close(classifier, record, exit_one) => {}
            (true, true) => record.close_with(Outcome::Unknown),
            (false, _) => classifier.fail_call(&WORDING, record, output, None),
        }
    }))
}
