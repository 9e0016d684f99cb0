//! Puts a run's tags on its resource, under names that disturb no query and open no stream.

use opentelemetry_semantic_conventions::attribute::{
    DEPLOYMENT_ENVIRONMENT_NAME, SERVICE_NAMESPACE,
};

use crate::model::record::{Field, Record, Tags};
use crate::otlp::resource::is_loki_label;
use crate::otlp::{self, Resource, attribute};

/// Labels that have few values, and that `[identity]` can set too.
const BOUNDED_LABELS: [&str; 2] = [SERVICE_NAMESPACE, DEPLOYMENT_ENVIRONMENT_NAME];
/// Names that Loki gives to the parts of an entry or its stream.
const LOKIS_OWN: [&str; 9] = [
    "service_name",
    "service_instance_id",
    "trace_id",
    "span_id",
    "severity_text",
    "severity_number",
    "scope_name",
    "detected_level",
    "level",
];

/// The machine's resource, with the record's tags.
pub fn resource_of(record: &Record, machine: &Resource) -> Resource {
    let mut resource = machine.clone();
    for (key, value) in Tags::of(record).0 {
        let key = if needs_prefix(&key) { format!("tag.{key}") } else { key };
        if otlp::text(&resource.attributes, &key).is_none() {
            resource.attributes.push(attribute(&key, value));
        }
    }
    resource
}

fn needs_prefix(key: &str) -> bool {
    let words = key.split(|letter: char| !letter.is_ascii_alphanumeric());
    let in_loki = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    let opens_streams = is_loki_label(key) && !BOUNDED_LABELS.contains(&key);
    let is_taken = Field::named(&in_loki).is_some() || LOKIS_OWN.contains(&in_loki.as_str());
    // Loki fails a whole request for one name that has no letter or digit.
    opens_streams || is_taken || in_loki.is_empty()
}
