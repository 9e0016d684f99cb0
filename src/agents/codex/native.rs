//! Reads evidence from Codex's native log events, and states its gateway policy.

use serde_json::{Value, json};

use super::outcomes::{Report, command_in};
use super::tools::WORDING;
use super::usage;
use crate::agents::{Native, NativePolicy};
use crate::enrich::classify::{Classifier, ExitOne, Printed};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{
    CallAccount, Certainty, Ending, Evidence, Learned, Place, Request, skill_activated,
};
use crate::model::record::{Field, Outcome, Source};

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

fn read(classifier: &Classifier, log: &Value, place: &Place) -> Vec<Evidence> {
    let fact = match log.text("event.name").unwrap_or_default() {
        // `response.completed` comes twice, once with the counts, and with no id of the request.
        "codex.sse_event" | "codex.websocket_event" if log.int(USAGE_KEYS[0]).is_some() => {
            let mut request = Request::beside(place, Source::Native);
            request.place.model.update(log.text("model"));
            request.details.set_some(Field::TtftMs, log.int("ttft_ms"));
            request.outcome = Some(Outcome::Ok);
            usage(log, USAGE_KEYS).write_to(&mut request);
            Some(request.into())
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
                let mut note = skill_activated(place, skill, trigger, turn);
                note.place.turn = Some(turn.into());
                Evidence::Derived(note)
            })
        }
        "codex.tool_decision" => log.text("call_id").map(|id| decision(log, place, id)),
        "codex.tool_result" => tool_result(classifier, log, place),
        _ => None,
    };
    fact.into_iter().collect()
}

fn decision(log: &Value, place: &Place, id: &str) -> Evidence {
    if !matches!(log.text("decision"), Some("denied" | "abort")) {
        return Evidence::PermissionAnswered { call: id.into(), at: place.time };
    }
    let mut call = CallAccount::end(place, id, Source::Native);
    call.close_with(Outcome::Denied);
    Evidence::CallEnded(Ending { call, certainty: Certainty::Stated, post_follows: false })
}

fn tool_result(classifier: &Classifier, log: &Value, place: &Place) -> Option<Evidence> {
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
    let mut call = CallAccount::end(place, log.text("call_id")?, Source::Native);
    call.duration_ms = log.int("duration_ms");
    call.tool.server.update(log.text("mcp_server"));
    let arguments = log.text("arguments").filter(|_| is_command).unwrap_or_default();
    let arguments: Value =
        json::parse(arguments.as_bytes(), false).map(|it| it.value).unwrap_or_default();
    let command = command_in(&arguments);
    let exit_one = ExitOne::of(classifier, command);
    // `success` is true for a command that exits 3.
    match (success, is_command) {
        (true, false) => call.close_with(Outcome::Ok),
        _ if report.close(classifier, &mut call, exit_one) => {}
        (true, true) => call.close_with(Outcome::Unknown),
        (false, _) => classifier.fail_call(&WORDING, &mut call, output, None),
    }
    if is_command {
        let checks = classifier.checks_in(&WORDING, name, &json!({"command": command}));
        // Telemetry can shorten an output.
        classifier.judge_checks(&mut call, &checks, Printed::Part(&report.output));
    }
    Some(Evidence::CallEnded(Ending { call, certainty: Certainty::Worded, post_follows: success }))
}
