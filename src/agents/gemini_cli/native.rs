//! Reads evidence from Gemini CLI's native log events, and states its gateway policy.
//!
//! These events add what a chat lacks: failed attempts, and the requests that it makes on the side.

use serde_json::Value;

use super::Tokens;
use crate::agents::{Native, NativePolicy};
use crate::enrich::classify::Classifier;
use crate::enrich::json::Lenient;
use crate::model::event::{Evidence, Learned, Place, Request};
use crate::model::record::{Field, Outcome, Source};

const RESPONSE: &str = "gemini_cli.api_response";
const ERROR: &str = "gemini_cli.api_error";

const METADATA: &str = "\
    cached_content_token_count content_length failed finish_reasons installation.id interactive \
    lines prompt_id routing_latency_ms thoughts_token_count tokens_after tokens_before \
    total_token_count turn_count";

pub const NATIVE: Native = Native {
    service: "gemini-cli",
    states_version: false,
    thread_attribute: "session.id",
    other_thread_attributes: &["gen_ai.conversation.id"],
    events: &[RESPONSE, ERROR],
    read,
    policy: NativePolicy {
        // The last repeats a response's tokens, with the whole system prompt.
        drop_events: &[
            "gemini_cli.hook_call",
            "gemini_cli.startup_stats",
            "gen_ai.client.inference.operation.details",
        ],
        metric_labels: &["function_name", "gen_ai.token.type"],
        names: &[
            "event.name",
            "event.timestamp",
            "role",
            "type",
            "function_name",
            "tool_type",
            "mcp_server_name",
            "decision",
            "decision_model",
            "approval_mode",
            "error_type",
            "error.type",
            "terminate_reason",
            "gen_ai.operation.name",
            "gen_ai.provider.name",
            "gen_ai.token.type",
            "gen_ai.tool.name",
        ],
        metadata: METADATA,
        ..NativePolicy::CLOSED
    },
};

fn read(classifier: &Classifier, log: &Value, place: &Place) -> Vec<Evidence> {
    let mut request = Request::beside(place, Source::Native);
    request.place.model.update(log.text("model"));
    request.duration_ms = log.int("duration_ms");
    let role = log.text("role").unwrap_or("main");
    if role == "subagent" {
        let subagent = log.text("prompt_id").and_then(|id| id.split_once('#'));
        request.place.subagent.update(subagent.map(|(agent_id, _)| agent_id));
    }
    let side_job = role.strip_prefix("utility_").map(trigger_of);
    request.details.set_some(Field::Trigger, side_job);

    let has_failed = log.text("event.name") == Some(ERROR);
    if has_failed {
        let text = log.text("error").unwrap_or_default();
        classifier.fail_request(&mut request, log.int("status_code"), text);
    } else {
        request.outcome = Some(Outcome::Ok);
        tokens_in(log).usage().write_to(&mut request);
    }
    // A request that the chat has too gets no id, and so only adds to the chat's.
    if has_failed || side_job.is_some() {
        let key = format!("{role} {} {:?}", place.time, log.int("total_token_count"));
        request.event_id = Some(place.id_in_session("request", &key));
    }
    vec![request.into()]
}

fn trigger_of(side_job: &str) -> &str {
    match side_job {
        "compressor" => "compaction",
        other => other,
    }
}

fn tokens_in(log: &Value) -> Tokens {
    let count = |key| log.int(key).unwrap_or(0);
    Tokens {
        prompt: count("input_token_count"),
        cached: count("cached_content_token_count"),
        of_tools: count("tool_token_count"),
        reply: count("output_token_count"),
        thoughts: count("thoughts_token_count"),
    }
}
