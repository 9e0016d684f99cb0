//! The metric statements of `agents.alloy`, applied to Codex's real metrics as the Collector's
//! source says that they work. Alloy itself is not run.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{AggregationTemporality, Metric};
use prost::Message;
use regex::Regex;

use crate::support::corpus::Scenario;
use crate::support::loki::{Pairs, pairs};
use crate::support::now;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Delta {
    metric: String,
    labels: Pairs,
    start: u64,
    time: u64,
}

/// A delta, and how many of the agent's own points it is the sum of.
type Point = (Delta, usize);

fn deltas_of(metric: Metric) -> Vec<Point> {
    let point = |attributes: &[_], start, time| {
        (Delta { metric: metric.name.clone(), labels: pairs(attributes), start, time }, 1)
    };
    let delta = AggregationTemporality::Delta as i32;
    match &metric.data {
        Some(Data::Sum(sum)) if sum.aggregation_temporality == delta => {
            let points = sum.data_points.iter();
            points
                .map(|it| point(&it.attributes, it.start_time_unix_nano, it.time_unix_nano))
                .collect()
        }
        Some(Data::Histogram(histogram)) if histogram.aggregation_temporality == delta => {
            let points = histogram.data_points.iter();
            points
                .map(|it| point(&it.attributes, it.start_time_unix_nano, it.time_unix_nano))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn codex_deltas() -> Vec<Point> {
    let exports = Scenario::named("codex/minimal").exports();
    let (.., body) = exports.iter().find(|(signal, ..)| *signal == "metrics").unwrap();
    let request = ExportMetricsServiceRequest::decode(&body[..]).unwrap();
    let scopes = request.resource_metrics.into_iter().flat_map(|it| it.scope_metrics);
    scopes.flat_map(|scope| scope.metrics).flat_map(deltas_of).collect()
}

fn apply(statement: &str, mut points: Vec<Point>) -> Vec<Point> {
    if statement == r#"aggregate_on_attributes("sum")"# {
        let mut sums = BTreeMap::new();
        for (delta, count) in points {
            *sums.entry(delta).or_default() += count;
        }
        return sums.into_iter().collect();
    }
    let kept = statement.strip_prefix(r#"keep_matching_keys(attributes, ""#);
    let kept = kept.map(|rest| Regex::new(rest.trim_end_matches(r#"")"#)).unwrap());
    let arrival = now() as u64;
    for (delta, _) in &mut points {
        match (statement, &kept) {
            (_, Some(kept)) => delta.labels.retain(|label, _| kept.is_match(label)),
            ("set(start_time_unix_nano, 0)", _) => delta.start = 0,
            ("set(time_unix_nano, 0)", _) => delta.time = 0,
            ("set(start_time, Now())", _) => delta.start = arrival,
            ("set(time, Now())", _) => delta.time = arrival,
            _ => {}
        }
    }
    points
}

/// How many of the agent's points `deltatocumulative` drops, when two runs send the same metrics.
fn dropped_after(statements: &[&str]) -> usize {
    let mut totals: BTreeMap<(String, Pairs), (u64, u64)> = BTreeMap::new();
    let mut dropped = 0;
    for _run in 0..2 {
        let points = statements.iter().fold(codex_deltas(), |points, it| apply(it, points));
        for (delta, count) in points {
            let (start, time) =
                totals.entry((delta.metric, delta.labels)).or_insert((delta.start, 0));
            if delta.start < *start || delta.time <= *time {
                dropped += count;
            } else {
                *time = delta.time;
            }
        }
    }
    dropped
}

#[test]
fn no_delta_is_lost_when_its_labels_are_stripped() {
    let alloy = include_str!("../../config/alloy/agents.alloy");
    let (_, for_metrics) = alloy.split_once("metric_statements").unwrap();
    let statements: Vec<&str> = for_metrics.split('`').skip(1).step_by(2).collect();
    assert_eq!(dropped_after(&statements), 0);
    let without_sum: Vec<&str> =
        statements.iter().copied().filter(|it| !it.starts_with("aggregate")).collect();
    assert!(dropped_after(&without_sum) > 0, "the sample has no points that collide");
}
