//! Records as OTLP logs. The result depends on the record and the config alone, so a retry is the same bytes.

use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber};

use super::attributes::{attributes, is_exported};
use super::destination::scope;
use super::{tagged, traces};
use crate::config::Exporter;
use crate::otlp::{Footprint, Logs, Resource, any, attribute};
use crate::record::{Content, Field, Outcome, Tags, event_type};
use crate::store::Stored;

pub fn encode(rows: Vec<Stored>, exporter: &Exporter, machine: &Resource) -> Logs {
    let mut streams: Vec<(Resource, Vec<LogRecord>)> = Vec::new();
    for row in rows {
        let label = |field: &Field| Some(attribute(field.name(), row.record.get(*field)?.clone()));
        let mut resource = tagged::resource_of(&row.record, machine);
        resource.attributes.extend(exporter.labels.iter().filter_map(label));
        let log = log_record(&row, exporter.content);
        match streams.iter_mut().find(|(known, _)| *known == resource) {
            Some((_, logs)) => logs.push(log),
            None => streams.push((resource, vec![log])),
        }
    }
    let of_stream = |(resource, log_records)| ResourceLogs {
        resource: Some(resource),
        scope_logs: vec![ScopeLogs { scope: scope(), log_records, ..ScopeLogs::default() }],
        ..ResourceLogs::default()
    };
    Logs { resource_logs: streams.into_iter().map(of_stream).collect() }
}

pub fn footprint(row: &Stored, content: Content) -> Footprint {
    /// The severity, the scope, the trace and span, and the level that Loki detects.
    const OTHER_ITEMS: usize = 6;
    let line = row.record.body_of(|field| is_exported(field, content));
    let items = row.record.iter().count() + Tags::of(&row.record).0.len() + OTHER_ITEMS;
    Footprint::of_entry(line.len(), items, row.stamp)
}

fn log_record(Stored { stamp, record, .. }: &Stored, content: Content) -> LogRecord {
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
    let (trace_id, span_id) = traces::link_of(record).unwrap_or_default();
    LogRecord {
        time_unix_nano: *stamp as u64,
        severity_number: severity as i32,
        severity_text: text.to_owned(),
        body: Some(any(record.body_of(|field| is_exported(field, content)))),
        attributes: attributes(record),
        trace_id,
        span_id,
        ..LogRecord::default()
    }
}
