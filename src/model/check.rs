//! Checks that hooktel still understands a session's agent.
//!
//! An agent's formats change without notice. These signs turn such a change into a warning, where
//! it would otherwise only make a number wrong.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::record::{Field, Outcome, Record};

const MAX_SHAPES: usize = 32;
/// The name under which shapes past that limit are counted.
const OTHER_SHAPES: &str = "others";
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
