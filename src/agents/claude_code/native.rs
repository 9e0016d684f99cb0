//! Reads evidence from Claude Code's native log events, and states its gateway policy.

use serde_json::Value;

use super::request_event_id;
use super::tools::WORDING;
use crate::agents::{Native, NativePolicy};
use crate::enrich::classify::Classifier;
use crate::enrich::classify::api_error_type;
use crate::enrich::json::Lenient;
use crate::model::event::Usage;
use crate::model::event::{Certainty, Ending, Evidence, RequestReport, beside};
use crate::model::record::{Field, Outcome, Record, Source, event_type};

const METADATA: &str = "\
    agent.source agent_path_count agent_type anthropic.custom_base_url anthropic.provider \
    app.entrypoint bash_command_class cache_creation_1h_tokens cache_creation_5m_tokens \
    cache_creation_tokens cache_outcome cache_read_tokens cache_ttl command_name \
    command_path_count command_source context_window_size cost_usd cost_usd_micros \
    decision_source decision_type enabled_via error_class event.sequence final_model \
    first_content_ms has_hooks has_mcp host_owned_mcp input_tokens interaction.duration_ms \
    interaction.sequence invocation_trigger is_async is_built_in is_plugin llm_request.context \
    marketplace.name mcp_server_scope mcp_tool.name message.uuid model_swapped organization.id \
    output_tokens parent.source permission_mode plugin.name plugin.scope plugin.version \
    plugin_id_hash post_tokens pre_tokens precompute_reuse prompt.id query_source_safe \
    queued_sends request_id response_length safe_mode server_name server_scope skill.source \
    skill_path_count span.type stop_reason tool_input_size_bytes tool_name_safe \
    tool_result_size_bytes tool_use_id total_tokens total_tool_uses transport_type trigger \
    user.id user_prompt_length";

pub const NATIVE: Native = Native {
    service: "claude-code",
    states_version: true,
    thread_attribute: "session.id",
    other_thread_attributes: &[],
    events: &["api_request", "api_error", "tool_decision", "tool_result"],
    read,
    policy: NativePolicy {
        drop_events: &[
            "hook_registered",
            "hook_execution_start",
            "hook_execution_complete",
            "managed_settings_resolved",
        ],
        summary_attributes: &["user_prompt", "full_command"],
        full_attributes: &[
            "prompt_text",
            "tool_input",
            "tool_parameters",
            "bash_command",
            "bash_argv0",
            "new_context",
        ],
        metric_labels: &["query_source", "effort", "speed", "start_type"],
        names: &["anthropic.mcp.server.name"],
        metadata: METADATA,
        ..NativePolicy::CLOSED
    },
};

fn read(classifier: &Classifier, log: &Value, place: &Record) -> Vec<Evidence> {
    let name = log.text("event.name").unwrap_or_default();
    let fact = match (name, log.text("tool_use_id")) {
        ("api_request" | "api_error", _) => Evidence::Request(RequestReport::new(
            request(classifier, log, place, name == "api_error"),
            true,
        )),
        ("tool_decision", Some(call)) if log.text("decision") == Some("accept") => {
            Evidence::PermissionAnswered { tool_use_id: call.to_owned(), at: place.time }
        }
        ("tool_decision" | "tool_result", Some(call)) => {
            let mut record = beside(place, event_type::POST_TOOL, Source::Native);
            record.set(Field::ToolUseId, call);
            record.set_some(Field::DurationMs, log.int("duration_ms"));
            let mut certainty = Certainty::Stated;
            match name {
                "tool_decision" => record.close_with(Outcome::Denied),
                _ if log.is_true("success") => record.close_with(Outcome::Ok),
                _ => {
                    // An interrupt is also a result without success, and other sources say more
                    // about errors.
                    certainty = Certainty::Inferred;
                    classifier.fail_call(
                        &WORDING,
                        &mut record,
                        log.text("error").unwrap_or_default(),
                        None,
                    );
                }
            }
            Evidence::CallEnded(Ending { record, certainty, post_follows: name == "tool_result" })
        }
        _ => return Vec::new(),
    };
    vec![fact]
}

fn request(classifier: &Classifier, log: &Value, place: &Record, failed: bool) -> Record {
    let mut record = beside(place, event_type::MODEL_REQUEST, Source::Native);
    for (field, key) in [
        (Field::TurnId, "prompt.id"),
        (Field::AgentId, "agent_id"),
        (Field::RequestId, "request_id"),
        (Field::Model, "model"),
    ] {
        record.set_some(field, log.text(key));
    }
    for (field, key) in [
        (Field::DurationMs, "duration_ms"),
        (Field::TtftMs, "ttft_ms"),
        (Field::Attempts, "attempt"),
        (Field::StatusCode, "status_code"),
    ] {
        record.set_some(field, log.int(key));
    }
    record.set_some(Field::EventId, log.text("request_id").map(request_event_id));
    record.set_some(
        Field::Trigger,
        log.text("query_source").filter(|source| *source == "compact").map(|_| "compaction"),
    );
    record.set(Field::Outcome, if failed { Outcome::Error } else { Outcome::Ok });
    if failed {
        let text = log.text("error").unwrap_or_default();
        record.set(Field::ErrorType, api_error_type(log.int("status_code"), text));
        classifier.privacy.set_line(&mut record, Field::Error, text);
        return record;
    }
    let [input, output, cache_read, cache_write, cache_write_1h] = [
        "input_tokens",
        "output_tokens",
        "cache_read_tokens",
        "cache_creation_tokens",
        "cache_creation_1h_tokens",
    ]
    .map(|key| log.int(key).unwrap_or(0));
    Usage { input, output, cache_read, cache_write, cache_write_1h, ..Usage::default() }
        .write_to(&mut record);
    record.set_some(Field::ServiceTier, log.text("speed").filter(|speed| *speed != "normal"));
    let cost = log["cost_usd"].as_f64().or_else(|| log.text("cost_usd")?.parse().ok());
    if let Some(cost) = cost.filter(|cost| *cost > 0.0 && *cost < 1e6) {
        record.set(Field::CostUsd, (cost * 1e9).round() / 1e9);
        record.set(Field::CostSource, "agent");
    }
    record
}
