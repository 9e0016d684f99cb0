//! Applies the content level and redaction as records are made. Nothing else puts captured text in
//! a record.

use std::ops::Range;

use serde_json::Value;

use crate::enrich::memo::Memo;
use crate::enrich::redact::{self, Redactor};
use crate::model::event::Details;
use crate::model::record::{self, Class, Content, EventId, Field, Record, Tags};
use crate::system::config::{Config, listed};

pub const MAX_LINE: usize = 200;
pub const MAX_NAME: usize = 256;
/// For each part of `detail`.
pub const MAX_PART: usize = 8 << 10;

pub struct Privacy {
    pub level: Content,
    pub redactor: Redactor,
    /// The attributes that the gateway drops from native telemetry.
    dropped_attributes: Vec<String>,
    is_clean_name: Memo<bool>,
    is_clean_id: Memo<bool>,
}

impl Privacy {
    pub fn new(config: &Config) -> Self {
        let own = config.redact.patterns.iter().map(|pattern| pattern.0.clone()).collect();
        Privacy {
            level: config.store.content,
            redactor: Redactor::new(own),
            dropped_attributes: config.gateway.drop_attributes.clone(),
            is_clean_name: Memo::default(),
            is_clean_id: Memo::default(),
        }
    }

    /// Sets `summary` or `error`.
    pub fn set_line(&self, details: &mut Details, field: Field, text: &str) {
        if self.level >= Content::Summary {
            details.set(field, self.redactor.line(text, MAX_LINE));
        }
    }

    /// Sets `summary` or `error` to some lines of a text that is already printable.
    pub fn set_chosen_lines(
        &self,
        details: &mut Details,
        field: Field,
        text: &str,
        lines: &[Range<usize>],
    ) {
        if self.level >= Content::Summary {
            details.set(field, self.redactor.chosen_lines(text, lines, MAX_LINE));
        }
    }

    /// Adds a titled part to `detail`.
    pub fn add_detail(&self, details: &mut Details, title: &str, value: &Value) {
        if self.level < Content::Full {
            return;
        }
        let mut part = self.render(value);
        if !part.is_empty() {
            part.truncate(part.floor_char_boundary(MAX_PART));
            let detail = format!("{}\n\n[{title}]\n{part}", details.str(Field::Detail));
            details.set(Field::Detail, detail.trim());
        }
    }

    /// As [`Privacy::add_detail`], without copying a text that will not be kept.
    pub fn add_text(&self, details: &mut Details, title: &str, text: &str) {
        if self.level == Content::Full {
            self.add_detail(details, title, &text.into());
        }
    }

    /// Each leaf is redacted by itself, and labelled with its key.
    fn render(&self, value: &Value) -> String {
        let line_of = |key: &str, text: &str| match self.redactor.excerpt(text, MAX_PART) {
            text if key.is_empty() || text.is_empty() => text,
            text => format!("{}: {text}", self.redactor.line(key, MAX_LINE)),
        };
        Leaves::of(value, MAX_PART, &line_of)
    }

    /// All of a text, as it may be shown.
    pub fn whole(&self, text: &str) -> String {
        self.redactor.redact_long(&redact::printable(text))
    }

    /// Tags come from an environment, where anything may stand.
    pub fn clean_tags(&self, tags: &Tags) -> Tags {
        let clean = |(key, value): (&String, &String)| {
            // A run's id or a commit's hash is random by nature, which does not make it a secret.
            let last_word = key.rsplit(['.', '_', '-']).next().unwrap_or_default();
            let is_plain_id = matches!(last_word, "id" | "uid" | "sha" | "commit" | "revision")
                && is_short_and_plain(value)
                && !redact::id_has_secret(value)
                && !self.redactor.matches_own_pattern(value);
            let value = if redact::names_a_secret(key) {
                redact::MASK.to_owned()
            } else if is_plain_id {
                value.clone()
            } else {
                self.redactor.line(value, MAX_NAME)
            };
            let names_owner = Field::OWNERS.iter().any(|field| field.name() == key);
            let value =
                if names_owner { value } else { redact::without_emails(&value).into_owned() };
            (self.redactor.line(key, MAX_NAME), value)
        };
        let allowed = tags.0.iter().filter(|(key, _)| !listed(&self.dropped_attributes, key));
        Tags(allowed.map(clean).collect()).within_limits()
    }

    /// Bounds and redacts the names and ids, which come from the payload too.
    pub fn clean_names(&self, record: &mut Record) {
        for (field, value) in record.iter_mut() {
            match (field.class(), value) {
                (Class::Name, record::Value::Text(name)) => self.clean_name(name),
                (Class::Id, record::Value::Text(id)) if !self.is_clean_id(id) => clean_id(id),
                _ => {}
            }
        }
        record.drop_empty_text();
    }

    pub fn clean_name(&self, name: &mut String) {
        if !self.is_clean_name(name) {
            *name = self.redactor.line(name, MAX_NAME);
        }
    }

    pub(super) fn is_clean_name(&self, name: &str) -> bool {
        self.is_clean_name
            .recall(name, || is_short_and_plain(name) && self.redactor.redact(name) == name)
    }

