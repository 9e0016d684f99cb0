//! Defines the record, which is a time and a flat set of fields.

pub mod calendar;
mod condition;
mod field;
mod filter;
mod id;
pub mod moment;
mod search;
mod tags;
pub mod time;
mod words;

use serde::{Deserialize, Serialize};

pub use condition::{Condition, Test};
pub use field::{Class, Content, Field, nearest_names};
pub use filter::Filter;
pub use id::EventId;
pub use search::mentions;
pub use tags::Tags;
use time::{MILLI, Nanos};
pub use words::{
    CacheMissCause, Check, CheckOutcome, Correction, Edited, ErrorType, Fate, Outcome, Risk,
    Source, ToolType, TurnCheck, event_type,
};

pub const SCHEMA_VERSION: i64 = 1;
/// The `trigger` of a `ModelRequest` that stands for several, of which the agent gives only the sum.
pub const SUM_OF_REQUESTS: &str = "sum";

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value {
    Text(String),
    Int(i64),
    Float(f64),
    Bool(bool),
}

/// Whether a fraction can be a real amount. Infinity and NaN have no form in JSON, and a sum of
/// amounts that are nearly as large would become infinite.
pub fn is_plausible(amount: f64) -> bool {
    amount.abs() < 1e15
}

macro_rules! value_from {
    ($($from:ty => |$it:ident| $value:expr),* $(,)?) => {
        $(impl From<$from> for Value {
            fn from($it: $from) -> Value { $value }
        })*
    };
}

value_from! {
    String => |text| Value::Text(text),
    &str => |text| Value::Text(text.to_owned()),
    EventId => |id| Value::Text(id.to_string()),
    i64 => |number| Value::Int(number),
    usize => |number| Value::Int(number as i64),
    f64 => |number| Value::Float(number),
    bool => |flag| Value::Bool(flag),
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Value::Text(text) => text.fmt(f),
            Value::Int(number) => number.fmt(f),
            Value::Float(number) => number.fmt(f),
            Value::Bool(flag) => flag.fmt(f),
        }
    }
}

/// Fields in the order of the field table. As JSON, one flat object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(Vec<(Field, Value)>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub time: Nanos,
    pub fields: Fields,
}

impl Record {
    pub fn new(event_type: &str, source: Source, time: Nanos) -> Self {
        let mut record = Record::untyped(source, time);
        record.set(Field::EventType, event_type);
        record
    }

    /// The start of a record whose type is not known yet.
    pub fn untyped(source: Source, time: Nanos) -> Self {
        let mut record = Record { time, fields: Fields(Vec::with_capacity(24)) };
        record.set(Field::SchemaVersion, SCHEMA_VERSION);
        record.set(Field::Source, source);
        record
    }

    /// Reads a stored body.
    pub fn from_body(time: Nanos, body: &str) -> serde_json::Result<Self> {
        Ok(Record { time, fields: serde_json::from_str(body)? })
    }

    pub fn body(&self) -> String {
        self.body_of(|_| true)
    }

    /// The chosen fields as one flat JSON object.
    pub fn body_of(&self, chosen: impl Fn(Field) -> bool) -> String {
        let mut bytes = Vec::with_capacity(768);
        bytes.push(b'{');
        for (field, value) in self.iter().filter(|(field, _)| chosen(*field)) {
            if bytes.len() > 1 {
                bytes.push(b',');
            }
            write_in_quotes(&mut bytes, field.name());
            bytes.push(b':');
            match value {
                // Escaping looks at one byte at a time, and few texts need it.
                Value::Text(text) if is_plain(text) => write_in_quotes(&mut bytes, text),
                _ => serde_json::to_writer(&mut bytes, value).expect("fields are plain values"),
            }
        }
        bytes.push(b'}');
        String::from_utf8(bytes).expect("JSON is UTF-8")
    }

    pub fn iter(&self) -> impl Iterator<Item = (Field, &Value)> {
        self.fields.0.iter().map(|(field, value)| (*field, value))
    }

    pub fn into_fields(self) -> impl Iterator<Item = (Field, Value)> {
        self.fields.0.into_iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Field, &mut Value)> {
        self.fields.0.iter_mut().map(|(field, value)| (*field, value))
    }

    fn position(&self, field: Field) -> Result<usize, usize> {
        self.fields.0.binary_search_by_key(&field, |(field, _)| *field)
    }

    pub fn get(&self, field: Field) -> Option<&Value> {
        self.position(field).ok().map(|at| &self.fields.0[at].1)
    }

    pub fn has(&self, field: Field) -> bool {
        self.position(field).is_ok()
    }

    /// Sets a field. Empty text is no value: a field that does not apply is absent.
    pub fn set(&mut self, field: Field, value: impl Into<Value>) {
        match (value.into(), self.position(field)) {
            (Value::Text(text), _) if text.is_empty() => {}
            (Value::Float(amount), _) if !is_plausible(amount) => {}
            (value, Ok(at)) => self.fields.0[at].1 = value,
            (value, Err(at)) => self.fields.0.insert(at, (field, value)),
        }
    }

