//! Makes the notes of what a history says about a session as a whole.

use super::{Learned, Note, Place};
use crate::model::record::time::{self, MILLI, MINUTE, Nanos};
use crate::model::record::{Field, event_type};

/// The time of a reset differs by seconds from one report to the next.
const RESET_PRECISION: Nanos = 10 * MINUTE;

/// The agent has replaced its context by a summary of it.
pub fn compaction(place: &Place, trigger: Option<&str>) -> Note {
    let key = format!("{} {}", place.subagent.or_empty(), place.time);
    let mut note = Note::once(place, event_type::COMPACTION, &key);
    note.details.set_some(Field::Trigger, trigger);
    note
}

/// How much of one of a plan's windows has been used.
#[derive(Clone, Copy)]
pub struct PlanWindow<'a> {
    /// The agent's name for the limit, where a plan has several.
    pub limit: Option<&'a str>,
    pub length: Nanos,
    pub used_percent: f64,
    pub resets_at: Nanos,
}

impl PlanWindow<'_> {
    pub fn is_same_reset(one: Nanos, other: Nanos) -> bool {
        (one - other).abs() <= RESET_PRECISION
    }

    fn whole_percent(self) -> i64 {
        self.used_percent.floor() as i64
    }

    /// Reports with the same key say the same.
    pub fn key(self) -> String {
        let limit = self.limit.unwrap_or_default();
        let reset = self.resets_at / RESET_PRECISION;
        format!("{limit} {} {reset} {}", self.length, self.whole_percent())
    }

    /// A session has one record for each whole percent of each window.
    pub fn to_note(self, place: &Place) -> Note {
        let mut note = Note::once(place, event_type::PLAN_LIMIT, &self.key());
        note.details.set_some(Field::Subject, self.limit);
        note.details.set(Field::LimitWindowMs, self.length / MILLI);
        note.details.set(Field::LimitUsedPercent, self.whole_percent());
        note.details.set(Field::LimitResetsAt, time::to_rfc3339(self.resets_at));
        note
    }
}
