//! Reads tags, which are the user's own attributes for a run and are exported on its OTLP resource.

use std::collections::BTreeMap;

use opentelemetry_semantic_conventions::attribute::SERVICE_NAME;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::{Field, Record};

/// Tags go on every entry, and Loki allows one 128 items of metadata.
const MAX_TAGS: usize = 32;
const MAX_BYTES: usize = 2048;
/// The tag that counts those for which there was no room.
const DROPPED: &str = "hooktel.dropped_attributes";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tags(pub BTreeMap<String, String>);

impl Tags {
    pub const VARIABLE: &str = "OTEL_RESOURCE_ATTRIBUTES";

    /// `None` if the variable is not set.
    pub fn from_environment() -> Option<Tags> {
        Tags::from_variable(Tags::VARIABLE)
    }

    /// Reads a variable that has the form `key=value,key=value`, with both percent-encoded.
    pub fn from_variable(name: &str) -> Option<Tags> {
        let text = std::env::var_os(name)?.into_string().unwrap_or_default();
        let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
        let mut tags =
            BTreeMap::from_iter(pairs.map(|(key, value)| (decoded(key), decoded(value))));
        // A shell's service name is its own program's, and all of hooktel's records share one.
        tags.retain(|key, value| !key.is_empty() && !value.is_empty() && key != SERVICE_NAME);
        Some(Tags(tags).within_limits())
    }

    /// Drops whole tags, and counts them in one more.
    pub fn within_limits(mut self) -> Tags {
        let mut dropped =
            self.0.remove(DROPPED).and_then(|count| count.parse().ok()).unwrap_or(0_u32);
        let mut kept = BTreeMap::new();
        let mut bytes = 0;
        for (key, value) in self.0 {
            let size = key.len() + value.len();
            if kept.len() < MAX_TAGS && bytes + size <= MAX_BYTES {
                bytes += size;
                kept.insert(key, value);
            } else {
                dropped = dropped.saturating_add(1);
            }
        }
        if dropped > 0 {
            kept.insert(DROPPED.to_owned(), dropped.to_string());
        }
        Tags(kept)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(record: &Record) -> Tags {
        Tags::of_text(record.text(Field::ResourceAttributes))
    }

    /// Reads the text of `resource_attributes`.
    fn of_text(json: Option<&str>) -> Tags {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// The text of `resource_attributes` with these added, if there are any. What it has stands.
    pub fn added_to(&self, json: Option<&str>) -> Option<String> {
        if self.is_empty() {
            return None;
        }
        let mut all = self.0.clone();
        all.extend(Tags::of_text(json).0);
        Some(serde_json::json!(all).to_string())
    }

    pub fn add_to(&self, record: &mut Record) {
        let all = self.added_to(record.text(Field::ResourceAttributes));
        record.set_some(Field::ResourceAttributes, all);
    }

    /// Turns a record's `user` and `team` tags into those fields, unless it has them.
    pub fn move_owners_to_fields(record: &mut Record) {
        let mut tags = Tags::of(record);
        for field in Field::OWNERS {
            record.fill(field, tags.0.remove(field.name()));
        }
        record.remove(Field::ResourceAttributes);
        tags.add_to(record);
    }
}
