//! Looks at a batch's log records, spans and data points in one way.

use opentelemetry_proto::tonic::metrics::v1::Metric;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;

use super::{Batch, KeyValue, Resource};
use crate::model::record::time::Nanos;

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub resource: Option<&'a Resource>,
    pub attributes: &'a [KeyValue],
    /// It is empty where there is none.
    pub trace_id: &'a [u8],
    pub time: Nanos,
}

impl Batch {
    /// Drops the items for which `keep` says no, and then whatever is left empty.
    pub fn retain_items(&mut self, mut keep: impl FnMut(Item) -> bool) {
        let mut keep = |resource: &Option<Resource>,
                        attributes: &[_],
                        trace_id: &[_],
                        time: u64| {
            keep(Item { resource: resource.as_ref(), attributes, trace_id, time: time as Nanos })
        };
        match self {
            Batch::Logs(logs) => {
                for group in &mut logs.resource_logs {
                    for scope in &mut group.scope_logs {
                        scope.log_records.retain(|log| {
                            keep(
                                &group.resource,
                                &log.attributes,
                                &log.trace_id,
                                log.time_unix_nano,
                            )
                        });
                    }
                }
            }
            Batch::Traces(traces) => {
                for group in &mut traces.resource_spans {
                    for scope in &mut group.scope_spans {
                        scope.spans.retain(|span| {
                            let start = span.start_time_unix_nano;
                            keep(&group.resource, &span.attributes, &span.trace_id, start)
                        });
                    }
                }
            }
            Batch::Metrics(metrics) => {
                for group in &mut metrics.resource_metrics {
                    let mut keep_point =
                        |attributes: &[_], time| keep(&group.resource, attributes, &[], time);
                    for scope in &mut group.scope_metrics {
                        scope.metrics.retain_mut(|metric| retain_points(metric, &mut keep_point));
                    }
                }
            }
        }
        self.retain_resources(|_| true);
    }

    pub fn for_each_item(&mut self, mut visit: impl FnMut(Item)) {
        self.retain_items(|item| {
            visit(item);
            true
        });
    }
}

/// Says whether any point is left.
fn retain_points(metric: &mut Metric, keep: &mut impl FnMut(&[KeyValue], u64) -> bool) -> bool {
    macro_rules! retain {
        ($data:ident) => {{
            $data.data_points.retain(|point| keep(&point.attributes, point.time_unix_nano));
            !$data.data_points.is_empty()
        }};
    }
    match &mut metric.data {
        Some(Data::Sum(data)) => retain!(data),
        Some(Data::Gauge(data)) => retain!(data),
        Some(Data::Histogram(data)) => retain!(data),
        Some(Data::ExponentialHistogram(data)) => retain!(data),
        Some(Data::Summary(data)) => retain!(data),
        None => false,
    }
}
