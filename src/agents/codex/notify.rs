//! The payload that Codex gives its `notify` program.

use serde_json::Value;

use super::id_in_thread;
use crate::agents::Decoder;
use crate::agents::json::Lenient;
use crate::agents::observation::Observation;
use crate::record::{Field, event};

pub fn read(decoder: &Decoder, payload: &Value, observation: &mut Observation) {
    let record = &mut observation.record;
    let thread = payload.text("thread-id");
    // A subagent's payload names no client, and does not say whose subagent it is.
    let in_subagent = thread.is_some() && payload.text("client").is_none();
    record.set_some(if in_subagent { Field::AgentId } else { Field::SessionId }, thread);
    record.set_some(Field::TurnId, payload.text("turn-id"));
    let reply = payload.text("last-assistant-message").unwrap_or_default();
    decoder.privacy.set_line(record, Field::Summary, reply);
    decoder.privacy.add_detail(record, "reply", &payload["last-assistant-message"]);
    if payload.text("type") == Some("agent-turn-complete") {
        record.set(Field::EventType, if in_subagent { event::SUBAGENT_STOP } else { event::STOP });
        record.set_some(
            Field::EventId,
            payload.text("turn-id").map(|turn| id_in_thread(record, "stop", turn)),
        );
        observation.helper_thread = is_title_thread(payload, reply);
    }
}

/// The terminal interface asks the model for a session's title in a hidden thread.
fn is_title_thread(payload: &Value, reply: &str) -> bool {
    let [Value::String(prompt)] = payload.items("input-messages") else { return false };
    let only_a_title = || {
        serde_json::from_str::<serde_json::Map<_, _>>(reply)
            .is_ok_and(|reply| reply.keys().eq(["title"]))
    };
    payload.text("client") == Some("codex-tui")
        && (prompt.starts_with("Generate a concise, single-line task title") || only_a_title())
}
