//! Derives again, from a stored record, the ids that hooktel gave it and its neighbours. They are the
//! same in every version and for every source, which is how the store refuses a second record of one
//! thing.

use crate::model::record::{EventId, Field, Record};

/// The id of a record that exists once for `key` in its session.
pub fn id_in_session(record: &Record, kind: &str, key: &str) -> EventId {
    EventId::derived(&[record.str(Field::AgentTool), record.str(Field::SessionId), kind, key])
}

/// The id of the closing record of the first call that has this record's `tool_use_id`.
pub fn closing_id(record: &Record) -> EventId {
    id_in_session(record, "call", record.str(Field::ToolUseId))
}

/// What tells a closed call from all others in its session: its `tool_use_id`, unless that was used
/// before.
pub fn call_key(closing: &Record) -> &str {
    match closing.text(Field::ToolUseId) {
        Some(tool_use_id) if closing.event_id() == Some(closing_id(closing)) => tool_use_id,
        _ => closing.str(Field::EventId),
    }
}
