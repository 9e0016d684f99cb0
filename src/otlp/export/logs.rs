//! Encodes records as OTLP logs. The result depends on the record and the config alone, so a retry
//! is the same bytes.

use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber};

use super::attributes::{attributes, is_exported};
use super::destination::scope;
use super::{tagged, traces};
use crate::model::record::{Content, Field, Outcome, Record, Tags, event_type};
use crate::otlp::{Footprint, Logs, Resource, any, attribute};
use crate::store::Stored;
use crate::system::config::Exporter;

/// The line that a record is sent as.
pub fn line_of(record: &Record, content: Content) -> String {
    record.body_of(|field| is_exported(field, content))
}

/// `lines` are those of the `rows`.
pub fn encode(
    rows: Vec<Stored>,
    lines: Vec<String>,
    exporter: &Exporter,
    machine: &Resource,
) -> Logs {
    let stream_fields = [&[Field::ResourceAttributes], &exporter.labels[..]].concat();
    // Each stream has a record with the fields that make it one.
    let mut streams: Vec<(Record, Vec<LogRecord>)> = Vec::new();
    for (row, line) in rows.into_iter().zip(lines) {
        let is_its_stream = |model: &Record| {
            stream_fields.iter().all(|field| model.get(*field) == row.record.get(*field))
        };
        match streams.iter_mut().find(|(model, _)| is_its_stream(model)) {
            Some((_, logs)) => logs.push(log_record(row, line)),
            None => streams.push((row.record.clone(), vec![log_record(row, line)])),
        }
    }
    let resource_of = |model: &Record| {
        let label = |field: &Field| Some(attribute(field.name(), model.get(*field)?.clone()));
        let mut resource = tagged::resource_of(model, machine);
        resource.attributes.extend(exporter.labels.iter().filter_map(label));
        resource
    };
    let of_stream = |(model, log_records)| ResourceLogs {
        resource: Some(resource_of(&model)),
        scope_logs: vec![ScopeLogs { scope: scope(), log_records, ..ScopeLogs::default() }],
        ..ResourceLogs::default()
    };
    Logs { resource_logs: streams.into_iter().map(of_stream).collect() }
}

pub fn footprint(row: &Stored, line: &str) -> Footprint {
    /// The severity, the scope, the trace and span, and the level that Loki detects.
    const OTHER_ITEMS: usize = 6;
    let items = row.record.iter().count() + Tags::of(&row.record).0.len() + OTHER_ITEMS;
    Footprint::of_entry(line.len(), items, row.stamp)
}

fn log_record(Stored { stamp, record, .. }: Stored, line: String) -> LogRecord {
    // Without a severity, Loki guesses one from words in the line.
    let (severity, text) = match (record.outcome(), record.event_type()) {
        (Some(Outcome::Error), _) | (_, event_type::STOP_FAILURE) => {
            (SeverityNumber::Error, "ERROR")
        }
        (Some(Outcome::Denied | Outcome::Interrupted | Outcome::Abandoned), _)
        | (_, event_type::UNPARSED | event_type::FINDING) => (SeverityNumber::Warn, "WARN"),
        (_, event_type::VERDICT) if record.str(Field::Verdict) != "healthy" => {
            (SeverityNumber::Warn, "WARN")
        }
        _ => (SeverityNumber::Info, "INFO"),
    };
    let (trace_id, span_id) = traces::link_of(&record).unwrap_or_default();
    LogRecord {
        time_unix_nano: stamp as u64,
        severity_number: severity as i32,
        severity_text: text.to_owned(),
        body: Some(any(line)),
        attributes: attributes(record),
        trace_id,
        span_id,
        ..LogRecord::default()
    }
}
