//! Names the thread that a row or a record belongs to.

use crate::agents::kit::history::Head;
use crate::model::event::{Learned, Place};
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

    pub fn at(place: &Place) -> Thread {
        Thread {
            session_id: place.session.or_empty().to_owned(),
            agent_id: place.subagent.as_deref().map(str::to_owned),
        }
    }

    pub fn is_at(&self, place: &Place) -> bool {
        self.session_id == place.session.or_empty()
            && self.agent_id.as_deref() == place.subagent.as_deref()
    }

    pub fn of_file(head: &Head) -> Option<Thread> {
        Some(Thread { session_id: head.session_id.clone()?, agent_id: head.agent_id.clone() })
    }

    pub fn main_of(session_id: &str) -> Thread {
        Thread { session_id: session_id.to_owned(), agent_id: None }
    }
}
