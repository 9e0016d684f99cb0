//! Says which event a hook's name stands for, by the names that all agents' records share.

use crate::model::event::{CallAccount, CallEnd, Event, Note, SessionStart, TurnEnd, known};
use crate::model::record::{Field, event_type};

/// The event of a hook that may be about a call.
pub fn event_of_hook(call: CallAccount) -> Event {
    match &*call.event_type {
        _ if call.is_closing() => Event::CallEnded(call, CallEnd::Complete),
        event_type::PRE_TOOL => Event::call_started(call),
        event_type::PERMISSION_REQUEST => Event::WaitStarted(call),
        event_type::ELICITATION => Event::ServerAsked(call),
        event_type::ELICITATION_RESULT => Event::ServerAnswered(call),
        _ => event_of_note(call.into()),
    }
}

fn event_of_note(note: Note) -> Event {
    match &*note.event_type {
        event_type::SESSION_START if note.details.str(Field::Trigger) == "resume" => {
            Event::SessionStarted(note, SessionStart::Resumed)
        }
        event_type::SESSION_START => Event::SessionStarted(note, SessionStart::Other),
        event_type::SESSION_END => Event::SessionEnded(note),
        event_type::PROMPT => Event::TurnStarted(note),
        event_type::STOP => Event::TurnEnded(note, TurnEnd::Finished),
        event_type::STOP_FAILURE => Event::TurnEnded(note, TurnEnd::Failed),
        event_type::INTERRUPT => Event::TurnEnded(note, TurnEnd::Interrupted),
        event_type::REQUEST_START => {
            let id = known(note.details.text(Field::RequestId));
            Event::RequestStarted(note, id)
        }
        event_type::SUBAGENT_START => Event::SubagentStarted(note),
        event_type::SUBAGENT_STOP => Event::SubagentEnded(note),
        _ => Event::Other(note),
    }
}