    pub(super) fn is_clean_id(&self, id: &str) -> bool {
        self.is_clean_id.recall(id, || is_fit_id(id))
    }
}

/// All the text in a value. Only what its keys call a secret is hidden yet.
pub(super) fn as_text(value: &Value) -> String {
    Leaves::of(value, usize::MAX, &|_, text| text.to_owned())
}

/// Writes each leaf of a value on a line. Serialised JSON would hide secrets from the rules behind
/// its escapes.
struct Leaves<'a> {
    lines: String,
    /// No leaf is added once the lines have this many bytes.
    most: usize,
    /// Makes the line for a key and its text.
    line_of: &'a dyn Fn(&str, &str) -> String,
}

impl Leaves<'_> {
    fn of(value: &Value, most: usize, line_of: &dyn Fn(&str, &str) -> String) -> String {
        let mut leaves = Leaves { lines: String::new(), most, line_of };
        leaves.add(value, "");
        leaves.lines
    }

    fn is_full(&self) -> bool {
        self.lines.len() >= self.most
    }

    fn add(&mut self, value: &Value, key: &str) {
        match value {
            _ if value.is_null() || self.is_full() => {}
            _ if redact::names_a_secret(key) => self.add_line(key, redact::MASK),
            Value::Array(items) => {
                for run in items.chunk_by(|left, right| left.is_string() && right.is_string()) {
                    match run {
                        _ if self.is_full() => break,
                        [item] => self.add(item, key),
                        // More than an excerpt reads, so that the cut is still the excerpt's.
                        _ => self.add_line(key, &joined(run, key, self.most.saturating_mul(2))),
                    }
                }
            }
            Value::Object(object) => {
                let is_secret_pair = ["name", "Name", "key", "Key"].iter().any(|member| {
                    object.get(*member).and_then(Value::as_str).is_some_and(redact::names_a_secret)
                });
                for (key, item) in object {
                    if is_secret_pair && key.eq_ignore_ascii_case("value") {
                        self.add(&redact::MASK.into(), key);
                    } else {
                        self.add(item, key);
                    }
                }
            }
            Value::String(text) => self.add_line(key, text),
            other => self.add_line(key, &other.to_string()),
        }
    }

    fn add_line(&mut self, key: &str, text: &str) {
        let line = (self.line_of)(key, text);
        if !line.is_empty() {
            self.lines.extend([&line, "\n"]);
        }
    }
}

/// Strings in a row as one text: a key spans the lines of a patch, and a flag's value is the next
/// argument.
fn joined(items: &[Value], key: &str, most: usize) -> String {
    let strings = || items.iter().filter_map(Value::as_str);
    let is_flag = |item: &str| item.starts_with('-') && !item.contains(char::is_whitespace);
    let is_command = matches!(key, "args" | "argv" | "command" | "cmd")
        || key != "lines" && strings().any(is_flag);
    let (mut text, mut previous) = (String::new(), "");
    for item in strings() {
        if text.len() > most {
            break;
        }
        if !text.is_empty() {
            text.push(if is_command { ' ' } else { '\n' });
        }
        let is_secret = is_command
            && is_flag(previous)
            && redact::names_a_secret(previous.trim_start_matches('-'));
        text += if is_secret { redact::MASK } else { &item[..item.floor_char_boundary(most)] };
        previous = item;
    }
    text
}

fn is_short_and_plain(text: &str) -> bool {
    text.len() <= MAX_NAME && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

fn is_fit_id(id: &str) -> bool {
    is_short_and_plain(id) && !redact::id_has_secret(id)
}

/// Swaps an unfit id for its hash, which still joins. The user's patterns are left out: a broad one
/// would match every id.
pub fn clean_id(id: &mut String) {
    if !is_fit_id(id) {
        *id = EventId::derived(&["id", id]).to_string();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rendered(value: &Value) -> String {
        Privacy::new(&Config::default()).render(value)
    }

    #[test]
    fn secrets_that_span_values_are_redacted() {
        let lines = [
            "+-----BEGIN OPENSSH PRIVATE KEY-----",
            "+hunter2",
            "+-----END OPENSSH PRIVATE KEY-----",
        ];
        for value in [
            json!({"structuredPatch": [{"lines": lines}]}),
            json!({"args": ["mysql", "--password", "a hunter2"]}),
            json!(["curl", "-u", "me:hunter2"]),
            json!({"name": "DB_PASSWORD", "value": "hunter2"}),
            json!({"passwords": ["hunter2"]}),
            json!({"secrets": {"db": "hunter2"}}),
        ] {
            let part = rendered(&value);
            assert!(!part.contains("hunter2") && part.contains(redact::MASK), "{value} -> {part}");
            let whole = Privacy::new(&Config::default()).whole(&as_text(&value));
            assert!(!whole.contains("hunter2"), "{value} -> {whole}");
        }
    }

    #[test]
    fn ordinary_values_are_not_redacted() {
        let value = json!([{"args": ["ls", "-l"]}, {"input_tokens": 5}, {"token_file": "a"}, {"lines": ["-a", "+b"]}]);
        assert_eq!(
            rendered(&value),
            "args: ls -l\ninput_tokens: 5\ntoken_file: a\nlines: -a\n+b\n"
        );
    }
}
