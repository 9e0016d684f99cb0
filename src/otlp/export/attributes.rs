//! Turns a record's fields into the attributes of a log record or a span.

use crate::model::record::{Content, Field, Record};
use crate::otlp::{KeyValue, attribute};

/// Whether a field goes on a log record or a span. Tags go on the resource instead.
pub fn is_exported(field: Field, content: Content) -> bool {
    field.level() <= content && field != Field::ResourceAttributes
}

/// Every field that is not content.
pub fn attributes(record: Record) -> Vec<KeyValue> {
    let mut attributes = Vec::with_capacity(record.iter().count());
    for (field, value) in record.into_fields() {
        if is_exported(field, Content::Metadata) {
            attributes.push(attribute(field.name(), value));
        }
    }
    attributes
}
