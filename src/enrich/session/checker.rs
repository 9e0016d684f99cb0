//! Keeps a live session's check up to date.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::check::{SessionCheck, Totals, tokens_of, was_cut_off};
use crate::model::record::{Field, Record, event_type};

const MAX_THREADS: usize = 256;

/// A thread's tokens, by the agent's own total.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Statement {
    /// What it had used before capture began.
    before: i64,
    latest: i64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checker {
    pub check: SessionCheck,
    saved: SessionCheck,
    /// By subagent. The main thread has the empty name.
    statements: BTreeMap<String, Statement>,
    counted: i64,
    /// A request has begun since the agent last wrote a total.
    pub is_ahead_of_agent: bool,
    /// Some of its requests were forgotten, which the agent's total still has.
    lacks_requests: bool,
}

impl Checker {
    pub fn give_up_totals(&mut self) {
        self.lacks_requests = true;
        self.check.totals = None;
    }

    pub fn note_statement(&mut self, thread: &str, tokens: i64, is_history: bool) {
        if self.statements.len() > MAX_THREADS {
            return;
        }
        let statement = self.statements.entry(thread.to_owned()).or_default();
        statement.latest = statement.latest.max(tokens);
        if is_history {
            statement.before = statement.before.max(tokens);
        }
        self.is_ahead_of_agent = false;
    }

    pub fn note_stored(&mut self, record: &Record) {
        match record.event_type() {
            event_type::MODEL_REQUEST => self.counted += tokens_of(record),
            event_type::TURN_SUMMARY if !was_cut_off(record) => {
                let has_calls = record.int(Field::TurnCalls) > Some(0);
                let lacks_requests = has_calls && !record.has(Field::TurnRequests);
                self.check.turns_without_requests += i64::from(lacks_requests);
            }
            _ => {}
        }
    }

    /// Compares the sums. That is fair only while no request is on its way to the store.
    pub fn compare_totals(&mut self) {
        let covers_session =
            self.statements.contains_key("") && self.statements.len() <= MAX_THREADS;
        let stated = self.statements.values().map(|it| it.latest - it.before).sum();
        let is_fair = !self.is_ahead_of_agent && !self.lacks_requests;
        if covers_session && is_fair && stated > 0 {
            self.check.totals = Some(Totals { stated, counted: self.counted });
        }
    }

    /// The check, if it differs from what was last taken.
    pub fn take_changed(&mut self) -> Option<SessionCheck> {
        if self.check == self.saved || self.check.is_empty() {
            return None;
        }
        self.saved = self.check.clone();
        Some(self.check.clone())
    }
}
