//! Handles OTLP requests of any signal, and their attributes.

pub mod export;
mod footprint;
pub mod gateway;
mod items;
mod late_points;
pub mod resource;
pub mod wire;

use std::collections::BTreeSet;

pub use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest as Logs;
pub use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest as Metrics;
pub use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest as Traces;
pub use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
pub use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::metrics::v1::Metric;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
pub use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

pub use footprint::{Allowance, Footprint};
pub use items::Item;

use crate::model::record::Value;
use crate::system::config::Signal;

/// Carries the sender's id, so that a gateway knows its own exporter under any address.
pub const SENDER_HEADER: &str = "x-hooktel-instance";

#[derive(Clone, Debug)]
pub enum Batch {
    Logs(Logs),
    Traces(Traces),
    Metrics(Metrics),
}

/// Runs the same code on a batch of any signal, with names for its three levels: resources, scopes
/// and items.
macro_rules! each_signal {
    ($batch:expr, |$resources:ident, $scopes:ident, $items:ident| $body:expr) => {
        match $batch {
            Batch::Logs(Logs { resource_logs: $resources }) => each_signal!(@with $scopes = scope_logs, $items = log_records, $body),
            Batch::Traces(Traces { resource_spans: $resources }) => each_signal!(@with $scopes = scope_spans, $items = spans, $body),
            Batch::Metrics(Metrics { resource_metrics: $resources }) => each_signal!(@with $scopes = scope_metrics, $items = metrics, $body),
        }
    };
    (@with $scopes:ident = $scope_field:ident, $items:ident = $item_field:ident, $body:expr) => {{
        macro_rules! $scopes { ($resource:expr) => { $resource.$scope_field }; }
        macro_rules! $items { ($scope:expr) => { $scope.$item_field }; }
        $body
    }};
}

impl Batch {
    pub fn decode(signal: Signal, bytes: &[u8]) -> Result<Batch, prost::DecodeError> {
        Ok(match signal {
            Signal::Logs => Batch::Logs(Logs::decode(bytes)?),
            Signal::Traces => Batch::Traces(Traces::decode(bytes)?),
            Signal::Metrics => Batch::Metrics(Metrics::decode(bytes)?),
        })
    }

    pub fn from_json(signal: Signal, bytes: &[u8]) -> serde_json::Result<Batch> {
        Ok(match signal {
            Signal::Logs => Batch::Logs(serde_json::from_slice(bytes)?),
            Signal::Traces => Batch::Traces(serde_json::from_slice(bytes)?),
            Signal::Metrics => Batch::Metrics(serde_json::from_slice(bytes)?),
        })
    }

    /// Adds the resources of another request. One of another signal adds nothing.
    pub fn append(&mut self, other: Batch) {
        match (self, other) {
            (Batch::Logs(own), Batch::Logs(more)) => own.resource_logs.extend(more.resource_logs),
            (Batch::Traces(own), Batch::Traces(more)) => {
                own.resource_spans.extend(more.resource_spans)
            }
            (Batch::Metrics(own), Batch::Metrics(more)) => {
                own.resource_metrics.extend(more.resource_metrics)
            }
            _ => {}
        }
    }

    pub fn signal(&self) -> Signal {
        match self {
            Batch::Logs(_) => Signal::Logs,
            Batch::Traces(_) => Signal::Traces,
            Batch::Metrics(_) => Signal::Metrics,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        match self {
            Batch::Logs(request) => request.encode_to_vec(),
            Batch::Traces(request) => request.encode_to_vec(),
            Batch::Metrics(request) => request.encode_to_vec(),
        }
    }

    /// The length of what [`Batch::encode`] gives.
    pub fn size(&self) -> usize {
        match self {
            Batch::Logs(request) => request.encoded_len(),
            Batch::Traces(request) => request.encoded_len(),
            Batch::Metrics(request) => request.encoded_len(),
        }
    }

    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        /// The Collector refuses a null where a number may stand, such as a histogram's `min`.
        fn drop_nulls(value: &mut serde_json::Value) {
            if let Some(members) = value.as_object_mut() {
                members.retain(|_, member| !member.is_null());
                members.values_mut().for_each(drop_nulls);
            } else if let Some(items) = value.as_array_mut() {
                items.iter_mut().for_each(drop_nulls);
            }
        }
        let mut value = match self {
            Batch::Logs(request) => serde_json::to_value(request),
            Batch::Traces(request) => serde_json::to_value(request),
            Batch::Metrics(request) => serde_json::to_value(request),
        }?;
        drop_nulls(&mut value);
        serde_json::to_vec(&value)
    }

