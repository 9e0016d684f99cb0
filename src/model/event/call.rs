//! Holds one source's account of a tool call.
//!
//! No source knows all of a call. A hook may lack its id, and a history's result its tool.

use serde::{Deserialize, Serialize};

use super::ids::{CallId, Learned, Name, fill, prefer};
use super::note::Note;
use super::place::{Place, take_int, take_text};
use crate::model::record::{EventId, Field, Outcome, Record, Source, ToolType, event_type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Record", into = "Record")]
pub struct CallAccount {
    pub note: Note,
    pub id: Option<CallId>,
    /// The call inside which it ran.
    pub parent: Option<CallId>,
    pub tool: Tool,
    pub outcome: Option<Outcome>,
    pub duration_ms: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tool {
    pub name: Option<Name>,
    /// Only an account that describes its call has this.
    pub family: Option<ToolType>,
    pub server: Option<Name>,
    /// The type of subagent that it asks for.
    pub subagent_type: Option<Name>,
    /// A keyed hash of its name and its input.
    pub fingerprint: Option<Name>,
}

impl Tool {
    /// Takes all that a better account says.
    pub fn prefer(&mut self, better: &Tool) {
        prefer(&mut self.name, &better.name);
        prefer(&mut self.family, &better.family);
        prefer(&mut self.server, &better.server);
        prefer(&mut self.subagent_type, &better.subagent_type);
        prefer(&mut self.fingerprint, &better.fingerprint);
    }

    /// Takes from another account what this one lacks.
    pub fn fill_from(&mut self, other: &Tool) {
        let own = std::mem::replace(self, other.clone());
        self.prefer(&own);
    }
}

impl CallAccount {
    pub fn of(note: Note) -> CallAccount {
        let tool = Tool::default();
        CallAccount { note, id: None, parent: None, tool, outcome: None, duration_ms: None }
    }

    /// The start of a call, as a history tells it.
    pub fn start(place: &Place, id: &str) -> CallAccount {
        let note = Note::of_step(place, event_type::PRE_TOOL, id);
        CallAccount { id: super::known(Some(id)), ..CallAccount::of(note) }
    }

    /// The end of a call, which has yet to be given its outcome. An empty id is none.
    pub fn end(place: &Place, id: &str, source: Source) -> CallAccount {
        let note = Note::beside(place, event_type::POST_TOOL, source);
        CallAccount { id: super::known(Some(id)), ..CallAccount::of(note) }
    }

    /// Whether it says both what the call was and how it ended.
    pub fn is_closing(&self) -> bool {
        self.tool.family.is_some() && self.outcome.is_some()
    }

    /// Gives it an outcome, and the event type that goes with that.
    pub fn close_with(&mut self, outcome: Outcome) {
        let passed = matches!(outcome, Outcome::Ok | Outcome::Unknown);
        let name = if passed { event_type::POST_TOOL } else { event_type::POST_TOOL_FAILURE };
        self.note.event_type = name.into();
        self.outcome = Some(outcome);
    }

    /// The id of the closing record of the first call that has this call's id.
    pub fn closing_id(&self) -> EventId {
        self.place.id_in_session("call", self.id.or_empty())
    }

    /// Takes from another account of the same call all that this one lacks.
    pub fn fill_from(&mut self, other: &CallAccount) {
        fill(&mut self.note.event_id, &other.event_id);
        self.note.place.fill_from(&other.place);
        self.note.details.fill_from(&other.details, Field::ALL);
        fill(&mut self.id, &other.id);
        fill(&mut self.parent, &other.parent);
        self.tool.fill_from(&other.tool);
        fill(&mut self.outcome, &other.outcome);
        fill(&mut self.duration_ms, &other.duration_ms);
    }
}

impl std::ops::Deref for CallAccount {
    type Target = Note;

    fn deref(&self) -> &Note {
        &self.note
    }
}

impl std::ops::DerefMut for CallAccount {
    fn deref_mut(&mut self) -> &mut Note {
        &mut self.note
    }
}

impl From<CallAccount> for Note {
    fn from(call: CallAccount) -> Note {
        let CallAccount { mut note, id, parent, tool, outcome, duration_ms } = call;
        let details = &mut note.details;
        details.set_some(Field::ToolUseId, id.as_deref());
        details.set_some(Field::ParentToolUseId, parent.as_deref());
        details.set_some(Field::ToolName, tool.name.as_deref());
        details.set_some(Field::ToolType, tool.family);
        details.set_some(Field::McpServer, tool.server.as_deref());
        details.set_some(Field::SubagentType, tool.subagent_type.as_deref());
        details.set_some(Field::Fingerprint, tool.fingerprint.as_deref());
        details.set_some(Field::Outcome, outcome);
        details.set_some(Field::DurationMs, duration_ms);
        note
    }
}

impl From<CallAccount> for Record {
    fn from(call: CallAccount) -> Record {
        Note::from(call).into()
    }
}

impl From<Record> for CallAccount {
    fn from(record: Record) -> CallAccount {
        let (family, outcome) = (record.tool_type(), record.outcome());
        let mut note = Note::from(record);
        note.details.remove(&[Field::ToolType, Field::Outcome]);
        let rest = &mut note.details.0;
        CallAccount {
            id: take_text(rest, Field::ToolUseId),
            parent: take_text(rest, Field::ParentToolUseId),
            tool: Tool {
                name: take_text(rest, Field::ToolName),
                family,
                server: take_text(rest, Field::McpServer),
                subagent_type: take_text(rest, Field::SubagentType),
                fingerprint: take_text(rest, Field::Fingerprint),
            },
            outcome,
            duration_ms: take_int(rest, Field::DurationMs),
            note,
        }
    }
}

#[cfg(test)]
impl Record {
    /// See [`CallAccount::close_with`].
    pub fn close_with(&mut self, outcome: Outcome) {
        let mut call = CallAccount::from(std::mem::take(self));
        call.close_with(outcome);
        *self = call.into();
    }
}
