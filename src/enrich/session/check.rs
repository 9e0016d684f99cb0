//! Checks that hooktel still understands a session's agent.
//!
//! An agent's formats change without notice. These signs turn such a change into a warning, where
//! it would otherwise only make a number wrong.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::record::{Field, Outcome, Record, event_type};

const MAX_SHAPES: usize = 32;
/// The name under which shapes past that limit are counted.
const OTHER_SHAPES: &str = "others";
const MAX_THREADS: usize = 256;
/// The share by which a session's tokens may differ from the agent's own total.
const TOLERANCE: f64 = 0.02;

/// What one session shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionCheck {
    pub agent_version: Option<String>,
    /// How many rows and payloads had each shape that hooktel does not know.
    pub unknown_shapes: BTreeMap<String, i64>,
    pub totals: Option<Totals>,
    /// Turns that have tool calls, though no model request can be seen to have asked for them.
    pub turns_without_requests: i64,
}

/// A session's tokens of all kinds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// By the agent's own total.
    pub stated: i64,
    /// By the sum of the stored requests.
    pub counted: i64,
}

impl Totals {
    pub fn agree(self) -> bool {
        (self.stated - self.counted).abs() as f64 <= self.stated as f64 * TOLERANCE
    }
}

impl SessionCheck {
    pub fn is_empty(&self) -> bool {
        self.unknown_shapes.is_empty() && self.totals.is_none() && self.turns_without_requests == 0
    }

    pub fn add_unknown(&mut self, shape: String) {
        let has_room =
            self.unknown_shapes.len() < MAX_SHAPES || self.unknown_shapes.contains_key(&shape);
        let name = if has_room { shape } else { OTHER_SHAPES.to_owned() };
        *self.unknown_shapes.entry(name).or_default() += 1;
    }
}

pub fn tokens_of(request: &Record) -> i64 {
    Field::TOKENS.iter().filter_map(|field| request.int(*field)).sum()
}

/// A request's tokens can be written only after its calls, so a turn that was cut off can lack
/// them.
pub fn was_cut_off(summary: &Record) -> bool {
    matches!(summary.outcome(), Some(Outcome::Interrupted | Outcome::Abandoned))
}

/// A thread's tokens, by the agent's own total.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Statement {
    /// What it had used before capture began.
    before: i64,
    latest: i64,
}

/// Keeps a live session's check up to date.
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
