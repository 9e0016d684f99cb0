//! Makes the records of what a history notes about a session as a whole.

use super::ids::{beside, id_in_session};
use crate::model::record::time::{self, MILLI, MINUTE, Nanos};
use crate::model::record::{Field, Record, Source, event_type};

/// The time of a reset differs by seconds from one report to the next.
const RESET_PRECISION: Nanos = 10 * MINUTE;

/// A record that exists once for `key` in its session.
pub fn notice(place: &Record, event_type: &str, key: &str) -> Record {
    let mut record = beside(place, event_type, Source::Transcript);
    record.set(Field::EventId, id_in_session(place, event_type, key));
    record
}

/// The agent has replaced its context by a summary of it.
pub fn compaction(place: &Record, trigger: Option<&str>) -> Record {
    let key = format!("{} {}", place.str(Field::AgentId), place.time);
    let mut record = notice(place, event_type::COMPACTION, &key);
    record.set_some(Field::Trigger, trigger);
    record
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
    /// A session has one record for each whole percent of each window.
    pub fn to_record(self, place: &Record) -> Record {
        let used_percent = self.used_percent.floor() as i64;
        let limit = self.limit.unwrap_or_default();
        let reset = self.resets_at / RESET_PRECISION;
        let key = format!("{limit} {} {reset} {used_percent}", self.length);
        let mut record = notice(place, event_type::PLAN_LIMIT, &key);
        record.set(Field::Subject, limit);
        record.set(Field::LimitWindowMs, self.length / MILLI);
        record.set(Field::LimitUsedPercent, used_percent);
        record.set(Field::LimitResetsAt, time::to_rfc3339(self.resets_at));
        record
    }
}
