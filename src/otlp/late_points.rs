//! Keeps metrics that have waited for long from being refused as too old.

use std::collections::HashSet;

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use prost::Message;

use super::{Batch, KeyValue};
use crate::model::record::time::{MILLI, MINUTE, Nanos};

/// Prometheus and Mimir refuse a sample that is about an hour older than their newest.
const OLDEST: Nanos = 30 * MINUTE;

impl Batch {
    /// Of each series' points that are too old, only the last is kept, at the oldest time that is
    /// safe. The totals are cumulative, so it has all that the others had.
    pub fn bring_late_points_forward(&mut self, now: Nanos) {
        let Batch::Metrics(request) = self else { return };
        let oldest = ((now - OLDEST) / MILLI * MILLI) as u64;
        let mut moved = HashSet::new();
        for group in request.resource_metrics.iter_mut().rev() {
            let resource = group.resource.clone().unwrap_or_default().encode_to_vec();
            let scopes = group.scope_metrics.iter_mut().rev();
            for metric in scopes.flat_map(|scope| scope.metrics.iter_mut().rev()) {
                let mut keep = |attributes: &[KeyValue], time: &mut u64| {
                    if *time >= oldest + MILLI as u64 {
                        return true;
                    }
                    *time = oldest;
                    let labels = Vec::from_iter(attributes.iter().map(Message::encode_to_vec));
                    moved.insert((resource.clone(), metric.name.clone(), labels))
                };
                macro_rules! keep_from_the_end {
                    ($points:expr) => {{
                        $points.reverse();
                        $points.retain_mut(|it| keep(&it.attributes, &mut it.time_unix_nano));
                        $points.reverse();
                    }};
                }
                match &mut metric.data {
                    Some(Data::Sum(data)) => keep_from_the_end!(data.data_points),
                    Some(Data::Gauge(data)) => keep_from_the_end!(data.data_points),
                    Some(Data::Histogram(data)) => keep_from_the_end!(data.data_points),
                    // The gateway queues no other kind.
                    _ => {}
                }
            }
        }
        self.retain_items(|_| true);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::system::config::Signal;

    #[test]
    fn after_an_outage_each_series_is_recent_in_order_and_ends_on_its_total() {
        let request = |(minute, model, total): (i64, &str, i64)| {
            let attributes = [json!({"key": "model", "value": {"stringValue": model}})];
            let time = (minute * MINUTE).to_string();
            let point =
                json!({"attributes": attributes, "timeUnixNano": time, "asInt": total.to_string()});
            json!({"scopeMetrics": [{"metrics": [{"name": "used", "sum": {"dataPoints": [point]}}]}]})
        };
        let batch_of = |points: &[_]| {
            let queued =
                json!({"resourceMetrics": Vec::from_iter(points.iter().copied().map(request))});
            Batch::from_json(Signal::Metrics, queued.to_string().as_bytes()).unwrap()
        };
        let mut batch = batch_of(&[(1, "a", 5), (2, "b", 1), (90, "a", 7), (290, "a", 9)]);
        batch.bring_late_points_forward(300 * MINUTE);
        let mut expected = batch_of(&[(270, "b", 1), (270, "a", 7), (290, "a", 9)]);
        expected.retain_resources(|_| true);
        assert_eq!(batch.encode(), expected.encode());
    }
}