    /// How many log records, spans or metrics it has.
    pub fn items(&self) -> usize {
        each_signal!(self, |resources, scopes, items| resources
            .iter()
            .flat_map(|it| &scopes!(it))
            .map(|it| items!(it).len())
            .sum())
    }

    /// How many log records, spans or data points it has. A partial success counts these.
    pub fn counted_by_backend(&self) -> usize {
        let Batch::Metrics(request) = self else { return self.items() };
        let scopes = request.resource_metrics.iter().flat_map(|resource| &resource.scope_metrics);
        let points = |metric: &Metric| match &metric.data {
            Some(Data::Sum(sum)) => sum.data_points.len(),
            Some(Data::Gauge(gauge)) => gauge.data_points.len(),
            Some(Data::Histogram(histogram)) => histogram.data_points.len(),
            Some(Data::ExponentialHistogram(histogram)) => histogram.data_points.len(),
            Some(Data::Summary(summary)) => summary.data_points.len(),
            None => 0,
        };
        scopes.flat_map(|scope| &scope.metrics).map(points).sum()
    }

    /// Drops the resources for which `keep` says no, and then whatever has no items.
    pub fn retain_resources(&mut self, mut keep: impl FnMut(&mut Resource) -> bool) {
        each_signal!(self, |resources, scopes, items| resources.retain_mut(|it| {
            scopes!(it).retain(|scope| !items!(scope).is_empty());
            !scopes!(it).is_empty() && keep(it.resource.get_or_insert_default())
        }))
    }

    /// Moves the later half of the items into a batch of their own.
    pub fn split_off_half(&mut self) -> Batch {
        let (half, mut later) = (self.items() / 2, self.clone());
        for (batch, keeps_first_half) in [(&mut *self, true), (&mut later, false)] {
            let mut seen = 0;
            each_signal!(&mut *batch, |resources, scopes, items| resources
                .iter_mut()
                .flat_map(|it| &mut scopes!(it))
                .for_each(|scope| {
                    items!(scope).retain(|_| {
                        seen += 1;
                        (seen <= half) == keeps_first_half
                    })
                }));
            batch.retain_resources(|_| true);
        }
        later
    }
}

pub fn any(value: impl Into<Value>) -> AnyValue {
    let value = match value.into() {
        Value::Text(text) => Any::StringValue(text),
        Value::Int(number) => Any::IntValue(number),
        Value::Float(number) => Any::DoubleValue(number),
        Value::Bool(flag) => Any::BoolValue(flag),
    };
    AnyValue { value: Some(value) }
}

pub fn attribute(key: &str, value: impl Into<Value>) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(any(value)), ..KeyValue::default() }
}

pub fn as_text(value: Option<&AnyValue>) -> Option<&str> {
    match value?.value.as_ref()? {
        Any::StringValue(text) => Some(text),
        _ => None,
    }
}

pub fn text<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    as_text(attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref())
}

pub fn resource_text<'a>(resource: Option<&'a Resource>, key: &str) -> &'a str {
    resource.and_then(|resource| text(&resource.attributes, key)).unwrap_or_default()
}

/// Whether the value of any attribute is one of some texts.
pub fn has_any_text(attributes: &[KeyValue], texts: &BTreeSet<String>) -> bool {
    let mut values = attributes.iter().filter_map(|attribute| as_text(attribute.value.as_ref()));
    values.any(|value| texts.contains(value))
}
