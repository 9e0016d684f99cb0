//! Defines what a source can say about a call, request, turn or subagent, apart from the event that
//! ends it.

use serde::{Deserialize, Serialize};

use super::Event;
use crate::model::record::time::Nanos;
use crate::model::record::{Outcome, Record};

#[derive(Debug)]
pub enum Evidence {
    Announced(Announcement),
    /// How a tool call ended, from a source other than its Post hook.
    CallEnded(Ending),
    /// How a shell command ended, from a source that does not say which one it was.
    CommandEnded(Ending),
    /// The agent refused a call before any hook could run. The record also describes the call.
    CallNeverStarted(Ending),
    /// The transcript will say how this call ended, though perhaps well after its Post hook.
    ResultWillFollow {
        tool_use_id: String,
    },
    /// The model was told that this call goes on running.
    CallRunsOn {
        tool_use_id: String,
    },
    PermissionAnswered {
        tool_use_id: String,
        at: Nanos,
    },
    Request(RequestReport),
    /// A model request in flight at this time took this many attempts.
    Retried {
        at: Nanos,
        attempts: i64,
    },
    Spawned {
        agent_id: String,
        tool_use_id: String,
    },
    /// The server of an MCP tool, for an agent whose calls do not name it.
    ServedBy {
        tool_name: String,
        mcp_server: String,
    },
    /// The agent's own trace of a turn.
    TurnTraced {
        turn_id: String,
        trace: String,
    },
    TurnEnded {
        turn_id: String,
        at: Nanos,
        outcome: Outcome,
    },
    /// The turn's Stop hooks have let it end, so nothing more will happen in it.
    TurnClosed {
        turn_id: String,
        at: Nanos,
    },
    /// A subagent gave its final answer. Some kinds get no SubagentStop hook.
    SubagentAnswered {
        agent_id: String,
        at: Nanos,
    },
    /// The agent's own count of a thread's tokens, from the start of its transcript.
    TokensStated {
        place: Record,
        tokens: i64,
    },
    /// A row or a payload has a shape that hooktel does not know. This is a name for the shape.
    NotUnderstood(String),
    Version(String),
    /// The thread's rows have no times of their own, so nothing can be said of a turn's length.
    Untimed,
    /// The largest prompt that a model takes in this session.
    ContextWindow {
        model: String,
        tokens: i64,
    },
    /// A record with a derived id that needs no settling.
    Derived(Record),
    /// What a hook would have sent. Only an import asks transcripts for these.
    Replayed(Box<Event>),
}

/// A history's word that something has begun, with the ids that the agent's hooks lack.
#[derive(Debug)]
pub enum Announcement {
    Turn {
        turn_id: String,
        at: Nanos,
    },
    Call {
        /// It has the call's id, thread and turn, and describes it.
        record: Record,
        /// The hash of its input, as in a hook's [`super::Clues`].
        input: String,
    },
    /// The user is asked for permission.
    Wait {
        tool_use_id: String,
        at: Nanos,
    },
}

impl Evidence {
    /// The record that it carries, if any.
    pub fn record_mut(&mut self) -> Option<&mut Record> {
        match self {
            Evidence::CallEnded(Ending { record, .. })
            | Evidence::CommandEnded(Ending { record, .. })
            | Evidence::CallNeverStarted(Ending { record, .. })
            | Evidence::Announced(Announcement::Call { record, .. })
            | Evidence::TokensStated { place: record, .. }
            | Evidence::Request(RequestReport { record, .. })
            | Evidence::Derived(record) => Some(record),
            Evidence::Replayed(event) => Some(&mut event.record),
            _ => None,
        }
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
    /// The fields that it adds to the closing record. Without `tool_use_id` it belongs to some call
    /// of `tool_name`.
    pub record: Record,
    pub certainty: Certainty,
    /// The agent sends a Post hook for a call that ends this way.
    pub post_follows: bool,
}

/// One source's view of a model request. Without `event_id`, the source has no id for it.
#[derive(Clone, Debug, Default)]
pub struct RequestReport {
    pub record: Record,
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
    pub fn new(record: Record, complete: bool) -> RequestReport {
        RequestReport { record, complete, ..RequestReport::default() }
    }
}
