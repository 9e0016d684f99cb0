//! Holds what is known of the run that has not exited yet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::counts::Counts;
use crate::model::event::Request;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// What the database has told of it, by a hash of each model's name.
    pub stored: BTreeMap<i64, Counts>,
    /// The session's credits when they were last stated.
    pub credit_units: i64,
    /// Requests that are known by their output alone. Only an import keeps them.
    #[serde(skip)]
    pub replies: Vec<Request>,
    #[serde(skip)]
    pub replies_before_checkpoint: usize,
    #[serde(skip)]
    pub replies_before_compaction: usize,
}

impl Run {
    pub fn note_compaction(&mut self) {
        self.replies_before_compaction = self.replies.len();
    }

    pub fn stored_output(&self) -> i64 {
        self.stored.values().map(|counts| counts.output).sum()
    }
}
