//! Defines the neutral types in which any agent's sources tell what happened.
//!
//! An [`Event`] says that a session, turn, call, wait, request or subagent starts or ends.
//! [`Evidence`] adds to what is known of one of those. Both are already redacted, but for
//! any [`Quote`], and neither holds an agent's own spelling of anything. They become a [`Record`]
//! only to be stored, which is also how those that wait in a session are saved.

mod call;
mod corrections;
mod details;
mod effects;
mod evidence;
mod ids;
mod note;
mod notices;
mod place;
mod quote;
mod request;
mod sent;
mod skills;
mod usage;

pub use call::{CallAccount, Tool};
pub use corrections::{Interruption, PERSON};
pub use details::Details;
pub use effects::{
    CHECK, COMMITS, EDIT, OPENS_PULL_REQUEST, fill_check, fill_effects, keep_proven_effects,
};
pub use evidence::{Announcement, Certainty, Ending, Evidence, RequestReport};
pub use ids::{CallId, Learned, Name, RequestId, SubagentId, TurnId, fill, known, prefer};
pub use note::Note;
pub use notices::{PlanWindow, compaction};
pub use place::Place;
pub use quote::{Quote, TextKind};
pub use request::{PromptSize, Request, Tokens};
pub use sent::{Clues, Delivery, Lacks, MissingIds, SentEvent};
use serde::{Deserialize, Serialize};
pub use skills::{skill_activated, skill_activated_by};
pub use usage::Usage;

use crate::model::record::Record;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    SessionStarted(Note, SessionStart),
    SessionEnded(Note),
    /// A prompt has come.
    TurnStarted(Note),
    TurnEnded(Note, TurnEnd),
    CallStarted(CallAccount, CallStart),
    CallEnded(CallAccount, CallEnd),
    /// The agent has asked for permission to make a call.
    WaitStarted(CallAccount),
    /// An MCP server has put a question to the user, in one of its calls.
    ServerAsked(CallAccount),
    ServerAnswered(CallAccount),
    RequestStarted(Note, Option<RequestId>),
    SubagentStarted(Note),
    SubagentEnded(Note),
    /// It comes from a helper thread of the agent's user interface, which is no session.
    InHelperThread(Note),
    /// It is kept as a record, and starts or ends nothing.
    Other(Note),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SessionStart {
    /// Its history holds nothing from before capture.
    New,
    Resumed,
    /// It goes on, as after a compaction, or its agent does not say.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TurnEnd {
    Finished,
    Failed,
    Interrupted,
    /// The user stopped it by refusing a permission.
    Refused,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallStart {
    /// The agent sends no end for this call if it fails.
    pub fails_silently: bool,
    /// This start is rebuilt from the call's end, so it is no new call if its id is known.
    pub is_rebuilt: bool,
    /// A call with this id has been closed, perhaps longer ago than a session remembers.
    pub id_was_closed: bool,
    /// All that the call does is to ask the user.
    pub is_question: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CallEnd {
    Complete,
    /// The event does not say all of how the call went, and evidence is about to.
    AwaitsEvidence,
}

/// Matches an event by what it carries.
macro_rules! by_content {
    ($event:expr, $note:pat => $of_note:expr, $call:pat => $of_call:expr) => {
        match $event {
            Event::SessionStarted($note, _)
            | Event::SessionEnded($note)
            | Event::TurnStarted($note)
            | Event::TurnEnded($note, _)
            | Event::RequestStarted($note, _)
            | Event::SubagentStarted($note)
            | Event::SubagentEnded($note)
            | Event::InHelperThread($note)
            | Event::Other($note) => $of_note,
            Event::CallStarted($call, _)
            | Event::CallEnded($call, _)
            | Event::WaitStarted($call)
            | Event::ServerAsked($call)
            | Event::ServerAnswered($call) => $of_call,
        }
    };
}

impl Event {
    pub fn call_started(call: CallAccount) -> Event {
        Event::CallStarted(call, CallStart::default())
    }

    pub fn note(&self) -> &Note {
        by_content!(self, note => note, call => &call.note)
    }

    pub fn note_mut(&mut self) -> &mut Note {
        by_content!(self, note => note, call => &mut call.note)
    }

    pub fn place(&self) -> &Place {
        &self.note().place
    }

    /// The call that it is about, if any.
    pub fn call(&self) -> Option<&CallAccount> {
        by_content!(self, _ => None, call => Some(call))
    }

    pub fn call_mut(&mut self) -> Option<&mut CallAccount> {
        by_content!(self, _ => None, call => Some(call))
    }

    /// Whether it shows that its thread is at work.
    pub fn is_work(&self) -> bool {
        matches!(
            self,
            Event::TurnStarted(_)
                | Event::CallStarted(..)
                | Event::RequestStarted(..)
                | Event::SubagentStarted(_)
        )
    }
}

impl From<Event> for Note {
    fn from(event: Event) -> Note {
        by_content!(event, note => note, call => call.into())
    }
}

impl From<Event> for Record {
    fn from(event: Event) -> Record {
        Note::from(event).into()
    }
}
