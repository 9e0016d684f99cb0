//! Says which records a question is about.

use super::search::has_words;
use super::time::Nanos;
use super::{Condition, Field, Record, Test, event_type};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub since: Option<Nanos>,
    /// Exclusive.
    pub until: Option<Nanos>,
    pub conditions: Vec<Condition>,
    /// Words that must all be there, in any order and any case.
    pub search: Option<String>,
}

impl Filter {
    pub fn with(mut self, field: Field, value: &str) -> Self {
        self.conditions.push(Condition::equals(field, value));
        self
    }

    pub fn range(&self) -> std::ops::Range<Nanos> {
        self.since.unwrap_or(Nanos::MIN)..self.until.unwrap_or(Nanos::MAX)
    }

    /// The value that a condition pins `field` to.
    pub fn pinned(&self, field: Field) -> Option<&str> {
        self.conditions.iter().find_map(|condition| match &condition.test {
            Test::Equals(value) if condition.field == field => Some(value.as_str()),
            _ => None,
        })
    }

    /// Whether the conditions on the fields that `known` selects hold. Canaries match only when
    /// asked for.
    pub fn admits(&self, record: &Record, known: impl Fn(Field) -> bool) -> bool {
        let asked_for =
            || self.pinned(Field::EventType).is_some() || self.pinned(Field::EventId).is_some();
        (record.event_type() != event_type::CANARY || asked_for())
            && self.conditions.iter().filter(|it| known(it.field)).all(|it| it.holds(record))
    }

    pub fn matches(&self, record: &Record) -> bool {
        self.range().contains(&record.time)
            && self.admits(record, |_| true)
            && self.search.as_ref().is_none_or(|search| has_words(record, search))
    }
}
