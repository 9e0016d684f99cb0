//! Makes the note that says that a skill was activated.

use super::{CallAccount, Learned, Note, Place};
use crate::model::record::{Field, Source, event_type};

/// `once_per` tells activations of one skill apart: a call's id, or a turn's.
pub fn skill_activated(place: &Place, skill: &str, trigger: &str, once_per: &str) -> Note {
    let mut note = Note::beside(place, event_type::SKILL_ACTIVATED, Source::Derived);
    note.event_id = Some(place.id_in_session("skill", &format!("{once_per} {skill}")));
    note.details.set(Field::Skill, skill);
    note.details.set(Field::Trigger, trigger);
    note
}

/// The activation that a closed call amounts to. Reading a skill's file in several pieces is one
/// activation.
pub fn skill_activated_by(call: &CallAccount) -> Option<Note> {
    let details = &call.details;
    let skill = details.text(Field::Skill).filter(|_| call.event_type == event_type::POST_TOOL)?;
    let is_command = details.has(Field::BashCli);
    let is_first_with_id = call.id.is_some() && call.event_id == Some(call.closing_id());
    let once_per = match &call.place.turn {
        Some(turn) if is_command => turn.to_string(),
        _ if is_first_with_id && !is_command => call.id.or_empty().to_owned(),
        _ => call.event_key(),
    };
    // A call has a trigger of its own where the agent makes it for a skill that the user typed.
    let trigger = details.text(Field::Trigger).filter(|_| !is_command).unwrap_or("model");
    Some(skill_activated(&call.place, skill, trigger, &once_per))
}
