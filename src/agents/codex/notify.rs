//! Turns the payloads that Codex gives its `notify` program into events.

use serde_json::Value;

use super::id_in_thread;
use super::wire::Notice;
use crate::agents::kit::hooks::event_of_hook;
use crate::agents::{Decoded, WorkingFolder};
use crate::enrich::classify::Classifier;
use crate::model::event::{CallAccount, Event, Learned, Note};
use crate::model::record::{Field, event_type};
use crate::spool::Header;

pub fn read(
    classifier: &Classifier,
    payload: &Value,
    _header: &Header,
    mut note: Note,
) -> Result<Decoded, String> {
    let notice = Notice::read(payload)?;
    // A subagent's notice does not say whose subagent it is.
    let is_subagents = notice.thread_id.is_some() && notice.client.is_none();
    if is_subagents {
        note.place.subagent.update(notice.thread_id);
    } else {
        note.place.session.update(notice.thread_id);
    }
    note.place.turn.update(notice.turn_id);
    let reply = notice.reply.as_str().unwrap_or_default();
    classifier.privacy.set_line(&mut note.details, Field::Summary, reply);
    classifier.privacy.add_detail(&mut note.details, "reply", notice.reply);
    if notice.ends_turn() {
        note.set_type(if is_subagents { event_type::SUBAGENT_STOP } else { event_type::STOP });
        if let Some(turn) = notice.turn_id {
            note.event_id = Some(id_in_thread(&note.place, "stop", turn));
        }
    } else {
        note.set_type(notice.kind);
    }
    let event = if notice.ends_turn() && is_title_thread(&notice, reply) {
        Event::InHelperThread(note)
    } else {
        event_of_hook(CallAccount::of(note))
    };
    Ok(Decoded { folder: notice.cwd.map(WorkingFolder::at), ..Decoded::of(event) })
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
