//! What any agent's sources can tell, in words that the rest of hooktel shares.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::platform::Container;
use crate::record::time::Nanos;
use crate::record::{EventId, Field, Outcome, Record, Source, event};

/// The fields that say where something happened.
pub const CONTEXT: &[Field] = &[
    Field::AgentTool,
    Field::SessionId,
    Field::TurnId,
    Field::RootTurnId,
    Field::AgentId,
    Field::InSubagentType,
    Field::Project,
];

/// One payload, decoded and redacted.
#[derive(Debug)]
pub struct Observation {
    pub record: Record,
    /// What the payload says beyond its own record.
    pub facts: Vec<Fact>,
    /// The transcript of the thread that it came from.
    pub transcript: Option<PathBuf>,
    /// The mount namespace in which that path holds.
    pub mounts: Option<Container>,
    /// It comes from a helper thread of the agent's user interface, which is no session.
    pub helper_thread: bool,
}

impl From<Record> for Observation {
    fn from(record: Record) -> Self {
        Observation {
            record,
            facts: Vec::new(),
            transcript: None,
            mounts: None,
            helper_thread: false,
        }
    }
}

#[derive(Debug)]
pub enum Fact {
    /// How a tool call ended, from a source other than its Post hook.
    CallEnded(Ending),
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
    /// The payload's own closing record is incomplete until such an ending comes.
    AwaitsEnding,
    /// This call gets no Post hook if it fails.
    FailsSilently,
    /// A call with this one's id has been closed before, perhaps longer ago than a session
    /// remembers.
    IdIsUsed,
    /// This start is rebuilt from the call's end, so it is no new call if its id is known.
    Restated,
    PermissionAnswered {
        tool_use_id: String,
        at: Nanos,
    },
    RequestStarted,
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
    /// This prompt starts a turn, for which the agent has no id.
    TurnUnnamed,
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
    /// A record with a derived id that needs no settling.
    Derived(Record),
    /// What a hook would have sent. Only an import asks transcripts for these.
    Replayed(Box<Observation>),
}

impl Fact {
    /// The record that the fact carries, if any.
    pub fn record_mut(&mut self) -> Option<&mut Record> {
        match self {
            Fact::CallEnded(Ending { record, .. })
            | Fact::CallNeverStarted(Ending { record, .. })
            | Fact::TokensStated { place: record, .. }
            | Fact::Request(RequestReport { record, .. })
            | Fact::Derived(record) => Some(record),
            Fact::Replayed(observation) => Some(&mut observation.record),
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
    /// The fields that it adds to the closing record. Without `tool_use_id` it belongs to some call of `tool_name`.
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

/// The id of a record that exists once for `key` in its session.
pub fn id_in_session(record: &Record, kind: &str, key: &str) -> EventId {
    EventId::derived(&[record.str(Field::AgentTool), record.str(Field::SessionId), kind, key])
}

/// The id of the closing record of the first call that has this record's `tool_use_id`.
pub fn closing_id(record: &Record) -> EventId {
    id_in_session(record, "call", record.str(Field::ToolUseId))
}

/// What tells a closed call from all others in its session: its `tool_use_id`, unless that was used
/// before.
pub fn call_key(closing: &Record) -> &str {
    match closing.text(Field::ToolUseId) {
        Some(tool_use_id) if closing.event_id() == Some(closing_id(closing)) => tool_use_id,
        _ => closing.str(Field::EventId),
    }
}

/// A record of another type, at the same time and place.
pub fn beside(record: &Record, event_type: &str, source: Source) -> Record {
    let mut other = Record::new(event_type, source, record.time);
    other.fill_from(record, CONTEXT);
    other
}

/// `once_per` tells activations of one skill apart: a call's id, or a turn's.
pub fn skill_activated(place: &Record, skill: &str, trigger: &str, once_per: &str) -> Record {
    let mut record = beside(place, event::SKILL_ACTIVATED, Source::Derived);
    record.set(Field::EventId, id_in_session(place, "skill", &format!("{once_per} {skill}")));
    record.set(Field::Skill, skill);
    record.set(Field::Trigger, trigger);
    record
}

/// The activation that a closed call amounts to. Reading a skill's file in several pieces is one activation.
pub fn skill_activated_by(closing: &Record) -> Option<Record> {
    let skill = closing.text(Field::Skill).filter(|_| closing.event_type() == event::POST_TOOL)?;
    let once_per = if closing.has(Field::BashCli) {
        closing.text(Field::TurnId).unwrap_or(closing.str(Field::EventId))
    } else {
        call_key(closing)
    };
    Some(skill_activated(closing, skill, "model", once_per))
}
