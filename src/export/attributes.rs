//! A record's fields as the attributes of a log record or a span.

use crate::otlp::{KeyValue, attribute};
use crate::record::{Content, Field, Record};

/// Whether a field goes on a log record or a span. Tags go on the resource instead.
pub fn is_exported(field: Field, content: Content) -> bool {
    field.level() <= content && field != Field::ResourceAttributes
}

/// Every field that is not content.
pub fn attributes(record: &Record) -> Vec<KeyValue> {
    record
        .iter()
        .filter(|(field, _)| is_exported(*field, Content::Metadata))
        .map(|(field, value)| attribute(field.name(), value.clone()))
        .collect()
}