    pub fn set_some(&mut self, field: Field, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.set(field, value);
        }
    }

    /// Sets a field that has no value yet.
    pub fn fill(&mut self, field: Field, value: Option<impl Into<Value>>) {
        if !self.has(field) {
            self.set_some(field, value);
        }
    }

    /// Takes from `other` those of `fields` that have no value yet.
    pub fn fill_from(&mut self, other: &Record, fields: &[Field]) {
        for &field in fields {
            if !self.has(field) {
                self.set_some(field, other.get(field).cloned());
            }
        }
    }

    /// Takes every value of `other`, over its own.
    pub fn overlay(&mut self, other: &Record) {
        other.iter().for_each(|(field, value)| self.set(field, value.clone()));
    }

    pub fn shrink_to_fit(&mut self) {
        self.fields.0.shrink_to_fit();
    }

    pub fn retain(&mut self, mut keep: impl FnMut(Field) -> bool) {
        self.fields.0.retain(|(field, _)| keep(*field));
    }

    pub fn drop_empty_text(&mut self) {
        self.fields.0.retain(|(_, value)| !matches!(value, Value::Text(text) if text.is_empty()));
    }

    pub fn remove(&mut self, field: Field) {
        self.retain(|other| other != field);
    }

    pub fn take_text(&mut self, field: Field) -> Option<String> {
        let text = self.text(field)?.to_owned();
        self.remove(field);
        Some(text)
    }

    pub fn text(&self, field: Field) -> Option<&str> {
        match self.get(field)? {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A field's text, or "" where it is absent.
    pub fn str(&self, field: Field) -> &str {
        self.text(field).unwrap_or_default()
    }

    pub fn int(&self, field: Field) -> Option<i64> {
        match self.get(field)? {
            Value::Int(number) => Some(*number),
            _ => None,
        }
    }

    pub fn float(&self, field: Field) -> Option<f64> {
        match self.get(field)? {
            Value::Float(number) => Some(*number),
            Value::Int(number) => Some(*number as f64),
            _ => None,
        }
    }

    pub fn event_type(&self) -> &str {
        self.str(Field::EventType)
    }

    pub fn event_id(&self) -> Option<EventId> {
        EventId::parse(self.text(Field::EventId)?)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.text(Field::Outcome)?.parse().ok()
    }

    pub fn tool_type(&self) -> Option<ToolType> {
        self.text(Field::ToolType)?.parse().ok()
    }

    pub fn source(&self) -> Option<Source> {
        self.text(Field::Source)?.parse().ok()
    }

    /// Whether an agent really sent this event, as opposed to hooktel working it out.
    pub fn was_sent(&self) -> bool {
        matches!(self.source(), Some(Source::Hook | Source::Notify | Source::Http))
    }

    pub fn has_tokens(&self) -> bool {
        Field::TOKENS.iter().any(|field| self.has(*field))
    }

    /// Whether this is the one record that says how a tool call ended.
    pub fn closes_call(&self) -> bool {
        self.has(Field::ToolType) && self.has(Field::Outcome)
    }

    /// Whether it is exported as a span too.
    pub fn has_span(&self) -> bool {
        self.root_turn().is_some()
            && match self.event_type() {
                event_type::MODEL_REQUEST | event_type::TURN_SUMMARY => true,
                event_type::SUBAGENT_STOP => self.has(Field::DurationMs),
                _ => self.closes_call(),
            }
    }

    /// The user's turn that this record belongs to. A subagent can have turn ids of its own.
    pub fn root_turn(&self) -> Option<&str> {
        self.text(Field::RootTurnId).or(self.text(Field::TurnId))
    }

    /// The time that a field in milliseconds stands for, or zero.
    pub fn span_of(&self, field: Field) -> Nanos {
        self.int(field).unwrap_or(0).saturating_mul(MILLI).clamp(0, self.time.max(0))
    }

    /// The record as commands and routes show it: its fields, with the store's id and its time.
    pub fn shown(&self, id: i64) -> serde_json::Map<String, serde_json::Value> {
        let head = [("id", id.into()), ("time", time::to_rfc3339(self.time).into())];
        let fields = self.iter().map(|(field, value)| (field.name(), serde_json::json!(value)));
        head.into_iter().chain(fields).map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

/// Whether JSON has a text as it is. Without an early end, this tests many bytes at once.
fn is_plain(text: &str) -> bool {
    let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    !text.bytes().fold(false, |found, byte| found | is_special(byte))
}

fn write_in_quotes(bytes: &mut Vec<u8>, plain: &str) {
    bytes.push(b'"');
    bytes.extend_from_slice(plain.as_bytes());
    bytes.push(b'"');
}

impl Serialize for Fields {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(field, value)| (field, value)))
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Flat;
        impl<'de> serde::de::Visitor<'de> for Flat {
            type Value = Fields;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an object of fields")
            }
            fn visit_map<A: serde::de::MapAccess<'de>>(
                self,
                mut map: A,
            ) -> Result<Fields, A::Error> {
                let mut values: Vec<(Field, Value)> = Vec::with_capacity(24);
                while let Some(entry) = map.next_entry()? {
                    values.push(entry);
                }
                values.sort_by_key(|(field, _)| *field);
                Ok(Fields(values))
            }
        }
        deserializer.deserialize_map(Flat)
    }
}

// An untagged derive would buffer each value and build an error for every variant that it tries.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Scalar;
        impl serde::de::Visitor<'_> for Scalar {
            type Value = Value;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("text, a number or a flag")
            }
            fn visit_str<E>(self, text: &str) -> Result<Value, E> {
                Ok(text.into())
            }
            fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
                Ok(number.into())
            }
            fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
                Ok(Value::Int(number as i64))
            }
            fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
                Ok(number.into())
            }
            fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
                Ok(flag.into())
            }
        }
        deserializer.deserialize_any(Scalar)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_what_serde_makes_of_the_fields() {
        let mut record = Record::default();
        assert_eq!(record.body(), "{}");
        record.set(Field::CostUsd, 0.000_000_1);
        record.set(Field::Imported, true);
        for letter in ('\0'..='\u{80}').chain(['é', '\u{2028}']) {
            for field in [Field::EventId, Field::Summary] {
                record.set(field, format!("a{letter}"));
            }
            assert_eq!(record.body(), serde_json::to_string(&record.fields).unwrap());
        }
    }
}
