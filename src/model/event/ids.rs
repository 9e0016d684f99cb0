//! Derives the ids of the records that hooktel makes itself. They are the same in every version and
//! for every source, which is how the store refuses a second record of one thing.

use crate::model::record::{EventId, Field, Record, Source};

/// The fields that say where something happened.
const CONTEXT: &[Field] = &[
    Field::AgentTool,
    Field::SessionId,
    Field::TurnId,
    Field::RootTurnId,
    Field::AgentId,
    Field::InSubagentType,
    Field::Project,
    Field::GitBranch,
];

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

/// A record of another type, at the same time and place.
pub fn beside(record: &Record, event_type: &str, source: Source) -> Record {
    let mut other = Record::new(event_type, source, record.time);
    other.fill_from(record, CONTEXT);
    other
}

/// The start of the record that a hook would have made, for an event that is rebuilt from a
/// history. `key` tells it from the session's other events of its type.
pub fn rebuilt(place: &Record, event_type: &str, key: &str) -> Record {
    let mut record = beside(place, event_type, Source::Transcript);
    record.set(Field::EventId, id_in_session(place, event_type, key));
    record.fill_from(place, &[Field::Model]);
    record
}
