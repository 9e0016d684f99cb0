//! Makes the record that says that a skill was activated.

use super::ids::{beside, call_key, id_in_session};
use crate::model::record::{Field, Record, Source, event_type};

/// `once_per` tells activations of one skill apart: a call's id, or a turn's.
pub fn skill_activated(place: &Record, skill: &str, trigger: &str, once_per: &str) -> Record {
    let mut record = beside(place, event_type::SKILL_ACTIVATED, Source::Derived);
    record.set(Field::EventId, id_in_session(place, "skill", &format!("{once_per} {skill}")));
    record.set(Field::Skill, skill);
    record.set(Field::Trigger, trigger);
    record
}

/// The activation that a closed call amounts to. Reading a skill's file in several pieces is one
/// activation.
pub fn skill_activated_by(closing: &Record) -> Option<Record> {
    let skill =
        closing.text(Field::Skill).filter(|_| closing.event_type() == event_type::POST_TOOL)?;
    let once_per = if closing.has(Field::BashCli) {
        closing.text(Field::TurnId).unwrap_or(closing.str(Field::EventId))
    } else {
        call_key(closing)
    };
    // A call has a trigger of its own where the agent makes it for a skill that the user typed.
    let trigger =
        closing.text(Field::Trigger).filter(|_| !closing.has(Field::BashCli)).unwrap_or("model");
    Some(skill_activated(closing, skill, trigger, once_per))
}
