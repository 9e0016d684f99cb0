//! Names the thread that a row or a record belongs to.

use crate::agents::kit::history::Head;
use crate::model::record::{Field, Record};

/// A session's main thread, or one of its subagents.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    pub session_id: String,
    pub agent_id: Option<String>,
}

impl Thread {
    pub fn of(record: &Record) -> Thread {
        Thread {
            session_id: record.str(Field::SessionId).to_owned(),
            agent_id: record.text(Field::AgentId).map(str::to_owned),
        }
    }

    pub fn has(&self, record: &Record) -> bool {
        self.session_id == record.str(Field::SessionId)
            && self.agent_id.as_deref() == record.text(Field::AgentId)
    }

    pub fn of_file(head: &Head) -> Option<Thread> {
        Some(Thread { session_id: head.session_id.clone()?, agent_id: head.agent_id.clone() })
    }

    pub fn main_of(session_id: &str) -> Thread {
        Thread { session_id: session_id.to_owned(), agent_id: None }
    }
}
