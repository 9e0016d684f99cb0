//! Applies the content level and redaction as records are made. Nothing else puts captured text in a record.

use serde_json::Value;

use crate::config::Config;
use crate::record::{self, Class, Content, EventId, Field, Record};
use crate::redact::{self, Redactor};

pub const MAX_LINE: usize = 200;
pub const MAX_NAME: usize = 256;
/// For each part of `detail`.
pub const MAX_PART: usize = 8 << 10;

pub struct Privacy {
    pub level: Content,
    pub redactor: Redactor,
}

impl Privacy {
    pub fn new(config: &Config) -> Self {
        let own = config.redact.patterns.iter().map(|pattern| pattern.0.clone()).collect();
        Privacy { level: config.store.content, redactor: Redactor::new(own) }
    }

    /// Sets `summary` or `error`.
    pub fn set_line(&self, record: &mut Record, field: Field, text: &str) {
        if self.level >= Content::Summary {
            record.set(field, self.redactor.line(text, MAX_LINE));
        }
    }

    /// Adds a titled part to `detail`.
    pub fn add_detail(&self, record: &mut Record, title: &str, value: &Value) {
        if self.level < Content::Full {
            return;
        }
        let mut part = String::new();
        self.render(value, "", &mut part);
        if !part.is_empty() {
            part.truncate(part.floor_char_boundary(MAX_PART));
            let detail = format!("{}\n\n[{title}]\n{part}", record.str(Field::Detail));
            record.set(Field::Detail, detail.trim());
        }
    }

    /// Writes each leaf on a line. Serialised JSON would hide secrets from the rules behind its escapes.
    fn render(&self, value: &Value, key: &str, part: &mut String) {
        if part.len() >= MAX_PART {
            return;
        }
        let text = match value {
            Value::Null => return,
            _ if redact::names_a_secret(key) => redact::MASK.to_owned(),
            Value::Array(items) => return items.iter().for_each(|item| self.render(item, key, part)),
            Value::Object(object) => return object.iter().for_each(|(key, item)| self.render(item, key, part)),
            Value::String(text) => self.redactor.excerpt(text, MAX_PART),
            other => self.redactor.excerpt(&other.to_string(), MAX_PART),
        };
        if !text.is_empty() {
            let label = if key.is_empty() { String::new() } else { self.redactor.line(key, MAX_LINE) + ": " };
            *part += &format!("{label}{text}\n");
        }
    }

    /// Bounds and redacts the names and ids, which come from the payload too.
    pub fn clean_names(&self, record: &mut Record) {
        for (field, value) in record.iter_mut() {
            match (field.class(), value) {
                (Class::Name, record::Value::Text(name)) if !is_clean(name, &self.redactor) => {
                    *name = self.redactor.line(name, MAX_NAME)
                }
                (Class::Id, record::Value::Text(id)) => clean_id(id),
                _ => {}
            }
        }
        record.drop_empty_text();
    }
}

fn is_clean(text: &str, redactor: &Redactor) -> bool {
    text.len() <= MAX_NAME && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && redactor.redact(text) == text
}

/// Swaps an unfit id for its hash, which still joins. The user's patterns are left out: a broad one would match every id.
pub fn clean_id(id: &mut String) {
    if !is_clean(id, &Redactor::default()) {
        *id = EventId::derived(&["id", id]).to_string();
    }
}
