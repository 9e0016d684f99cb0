//! Holds an event as its agent has sent it, and what that agent's hooks lack.

use serde::{Deserialize, Serialize};

use super::{Event, Evidence};
use crate::model::record::time::Nanos;

#[derive(Debug)]
pub struct SentEvent {
    pub event: Event,
    /// What its payload says of other things.
    pub evidence: Vec<Evidence>,
    pub missing_ids: MissingIds,
    /// One event can come through several hooks.
    pub delivery: Option<Delivery>,
}

impl From<Event> for SentEvent {
    fn from(event: Event) -> SentEvent {
        SentEvent { event, evidence: Vec::new(), missing_ids: MissingIds::None, delivery: None }
    }
}

/// What an agent's sources leave unsaid, so that settling must find it out in another way.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lacks {
    /// Its hooks name no turn and no call, so each waits for its row in the history.
    pub ids: bool,
    /// Its hooks need not name a subagent's thread, type or transcript, or tell of its end.
    pub subagent_hooks: bool,
    /// It sends no hook for a denial or an interrupt, and the usual Stop for a turn that fails.
    pub failure_hooks: bool,
    /// Its history does not say when the Stop hooks have let a turn end.
    pub turn_closings: bool,
}

impl Lacks {
    pub const NOTHING: Lacks =
        Lacks { ids: false, subagent_hooks: false, failure_hooks: false, turn_closings: false };
    pub const ALL: Lacks =
        Lacks { ids: true, subagent_hooks: true, failure_hooks: true, turn_closings: true };
}

/// The ids that one event does not have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MissingIds {
    None,
    /// The session makes the turn's id.
    Turn,
    /// The session takes them from an [`super::Announcement`] in the history, or else makes them.
    All(Clues),
}

/// What ties an event without ids to the history's account of the same thing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clues {
    /// When it was sent, by the clock that dates the history.
    pub sent_at: Nanos,
    /// A hash of a call's input. It is empty for any other event.
    pub input: String,
}

/// What tells a second delivery of an event from another event.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// A hash that every delivery of the event has.
    pub event: String,
    /// A hash of the settings whose hook delivered it. Equal events that come through the same
    /// settings are distinct. It is `None` for an agent whose events are never equal.
    pub route: Option<String>,
}
