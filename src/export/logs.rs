//! Records as OTLP logs. The result depends on the record and the config alone, so a retry is the same bytes.

use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber};

use super::{scope, traces};
use crate::config::Exporter;
use crate::otlp::{Footprint, KeyValue, Logs, Resource, any, attribute};
use crate::record::{Content, Field, Outcome, Record, event};
use crate::store::Stored;

pub fn encode(rows: Vec<Stored>, exporter: &Exporter, resource: &Resource) -> Logs {
    let mut streams: Vec<(Vec<KeyValue>, Vec<LogRecord>)> = Vec::new();
    for row in rows {
        let labels: Vec<_> = exporter
            .labels
            .iter()
            .filter_map(|field| Some(attribute(field.name(), row.record.get(*field)?.clone())))
            .collect();
        let log = log_record(&row, exporter.content);
        match streams.iter_mut().find(|(known, _)| *known == labels) {
            Some((_, logs)) => logs.push(log),
            None => streams.push((labels, vec![log])),
        }
    }
    let of_stream = |(labels, log_records)| ResourceLogs {
        resource: Some(Resource {
            attributes: [resource.attributes.clone(), labels].concat(),
            ..Resource::default()
        }),
        scope_logs: vec![ScopeLogs { scope: scope(), log_records, ..ScopeLogs::default() }],
        ..ResourceLogs::default()
    };
    Logs { resource_logs: streams.into_iter().map(of_stream).collect() }
}

/// Every field that is not content.
pub fn attributes(record: &Record) -> Vec<KeyValue> {
    record
        .iter()
        .filter(|(field, _)| field.level() == Content::Metadata)
        .map(|(field, value)| attribute(field.name(), value.clone()))
        .collect()
}

pub fn footprint(row: &Stored, content: Content) -> Footprint {
    /// The severity, the scope, the trace and span, and the level that Loki detects.
    const OTHER_ITEMS: usize = 6;
    let line = row.record.body_of(|field| field.level() <= content);
    Footprint::of_entry(line.len(), row.record.iter().count() + OTHER_ITEMS, row.stamp)
}

fn log_record(Stored { stamp, record, .. }: &Stored, content: Content) -> LogRecord {
    // Without a severity, Loki guesses one from words in the line.
    let (severity, text) = match (record.outcome(), record.event_type()) {
        (Some(Outcome::Error), _) | (_, event::STOP_FAILURE) => (SeverityNumber::Error, "ERROR"),
        (Some(Outcome::Denied | Outcome::Interrupted | Outcome::Abandoned), _)
        | (_, event::UNPARSED | event::FINDING) => (SeverityNumber::Warn, "WARN"),
        (_, event::VERDICT) if record.str(Field::Verdict) != "healthy" => {
            (SeverityNumber::Warn, "WARN")
        }
        _ => (SeverityNumber::Info, "INFO"),
    };
    let (trace_id, span_id) = traces::link_of(record).unwrap_or_default();
    LogRecord {
        time_unix_nano: *stamp as u64,
        severity_number: severity as i32,
        severity_text: text.to_owned(),
        body: Some(any(record.body_of(|field| field.level() <= content))),
        attributes: attributes(record),
        trace_id,
        span_id,
        ..LogRecord::default()
    }
}
