//! Defines what a source can say about a call, request, turn or subagent, apart from the event that
//! ends it.

use serde::{Deserialize, Serialize};

use super::{CallAccount, CallId, Event, Name, Note, Place, Request, SubagentId, TurnId};
use crate::model::record::Outcome;
use crate::model::record::time::Nanos;

#[derive(Debug)]
pub enum Evidence {
    /// An event that a history tells of. Only an import asks for these, since it has no hooks.
    Event(Event),
    Announced(Announcement),
    /// How a tool call ended, from a source other than its Post hook.
    CallEnded(Ending),
    /// How a shell command ended, from a source that does not say which one it was.
    CommandEnded(Ending),
    /// The agent refused a call before any hook could run. The ending also describes the call.
    CallNeverStarted(Ending),
    /// The transcript will say how this call ended, though perhaps well after its Post hook.
    ResultWillFollow(CallId),
    /// The model was told that this call goes on running.
    CallRunsOn(CallId),
    PermissionAnswered {
        call: CallId,
        at: Nanos,
    },
    Request(RequestReport),
    /// A model request in flight at this time took this many attempts.
    Retried {
        at: Nanos,
        attempts: i64,
    },
    Spawned {
        subagent: SubagentId,
        call: CallId,
    },
    /// The server of an MCP tool, for an agent whose calls do not name it.
    ServedBy {
        tool_name: Name,
        server: Name,
    },
    /// The agent's own trace of a turn.
    TurnTraced {
        turn: TurnId,
        trace: Name,
    },
    /// Old versions name no turn, and the session then goes by the time.
    TurnEnded {
        turn: Option<TurnId>,
        at: Nanos,
        outcome: Outcome,
    },
    /// The turn's Stop hooks have let it end, so nothing more will happen in it.
    TurnClosed {
        turn: Option<TurnId>,
        at: Nanos,
    },
    /// A subagent gave its final answer. Some kinds get no SubagentStop hook.
    SubagentAnswered {
        subagent: SubagentId,
        at: Nanos,
    },
    /// The agent's own count of a thread's tokens, from the start of its transcript.
    TokensStated {
        place: Place,
        tokens: i64,
    },
    /// A row or a payload has a shape that hooktel does not know. This is a name for the shape.
    NotUnderstood(String),
    Version(Name),
    /// The thread's rows have no times of their own, so nothing can be said of a turn's length.
    Untimed,
    /// The largest prompt that a model takes in this session.
    ContextWindow {
        model: Name,
        tokens: i64,
    },
    /// A note with a derived id that needs no settling.
    Derived(Note),
}

/// A history's word that something has begun, with the ids that the agent's hooks lack.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is part of `Evidence`, which is as large")]
pub enum Announcement {
    Turn {
        turn: TurnId,
        at: Nanos,
    },
    Call {
        call: CallAccount,
        /// The hash of its input, as in a hook's [`super::Clues`].
        input: String,
    },
    /// The user is asked for permission.
    Wait {
        call: CallId,
        at: Nanos,
    },
}

impl Evidence {
    /// A call has started a subagent.
    pub fn spawned(subagent: &str, call: &str) -> Evidence {
        Evidence::Spawned { subagent: subagent.into(), call: call.into() }
    }

    /// The turn of a place ends there.
    pub fn turn_ended(place: &Place, outcome: Outcome) -> Evidence {
        Evidence::TurnEnded { turn: place.turn.clone(), at: place.time, outcome }
    }

    /// Where it happened, if it says so.
    pub fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Evidence::CallEnded(Ending { call, .. })
            | Evidence::CommandEnded(Ending { call, .. })
            | Evidence::CallNeverStarted(Ending { call, .. })
            | Evidence::Announced(Announcement::Call { call, .. }) => Some(&mut call.place),
            Evidence::TokensStated { place, .. } => Some(place),
            Evidence::Request(report) => Some(&mut report.request.place),
            Evidence::Derived(note) => Some(&mut note.place),
            Evidence::Event(event) => Some(&mut event.note_mut().place),
            _ => None,
        }
    }
}

/// A request of which its source has no more to say.
impl From<Request> for Evidence {
    fn from(request: Request) -> Evidence {
        Evidence::Request(RequestReport::new(request, true))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Certainty {
    /// Worked out from what did not happen.
    Inferred,
    /// Read from text that was meant for the model.
    Worded,
    /// Stated by the agent.
    Stated,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// Without an id, it is of some call of its tool.
    pub call: CallAccount,
    pub certainty: Certainty,
    /// The agent sends a Post hook for a call that ends this way.
    pub post_follows: bool,
}

#[derive(Clone, Debug)]
pub struct RequestReport {
    pub request: Request,
    /// False while more of the reply, or another attempt, may come.
    pub complete: bool,
    /// Equal for a reply and for a copy of it, which can have another request id.
    pub reply: Option<i64>,
    /// Some of its usage, such as an advisor's, is a request of its own. The agent's figure for its
    /// cost may include that part.
    pub has_parts: bool,
    /// It is known only from a running total, so it has another id than a hook would give it.
    pub from_totals: bool,
}

impl RequestReport {
    pub fn new(request: Request, complete: bool) -> RequestReport {
        RequestReport { request, complete, reply: None, has_parts: false, from_totals: false }
    }
}
