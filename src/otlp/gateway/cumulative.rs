//! Strips unbounded labels from native metrics, and turns their sums and histograms into running
//! totals.
//!
//! Without their session labels, the series of many short processes become one. So deltas are added
//! up, and so are the increases of each process's cumulative series. The totals are saved with the
//! data that moved them.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, HistogramDataPoint, NumberDataPoint,
};
use opentelemetry_semantic_conventions::attribute::{SERVICE_NAME, SERVICE_NAMESPACE};
use prost::Message;

use super::policy::Policy;
use crate::model::record::time::{self, MILLI};
use crate::otlp::{self, KeyValue, Metrics, resource_text};
use crate::store::{Store, Writer};
use crate::system::config::listed;

const FAMILY: &str = "native";
/// Past this many series, new label values become `other`.
const MAX_SERIES: usize = 4000;
/// Past this many totals, or this many sources, those that were updated longest ago are forgotten.
const MAX_KEPT: usize = 2 * MAX_SERIES;
const TOTAL: &str = "total";
const SOURCE: &str = "source";
/// A point this large is no measurement, and a few of them would make a total infinite for good.
const MAX_SUM: f64 = 1e30;
const REMEMBERED_REQUESTS: usize = 128;

/// Every total is kept as a histogram point. A sum uses only its `sum`.
type Total = HistogramDataPoint;

pub struct Cumulative {
    /// The series that are passed on.
    totals: HashMap<String, Total>,
    /// The last point of each process's own cumulative series. Every run adds some, and none is
    /// passed on.
    sources: HashMap<String, Total>,
    changed: BTreeSet<String>,
}

fn key_of(kind: &str, scope: &str, attributes: &[KeyValue]) -> String {
    let mut sorted: Vec<Vec<u8>> =
        attributes.iter().map(Message::encode_length_delimited_to_vec).collect();
    sorted.sort();
    format!(
        "{kind} {}",
        &blake3::hash(&[scope.as_bytes(), &sorted.concat()].concat()).to_hex()[..32]
    )
}

fn as_total(point: &NumberDataPoint) -> Total {
    let sum = point.value.map(|value| match value {
        Number::AsDouble(number) => number,
        Number::AsInt(number) => number as f64,
    });
    Total {
        attributes: point.attributes.clone(),
        start_time_unix_nano: point.start_time_unix_nano,
        time_unix_nano: point.time_unix_nano,
        sum,
        ..Total::default()
    }
}

/// Gives the keys that were removed. It removes more than it must, so that it seldom has to sort.
fn forget_oldest(series: &mut HashMap<String, Total>) -> Vec<String> {
    if series.len() <= MAX_KEPT {
        return Vec::new();
    }
    let mut keys: Vec<String> = series.keys().cloned().collect();
    keys.sort_by_key(|key| series[key].time_unix_nano);
    keys.truncate(series.len() - MAX_KEPT * 7 / 8);
    for key in &keys {
        series.remove(key);
    }
    keys
}

impl Cumulative {
    pub fn load(store: &Store) -> Result<Self> {
        let read = |key: &str, bytes: &[u8]| Ok((key.to_owned(), Total::decode(bytes)?));
        let saved = store.series(FAMILY, read)?.into_iter();
        let (sources, totals) = saved.partition(|(key, _)| key.starts_with(SOURCE));
        Ok(Cumulative { totals, sources, changed: BTreeSet::new() })
    }

    /// Converts in place. A request that was seen before is emptied, or its deltas would count
    /// twice.
    pub fn convert(
        &mut self,
        metrics: &mut Metrics,
        digest: [u8; 32],
        policy: &Policy,
        writer: &Writer,
    ) -> Result<()> {
        let mut seen = writer.note("metric requests")?.unwrap_or_default();
        if seen.chunks(32).any(|known| known == digest) {
            metrics.resource_metrics.clear();
            return Ok(());
        }
        seen.drain(..seen.len().saturating_sub(32 * REMEMBERED_REQUESTS));
        writer.set_note("metric requests", &[&seen[..], &digest].concat())?;
        for resource in &mut metrics.resource_metrics {
            let job = [SERVICE_NAMESPACE, SERVICE_NAME]
                .map(|key| resource_text(resource.resource.as_ref(), key))
                .join("/");
            for scope in &mut resource.scope_metrics {
                scope.metrics.retain_mut(|metric| {
                    metric.data.as_mut().is_some_and(|data| {
                        self.convert_data(data, &format!("{job} {}", metric.name), policy)
                    })
                });
            }
        }
        self.changed.extend(forget_oldest(&mut self.totals));
        self.changed.extend(forget_oldest(&mut self.sources));
        for key in std::mem::take(&mut self.changed) {
            let point = self.totals.get(&key).or(self.sources.get(&key));
            writer.set_series(FAMILY, &key, point.map(Message::encode_to_vec).as_deref())?;
        }
        Ok(())
    }

