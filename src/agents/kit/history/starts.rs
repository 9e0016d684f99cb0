//! Tells of a start in the way that the reader's host needs, for an agent whose hooks have no ids.
//!
//! Live capture gets an announcement, which gives the hook its ids. An import has no hooks, so it
//! gets the event itself.

use super::Context;
use crate::model::event::{Announcement, Event, Evidence, rebuilt};
use crate::model::record::{Field, Record, event_type};

impl Context {
    /// `prompt` is rebuilt at this place, which is already in the new turn.
    pub fn turn_start(&self, prompt: Record) -> Evidence {
        if self.replaying {
            return Evidence::Replayed(Box::new(Event::of(prompt)));
        }
        let turn_id = self.place.str(Field::TurnId).to_owned();
        Evidence::Announced(Announcement::Turn { turn_id, at: prompt.time })
    }

    /// `input` is the hash of the call's input.
    pub fn call_start(&self, record: Record, input: String) -> Evidence {
        if self.replaying {
            Evidence::Replayed(Box::new(Event::of(record)))
        } else {
            Evidence::Announced(Announcement::Call { record, input })
        }
    }

    pub fn wait_start(&self, place: &Record, tool_use_id: &str) -> Evidence {
        if self.replaying {
            let mut request = rebuilt(place, event_type::PERMISSION_REQUEST, tool_use_id);
            request.set(Field::ToolUseId, tool_use_id);
            return Evidence::Replayed(Box::new(Event::of(request)));
        }
        let tool_use_id = tool_use_id.to_owned();
        Evidence::Announced(Announcement::Wait { tool_use_id, at: place.time })
    }
}
