//! Defines the neutral types in which any agent's sources tell what happened.
//!
//! An [`Event`] says that a session, turn, call, wait, request or subagent starts or ends.
//! [`Evidence`] adds to what is known of one of those. Both are already redacted, and neither
//! holds an agent's own spelling of anything.

mod effects;
mod evidence;
mod ids;
mod notices;
mod skills;
mod usage;

pub use effects::{COMMITS, EDIT, OPENS_PULL_REQUEST, fill_effects, keep_proven_effects};
pub use evidence::{Announcement, Certainty, Ending, Evidence, RequestReport};
pub use ids::{beside, call_key, closing_id, id_in_session, rebuilt};
pub use notices::{PlanWindow, compaction, notice};
pub use skills::{skill_activated, skill_activated_by};
pub use usage::{Usage, lacks_a_count, set_stated_cost};

use serde::{Deserialize, Serialize};

use crate::model::record::time::Nanos;
use crate::model::record::{Record, event_type};

#[derive(Debug)]
pub struct Event {
    pub kind: Kind,
    /// The fields that describe it, which become its stored record.
    pub record: Record,
    pub evidence: Vec<Evidence>,
    pub missing_ids: MissingIds,
    /// One event can come through several hooks. An event that is rebuilt from a history has none.
    pub delivery: Option<Delivery>,
}

impl Event {
    /// The event that a record's type stands for, with nothing else known of it.
    pub fn of(record: Record) -> Event {
        let kind = Kind::of(&record);
        Event { kind, record, evidence: Vec::new(), missing_ids: MissingIds::None, delivery: None }
    }
}

/// The ids that an event's sender does not have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MissingIds {
    None,
    /// The session makes the turn's id.
    Turn,
    /// The session takes them from an [`Announcement`] in the history, or else makes them.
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    SessionStarted {
        /// It was not resumed, so its history holds nothing from before capture.
        is_new: bool,
    },
    SessionEnded,
    /// A prompt has come.
    TurnStarted,
    TurnEnded(TurnEnd),
    CallStarted(CallStart),
    CallEnded {
        /// The event does not say all of how the call went, and evidence is about to.
        awaits_evidence: bool,
    },
    /// The agent has asked for permission.
    WaitStarted,
    /// An MCP server has put a question to the user.
    ServerAsked,
    ServerAnswered,
    RequestStarted,
    SubagentStarted,
    SubagentEnded,
    /// It comes from a helper thread of the agent's user interface, which is no session.
    InHelperThread,
    /// It is kept as a record, and starts or ends nothing.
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
pub struct CallStart {
    /// The agent sends no end for this call if it fails.
    pub fails_silently: bool,
    /// This start is rebuilt from the call's end, so it is no new call if its id is known.
    pub is_rebuilt: bool,
    /// A call with this id has been closed, perhaps longer ago than a session remembers.
    pub id_was_closed: bool,
    /// All that the call does is to ask the user.
    #[serde(default)]
    pub is_question: bool,
}

impl Kind {
    fn of(record: &Record) -> Kind {
        match record.event_type() {
            _ if record.closes_call() => Kind::CallEnded { awaits_evidence: false },
            event_type::SESSION_START => Kind::SessionStarted { is_new: false },
            event_type::SESSION_END => Kind::SessionEnded,
            event_type::PROMPT => Kind::TurnStarted,
            event_type::STOP => Kind::TurnEnded(TurnEnd::Finished),
            event_type::STOP_FAILURE => Kind::TurnEnded(TurnEnd::Failed),
            event_type::INTERRUPT => Kind::TurnEnded(TurnEnd::Interrupted),
            event_type::PRE_TOOL => Kind::CallStarted(CallStart::default()),
            event_type::PERMISSION_REQUEST => Kind::WaitStarted,
            event_type::ELICITATION => Kind::ServerAsked,
            event_type::ELICITATION_RESULT => Kind::ServerAnswered,
            event_type::REQUEST_START => Kind::RequestStarted,
            event_type::SUBAGENT_START => Kind::SubagentStarted,
            event_type::SUBAGENT_STOP => Kind::SubagentEnded,
            _ => Kind::Other,
        }
    }

    /// Whether it shows that its thread is at work.
    pub fn is_work(self) -> bool {
        matches!(
            self,
            Kind::TurnStarted | Kind::CallStarted(_) | Kind::RequestStarted | Kind::SubagentStarted
        )
    }
}
