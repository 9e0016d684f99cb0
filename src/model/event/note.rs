//! Holds what one source says of one moment. Every stored record was a note first.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::details::Details;
use super::ids::Learned;
use super::place::Place;
use super::quote::Quote;
use crate::model::record::{EventId, Field, Record, Source, event_type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Record", into = "Record")]
pub struct Note {
    /// The store refuses a second record with this id. Evidence that adds to another note has none.
    pub event_id: Option<EventId>,
    /// One of [`event_type`], or the name of any other hook.
    pub event_type: Cow<'static, str>,
    pub source: Source,
    pub place: Place,
    pub details: Details,
    /// Only a classifier that is quoting makes these.
    pub quotes: Vec<Quote>,
}

impl Note {
    pub fn new(event_type: &'static str, source: Source, place: Place) -> Note {
        let (event_type, details) = (event_type.into(), Details::default());
        Note { event_id: None, event_type, source, place, details, quotes: Vec::new() }
    }

    /// A note of something else that happened at a place. It says nothing of the model, the version
    /// and the tags, which only some records have.
    pub fn beside(place: &Place, event_type: &'static str, source: Source) -> Note {
        let place = Place { model: None, agent_version: None, tags: None, ..place.clone() };
        Note::new(event_type, source, place)
    }

    /// A history's note of something that exists once for `key` in its session.
    pub fn once(place: &Place, event_type: &'static str, key: &str) -> Note {
        let event_id = Some(place.id_in_session(event_type, key));
        Note { event_id, ..Note::beside(place, event_type, Source::Transcript) }
    }

    /// As [`Note::once`], for a step of the model that is at work there.
    pub fn of_step(place: &Place, event_type: &'static str, key: &str) -> Note {
        let mut note = Note::once(place, event_type, key);
        note.place.model.clone_from(&place.model);
        note
    }

    pub fn set_type(&mut self, name: &str) {
        self.event_type = name.to_owned().into();
    }

    /// Whether an agent really sent it, as opposed to hooktel reading it or working it out.
    pub fn was_sent(&self) -> bool {
        matches!(self.source, Source::Hook | Source::Notify | Source::Http)
    }

    /// Its event id as text, which also serves as an id for a call or a turn that has none.
    pub fn event_key(&self) -> String {
        self.event_id.map(|id| id.to_string()).unwrap_or_default()
    }

    /// Names the type of the subagent that it starts, stops or ran inside. A main thread can have a
    /// type too, which is left out.
    pub fn set_subagent_type(&mut self, subagent_type: Option<&str>) {
        if is_subagents_boundary(&self.event_type) || self.place.subagent.is_some() {
            self.place.subagent_type.update(subagent_type);
        }
    }
}

fn is_subagents_boundary(name: &str) -> bool {
    matches!(name, event_type::SUBAGENT_START | event_type::SUBAGENT_STOP)
}

fn field_of_subagent_type(event_type: &str) -> Field {
    if is_subagents_boundary(event_type) { Field::SubagentType } else { Field::InSubagentType }
}

impl From<Note> for Record {
    fn from(note: Note) -> Record {
        let Note { event_id, event_type, source, place, details: Details(details), quotes: _ } =
            note;
        let mut record = Record::new(&event_type, source, place.time);
        record.set_some(Field::EventId, event_id);
        place.write_to(&mut record, field_of_subagent_type(&event_type));
        details.into_fields().for_each(|(field, value)| record.set(field, value));
        record
    }
}

impl From<Record> for Note {
    fn from(mut record: Record) -> Note {
        let (event_id, event_type) = (record.event_id(), record.event_type().to_owned());
        let source = record.source().unwrap_or(Source::Derived);
        let place = Place::take_from(&mut record, field_of_subagent_type(&event_type));
        let mut details = Details(record);
        details.remove(&[Field::EventId, Field::SchemaVersion, Field::EventType, Field::Source]);
        Note { event_id, event_type: event_type.into(), source, place, details, quotes: Vec::new() }
    }
}
