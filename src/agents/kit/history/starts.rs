//! Tells of a start in the way that the reader's host needs, for an agent whose hooks have no ids.
//!
//! Live capture gets an announcement, which gives the hook its ids. An import has no hooks, so it
//! gets the event itself.

use super::Context;
use crate::model::event::{Announcement, CallAccount, Event, Evidence, Learned, Note, Place};
use crate::model::record::event_type;

impl Context {
    /// The context's place is already in the new turn.
    pub fn turn_start(&self, prompt: Note) -> Evidence {
        if self.replaying {
            return Evidence::Event(Event::TurnStarted(prompt));
        }
        let turn = self.place.turn.or_empty().into();
        Evidence::Announced(Announcement::Turn { turn, at: prompt.place.time })
    }

    /// `input` is the hash of the call's input.
    pub fn call_start(&self, call: CallAccount, input: String) -> Evidence {
        if self.replaying {
            Evidence::Event(Event::call_started(call))
        } else {
            Evidence::Announced(Announcement::Call { call, input })
        }
    }

    pub fn wait_start(&self, place: &Place, call: &str) -> Evidence {
        if self.replaying {
            let note = Note::of_step(place, event_type::PERMISSION_REQUEST, call);
            let call = CallAccount { id: Some(call.into()), ..CallAccount::of(note) };
            return Evidence::Event(Event::WaitStarted(call));
        }
        Evidence::Announced(Announcement::Wait { call: call.into(), at: place.time })
    }
}
