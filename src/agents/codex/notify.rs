//! Turns the payloads that Codex gives its `notify` program into events.

use serde_json::Value;

use super::id_in_thread;
use super::wire::Notice;
use crate::agents::{Decoded, WorkingFolder};
use crate::enrich::classify::Classifier;
use crate::model::event::{Event, Kind};
use crate::model::record::{Field, Record, event_type};
use crate::spool::Header;

pub fn read(
    classifier: &Classifier,
    payload: &Value,
    _header: &Header,
    mut record: Record,
) -> Result<Decoded, String> {
    let notice = Notice::read(payload)?;
    // A subagent's notice does not say whose subagent it is.
    let is_subagents = notice.thread_id.is_some() && notice.client.is_none();
    record.set_some(if is_subagents { Field::AgentId } else { Field::SessionId }, notice.thread_id);
    record.set_some(Field::TurnId, notice.turn_id);
    let reply = notice.reply.as_str().unwrap_or_default();
    classifier.privacy.set_line(&mut record, Field::Summary, reply);
    classifier.privacy.add_detail(&mut record, "reply", notice.reply);
    if notice.ends_turn() {
        let stop = if is_subagents { event_type::SUBAGENT_STOP } else { event_type::STOP };
        record.set(Field::EventType, stop);
        let event_id = notice.turn_id.map(|turn_id| id_in_thread(&record, "stop", turn_id));
        record.set_some(Field::EventId, event_id);
    } else {
        record.set(Field::EventType, notice.kind);
    }
    let mut event = Event::of(record);
    if notice.ends_turn() && is_title_thread(&notice, reply) {
        event.kind = Kind::InHelperThread;
    }
    Ok(Decoded {
        event,
        history: None,
        folder: notice.cwd.map(WorkingFolder::at),
        parent_thread: None,
    })
}

/// The terminal interface asks the model for a session's title in a hidden thread.
fn is_title_thread(notice: &Notice, reply: &str) -> bool {
    let [Value::String(prompt)] = notice.prompts else { return false };
    let only_a_title = || {
        serde_json::from_str::<serde_json::Map<_, _>>(reply)
            .is_ok_and(|reply| reply.keys().eq(["title"]))
    };
    notice.client == Some("codex-tui")
        && (prompt.starts_with("Generate a concise, single-line task title") || only_a_title())
}
