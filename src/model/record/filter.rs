//! Says which records a question is about.

use strum::VariantNames;

use super::search::has_words;
use super::time::Nanos;
use super::{
    CacheMissCause, Check, CheckOutcome, Correction, ErrorType, Field, Outcome, Record, Risk,
    Source, ToolType, TurnCheck, Value, event_type,
};

/// `FIELD=VALUE` or `FIELD!=VALUE`. An absent field equals the empty value, as in LogQL. A list
/// equals each of its values.
#[derive(Clone, Debug)]
pub struct Condition {
    pub field: Field,
    pub value: String,
    pub negated: bool,
}

impl Condition {
    pub fn equals(field: Field, value: &str) -> Self {
        Condition { field, value: value.to_owned(), negated: false }
    }

    pub fn holds(&self, record: &Record) -> bool {
        let equal = match record.get(self.field) {
            Some(Value::Text(text)) => {
                let is_among = self.field.is_list() && text.split(',').any(|it| it == self.value);
                is_among || *text == self.value
            }
            Some(other) => other.to_string() == self.value,
            None => self.value.is_empty(),
        };
        equal != self.negated
    }
}

impl std::str::FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) =
            text.split_once('=').ok_or("expected FIELD=VALUE, such as tool_type=bash")?;
        let field: Field = name.trim_end_matches('!').parse()?;
        let words = match field {
            Field::Source => Source::VARIANTS,
            Field::ToolType => ToolType::VARIANTS,
            Field::Outcome => Outcome::VARIANTS,
            Field::ErrorType => ErrorType::VARIANTS,
            Field::Check => Check::VARIANTS,
            Field::CheckOutcome => CheckOutcome::VARIANTS,
            Field::TurnCheck => TurnCheck::VARIANTS,
            Field::Risk => Risk::VARIANTS,
            Field::Correction => Correction::VARIANTS,
            Field::CacheMissCause => CacheMissCause::VARIANTS,
            _ => &[],
        };
        // A misspelt word would match nothing, which reads as "no failures".
        if !words.is_empty() && !value.is_empty() && !words.contains(&value) {
            return Err(format!("{} is one of {}", field.name(), words.join(", ")));
        }
        Ok(Condition { field, value: value.to_owned(), negated: name.ends_with('!') })
    }
}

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
        self.conditions
            .iter()
            .find(|it| it.field == field && !it.negated)
            .map(|it| it.value.as_str())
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
