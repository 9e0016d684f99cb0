//! Says when and where something happened.

use serde::{Deserialize, Serialize};

use super::ids::{Learned, Name, SessionId, SubagentId, TurnId, fill, known};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Record, Tags};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Record", into = "Record")]
pub struct Place {
    pub time: Nanos,
    pub agent_tool: Option<Name>,
    pub session: Option<SessionId>,
    pub turn: Option<TurnId>,
    /// The user's turn, where a subagent has turn ids of its own.
    pub root_turn: Option<TurnId>,
    /// It is `None` on the session's main thread.
    pub subagent: Option<SubagentId>,
    pub subagent_type: Option<Name>,
    pub project: Option<Name>,
    pub git_branch: Option<Name>,
    pub model: Option<Name>,
    pub agent_version: Option<Name>,
    /// The run's tags, as the text of `resource_attributes`.
    pub tags: Option<Name>,
}

impl Place {
    pub fn is_on_main_thread(&self) -> bool {
        self.subagent.is_none()
    }

    /// The turn that the user began.
    pub fn users_turn(&self) -> Option<&TurnId> {
        self.root_turn.as_ref().or(self.turn.as_ref())
    }

    /// The id of a record that exists once for `key` in this session.
    pub fn id_in_session(&self, kind: &str, key: &str) -> EventId {
        EventId::derived(&[self.agent_tool.or_empty(), self.session.or_empty(), kind, key])
    }

    /// The tags that it already has stand.
    pub fn add_tags(&mut self, tags: &Tags) {
        let all = tags.added_to(self.tags.as_deref());
        self.tags.update(all.as_deref());
    }

    /// Takes from another account of the same moment what this one lacks.
    pub fn fill_from(&mut self, other: &Place) {
        fill(&mut self.agent_tool, &other.agent_tool);
        fill(&mut self.session, &other.session);
        fill(&mut self.turn, &other.turn);
        fill(&mut self.root_turn, &other.root_turn);
        fill(&mut self.subagent, &other.subagent);
        fill(&mut self.subagent_type, &other.subagent_type);
        fill(&mut self.project, &other.project);
        fill(&mut self.git_branch, &other.git_branch);
        fill(&mut self.model, &other.model);
        fill(&mut self.agent_version, &other.agent_version);
        fill(&mut self.tags, &other.tags);
    }

    /// `type_field` is the field that gets the subagent's type.
    pub(super) fn write_to(&self, record: &mut Record, type_field: Field) {
        record.time = self.time;
        record.set_some(Field::AgentTool, self.agent_tool.as_deref());
        record.set_some(Field::AgentVersion, self.agent_version.as_deref());
        record.set_some(Field::ResourceAttributes, self.tags.as_deref());
        record.set_some(Field::SessionId, self.session.as_deref());
        record.set_some(Field::TurnId, self.turn.as_deref());
        record.set_some(Field::RootTurnId, self.root_turn.as_deref());
        record.set_some(Field::AgentId, self.subagent.as_deref());
        record.set_some(Field::Project, self.project.as_deref());
        record.set_some(Field::GitBranch, self.git_branch.as_deref());
        record.set_some(Field::Model, self.model.as_deref());
        record.set_some(type_field, self.subagent_type.as_deref());
    }

    pub(super) fn take_from(record: &mut Record, type_field: Field) -> Place {
        Place {
            time: record.time,
            agent_tool: take_text(record, Field::AgentTool),
            session: take_text(record, Field::SessionId),
            turn: take_text(record, Field::TurnId),
            root_turn: take_text(record, Field::RootTurnId),
            subagent: take_text(record, Field::AgentId),
            subagent_type: take_text(record, type_field),
            project: take_text(record, Field::Project),
            git_branch: take_text(record, Field::GitBranch),
            model: take_text(record, Field::Model),
            agent_version: take_text(record, Field::AgentVersion),
            tags: take_text(record, Field::ResourceAttributes),
        }
    }
}

pub(super) fn take_text<T: for<'a> From<&'a str>>(record: &mut Record, field: Field) -> Option<T> {
    let text = known(record.text(field));
    record.remove(field);
    text
}

pub(super) fn take_int(record: &mut Record, field: Field) -> Option<i64> {
    let number = record.int(field);
    record.remove(field);
    number
}

impl From<Place> for Record {
    fn from(place: Place) -> Record {
        let mut record = Record::default();
        place.write_to(&mut record, Field::InSubagentType);
        record
    }
}

impl From<Record> for Place {
    fn from(mut record: Record) -> Place {
        Place::take_from(&mut record, Field::InSubagentType)
    }
}