    /// Deletes the totals that have one of these names in a label.
    pub fn forget(&mut self, names: &BTreeSet<String>, writer: &Writer) -> Result<()> {
        let mut named = self.totals.extract_if(|_, it| otlp::has_any_text(&it.attributes, names));
        named.try_for_each(|(key, _)| writer.set_series(FAMILY, &key, None))
    }

    fn convert_data(&mut self, data: &mut Data, metric: &str, policy: &Policy) -> bool {
        let cumulative = AggregationTemporality::Cumulative as i32;
        match data {
            Data::Sum(sum) => {
                let whole = sum
                    .data_points
                    .iter()
                    .all(|point| matches!(point.value, Some(Number::AsInt(_))));
                let points = sum.data_points.iter().map(as_total).collect();
                let number = |total: Total| NumberDataPoint {
                    value: total.sum.map(|sum| {
                        if whole && sum.fract() == 0.0 {
                            Number::AsInt(sum as i64)
                        } else {
                            Number::AsDouble(sum)
                        }
                    }),
                    attributes: total.attributes,
                    start_time_unix_nano: total.start_time_unix_nano,
                    time_unix_nano: total.time_unix_nano,
                    ..NumberDataPoint::default()
                };
                sum.data_points = self
                    .add_all(points, metric, sum.aggregation_temporality == cumulative, policy)
                    .into_iter()
                    .map(number)
                    .collect();
                sum.aggregation_temporality = cumulative;
            }
            Data::Histogram(histogram) => {
                let points = std::mem::take(&mut histogram.data_points);
                histogram.data_points = self.add_all(
                    points,
                    metric,
                    histogram.aggregation_temporality == cumulative,
                    policy,
                );
                histogram.aggregation_temporality = cumulative;
            }
            Data::Gauge(gauge) => {
                for point in &mut gauge.data_points {
                    point
                        .attributes
                        .retain(|attribute| listed(&policy.metric_labels, &attribute.key));
                    point.exemplars.clear();
                }
            }
            _ => return false,
        }
        true
    }

    /// Adds points to their series, and gives each series that they moved once.
    fn add_all(
        &mut self,
        points: Vec<Total>,
        metric: &str,
        is_cumulative: bool,
        policy: &Policy,
    ) -> Vec<Total> {
        let mut moved = BTreeSet::new();
        for mut point in
            points.into_iter().filter(|point| point.sum.is_none_or(|sum| sum.abs() < MAX_SUM))
        {
            if is_cumulative {
                self.reduce_to_increase(&mut point, metric);
            }
            point.attributes.retain(|attribute| listed(&policy.metric_labels, &attribute.key));
            let mut key = key_of(TOTAL, metric, &point.attributes);
            if self.totals.len() >= MAX_SERIES && !self.totals.contains_key(&key) {
                point
                    .attributes
                    .iter_mut()
                    .for_each(|attribute| attribute.value = Some(otlp::any("other")));
                key = key_of(TOTAL, metric, &point.attributes);
            }
            let now = time::now() as u64;
            let blank = || Total {
                attributes: point.attributes.clone(),
                start_time_unix_nano: Some(point.start_time_unix_nano)
                    .filter(|start| (1..now).contains(start))
                    .unwrap_or(now),
                explicit_bounds: point.explicit_bounds.clone(),
                bucket_counts: vec![0; point.bucket_counts.len()],
                ..Total::default()
            };
            let total = self.totals.entry(key.clone()).or_insert_with(blank);
            if total.explicit_bounds != point.explicit_bounds {
                *total = blank();
            }
            total.count = total.count.saturating_add(point.count);
            total.sum = Some(total.sum.unwrap_or(0.0) + point.sum.unwrap_or(0.0));
            total
                .bucket_counts
                .iter_mut()
                .zip(&point.bucket_counts)
                .for_each(|(count, more)| *count = count.saturating_add(*more));
            // Prometheus refuses a sample that is not later, by its milliseconds, than the one
            // before.
            if moved.insert(key) {
                total.time_unix_nano = now.max(total.time_unix_nano + MILLI as u64);
            }
        }
        self.changed.extend(moved.iter().cloned());
        moved.iter().filter_map(|key| self.totals.get(key).cloned()).collect()
    }

    fn reduce_to_increase(&mut self, point: &mut Total, metric: &str) {
        let key =
            key_of(SOURCE, &format!("{metric} {}", point.start_time_unix_nano), &point.attributes);
        let latest = Total { attributes: Vec::new(), exemplars: Vec::new(), ..point.clone() };
        let before = self.sources.get(&key).cloned().unwrap_or_default();
        if before.time_unix_nano > latest.time_unix_nano {
            *point = Total {
                count: 0,
                sum: None,
                bucket_counts: vec![0; point.bucket_counts.len()],
                ..point.clone()
            };
            return;
        }
        point.count = point.count.saturating_sub(before.count);
        point.sum = point.sum.map(|sum| sum - before.sum.unwrap_or(0.0));
        point
            .bucket_counts
            .iter_mut()
            .zip(&before.bucket_counts)
            .for_each(|(count, earlier)| *count = count.saturating_sub(*earlier));
        self.sources.insert(key.clone(), latest);
        self.changed.insert(key);
    }
}
