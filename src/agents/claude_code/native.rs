//! Reads evidence from Claude Code's native log events, and states its gateway policy.

use serde_json::Value;

use super::request_event_id;
use super::tools::WORDING;
use crate::agents::{Native, NativePolicy};
use crate::enrich::classify::Classifier;
use crate::enrich::json::Lenient;
use crate::model::event::{
    CallAccount, Certainty, Ending, Evidence, Learned, Place, Request, Usage,
};
use crate::model::record::{Field, Outcome, Source};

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

fn read(classifier: &Classifier, log: &Value, place: &Place) -> Vec<Evidence> {
    let fact = match (log.text("event.name").unwrap_or_default(), log.text("tool_use_id")) {
        ("api_request", _) => answered_request(log, place).into(),
        ("api_error", _) => {
            let mut request = request(log, place);
            let text = log.text("error").unwrap_or_default();
            classifier.fail_request(&mut request, log.int("status_code"), text);
            request.into()
        }
        ("tool_decision", Some(id)) if log.text("decision") == Some("accept") => {
            Evidence::PermissionAnswered { call: id.into(), at: place.time }
        }
        ("tool_decision", Some(id)) => {
            let mut call = ended_call(log, place, id);
            call.close_with(Outcome::Denied);
            Evidence::CallEnded(Ending { call, certainty: Certainty::Stated, post_follows: false })
        }
        ("tool_result", Some(id)) => call_result(classifier, log, ended_call(log, place, id)),
        _ => return Vec::new(),
    };
    vec![fact]
}

fn ended_call(log: &Value, place: &Place, id: &str) -> CallAccount {
    let duration_ms = log.int("duration_ms");
    CallAccount { duration_ms, ..CallAccount::end(place, id, Source::Native) }
}

fn call_result(classifier: &Classifier, log: &Value, mut call: CallAccount) -> Evidence {
    let certainty = if log.is_true("success") {
        call.close_with(Outcome::Ok);
        Certainty::Stated
    } else {
        classifier.fail_call(&WORDING, &mut call, log.text("error").unwrap_or_default(), None);
        // An interrupt is also a result without success, and other sources say more about errors.
        Certainty::Inferred
    };
    Evidence::CallEnded(Ending { call, certainty, post_follows: true })
}

fn request(log: &Value, place: &Place) -> Request {
    let mut request = Request::beside(place, Source::Native);
    request.place.turn.update(log.text("prompt.id"));
    request.place.subagent.update(log.text("agent_id"));
    request.place.model.update(log.text("model"));
    request.id.update(log.text("request_id"));
    request.event_id = log.text("request_id").map(request_event_id);
    request.duration_ms = log.int("duration_ms");
    request.attempts = log.int("attempt");
    request.details.set_some(Field::TtftMs, log.int("ttft_ms"));
    request.details.set_some(Field::StatusCode, log.int("status_code"));
    if log.text("query_source") == Some("compact") {
        request.details.set(Field::Trigger, "compaction");
    }
    request
}

fn answered_request(log: &Value, place: &Place) -> Request {
    let mut request = Request { outcome: Some(Outcome::Ok), ..request(log, place) };
    let [input, output, cache_read, cache_write, cache_write_1h] = [
        "input_tokens",
        "output_tokens",
        "cache_read_tokens",
        "cache_creation_tokens",
        "cache_creation_1h_tokens",
    ]
    .map(|key| log.int(key).unwrap_or(0));
    Usage { input, output, cache_read, cache_write, cache_write_1h, ..Usage::default() }
        .write_to(&mut request);
    let tier = log.text("speed").filter(|speed| *speed != "normal");
    request.details.set_some(Field::ServiceTier, tier);
    let cost = log["cost_usd"].as_f64().or_else(|| log.text("cost_usd")?.parse().ok());
    if let Some(cost) = cost.filter(|cost| *cost > 0.0) {
        request.set_stated_cost(cost);
    }
    request
}
