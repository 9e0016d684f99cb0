//! Keeps running totals of the records, and encodes them and hooktel's own figures as cumulative
//! OTLP metrics.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint,
    ResourceMetrics, ScopeMetrics, Sum,
};
use serde::{Deserialize, Serialize};

use super::destination::scope;
use super::lead_in::LEAD_IN;
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Field, Outcome, Record, event_type};
use crate::otlp::{KeyValue, Metrics, Resource, attribute};
use crate::spool::Spool;
use crate::store::{Counter, Store, Stream, Writer};
use crate::system::config::Identity;
use crate::system::home::Home;

const FAMILY: &str = "totals";
/// How many values a label may have before the rest become `other`.
const MAX_VALUES: usize = 50;
const BOUNDS_SECONDS: [f64; 12] =
    [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0, 1800.0];

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Counter,
    Histogram,
    Gauge,
}

const CALLS: &str = "hooktel.tool.calls";
const DURATION: &str = "hooktel.tool.duration";
const REQUESTS: &str = "hooktel.model.requests";
const TOKENS: &str = "hooktel.tokens";
const COST: &str = "hooktel.cost";
const BACKLOG: &str = "hooktel.export.backlog";
const DROPPED: &str = "hooktel.export.dropped";
const TURNED_AWAY: &str = "hooktel.spool.dropped";

/// A unit in braces adds no suffix to the name in Prometheus.
const METRICS: [(&str, Form, &str, &str); 8] = [
    (CALLS, Form::Counter, "{call}", "Tool calls by outcome"),
    (DURATION, Form::Histogram, "s", "How long tool calls ran"),
    (REQUESTS, Form::Counter, "{request}", "Model requests by outcome"),
    (TOKENS, Form::Counter, "{token}", "Tokens by type; input excludes cached tokens"),
    (COST, Form::Counter, "{USD}", "The cost of the model requests that have one, in US dollars"),
    (BACKLOG, Form::Gauge, "{record}", "Log records that wait for an exporter"),
    (DROPPED, Form::Counter, "{record}", "Log records that an exporter did not deliver"),
    (TURNED_AWAY, Form::Counter, "{payload}", "Payloads that a full spool or disk turned away"),
];

/// A metric's name and its labels.
pub(super) type Key = (String, Vec<(String, String)>);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Total {
    pub start: Nanos,
    pub sum: f64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buckets: Vec<u64>,
}

fn key(name: &str, labels: &[(&str, &str)]) -> Key {
    (
        name.to_owned(),
        labels.iter().map(|(label, value)| (label.to_string(), value.to_string())).collect(),
    )
}

fn saved(store: &Store) -> Result<BTreeMap<Key, Total>> {
    let read =
        |key: &str, bytes: &[u8]| Ok((serde_json::from_str(key)?, serde_json::from_slice(bytes)?));
    Ok(store.series(FAMILY, read)?.into_iter().collect())
}

/// The totals, which are saved with the records that moved them and so survive any restart.
pub struct Totals {
    series: BTreeMap<Key, Total>,
    changed: BTreeSet<Key>,
    values: HashMap<String, BTreeSet<String>>,
}

impl Totals {
    pub fn load(store: &Store) -> Result<Totals> {
        let (series, mut values) = (saved(store)?, HashMap::<_, BTreeSet<_>>::new());
        for (label, value) in series.keys().flat_map(|(_, labels)| labels) {
            values.entry(label.clone()).or_default().insert(value.clone());
        }
        Ok(Totals { series, changed: BTreeSet::new(), values })
    }

    pub fn observe(&mut self, record: &Record) {
        if record.closes_call() {
            self.observe_call(record);
        } else if record.event_type() == event_type::MODEL_REQUEST {
            self.observe_request(record);
        }
    }

    fn observe_call(&mut self, call: &Record) {
        // A server's tools would multiply the names, and its own name says enough.
        let name = if call.has(Field::McpServer) { Field::McpServer } else { Field::ToolName };
        let labels = [Field::AgentTool, Field::ToolType, name, Field::BashCli, Field::Outcome];
        self.total(CALLS, call, &labels, None).sum += 1.0;

        let ran = matches!(call.outcome(), Some(Outcome::Ok | Outcome::Error | Outcome::Unknown));
        if let Some(millis) = call.int(Field::DurationMs)
            && ran
            && !call.has(Field::Background)
        {
            let seconds = millis as f64 / 1000.0;
            let total = self.total(DURATION, call, &[Field::AgentTool, Field::ToolType], None);
            total.buckets.resize(BOUNDS_SECONDS.len() + 1, 0);
            total.buckets[BOUNDS_SECONDS.partition_point(|bound| *bound < seconds)] += 1;
            total.sum += seconds;
        }
    }

    fn observe_request(&mut self, request: &Record) {
        let with_outcome = [Field::AgentTool, Field::Model, Field::Outcome];
        self.total(REQUESTS, request, &with_outcome, None).sum += 1.0;
        let labels = [Field::AgentTool, Field::Model];
        for field in Field::TOKENS {
            if let Some(tokens) = request.float(field) {
                let token_type = field.name().strip_suffix("_tokens");
                self.total(TOKENS, request, &labels, token_type).sum += tokens;
            }
        }
        if let Some(cost) = request.float(Field::CostUsd) {
            self.total(COST, request, &labels, None).sum += cost;
        }
    }

    /// Lets a label have this value if it has had it before or has room for more.
    fn admit(&mut self, label: &str, value: &str) -> bool {
        if self.values.get(label).is_some_and(|values| values.contains(value)) {
            return true;
        }
        let values = self.values.entry(label.to_owned()).or_default();
        let has_room = values.len() < MAX_VALUES;
        if has_room {
            values.insert(value.to_owned());
        }
        has_room
    }

    fn total(
        &mut self,
        name: &str,
        record: &Record,
        fields: &[Field],
        token_type: Option<&str>,
    ) -> &mut Total {
        let mut labels: Vec<(&str, &str)> =
            token_type.map(|kind| ("type", kind)).into_iter().collect();
        let fields = fields.iter().chain(&Field::OWNERS);
        for (label, value) in fields.filter_map(|field| Some((field.name(), record.text(*field)?)))
        {
            let is_admitted = self.admit(label, value);
            labels.push((label, if is_admitted { value } else { "other" }));
        }
        let key = key(name, &labels);
        if !self.changed.contains(&key) {
            self.changed.insert(key.clone());
        }
        let new = || Total { start: time::now() - LEAD_IN, ..Total::default() };
        self.series.entry(key).or_insert_with(new)
    }

    /// Deletes the totals that have one of these names in a label. Call it after a save.
    pub fn forget(&mut self, names: &BTreeSet<String>, writer: &Writer) -> Result<()> {
        for key in self.series.keys() {
            let (_, labels) = key;
            if labels.iter().any(|(_, value)| names.contains(value)) {
                writer.set_series(FAMILY, &serde_json::to_string(key)?, None)?;
            }
        }
        *self = Totals::load(writer)?;
        Ok(())
    }

    pub fn save(&mut self, writer: &Writer) -> Result<()> {
        let save = |key: Key| {
            writer.set_series(
                FAMILY,
                &serde_json::to_string(&key)?,
                Some(&serde_json::to_vec(&self.series[&key])?),
            )
        };
        std::mem::take(&mut self.changed).into_iter().try_for_each(save)
    }
}

/// hooktel's own backlog and drops.
pub(super) fn own_figures(store: &Store, home: &Home) -> Result<Vec<(Key, i64)>> {
    let mut figures = vec![(key(TURNED_AWAY, &[]), Spool::of(home).refused() as i64)];
    for (exporter, _) in store.streams()?.iter().filter(|(_, stream)| *stream == Stream::LOGS) {
        let account = store.account(exporter, Stream::LOGS)?.unwrap_or_default();
        figures.push((key(BACKLOG, &[("exporter", exporter)]), account.pending));
        let drops = [
            ("rejected", account.rejected),
            ("unconfirmed", account.unconfirmed),
            ("expired", account.expired),
        ];
        figures.extend(drops.map(|(reason, count)| {
            (key(DROPPED, &[("exporter", exporter), ("reason", reason)]), count)
        }));
    }
    Ok(figures)
}

/// The saved totals, together with hooktel's own figures.
pub(super) fn all_series(
    store: &Store,
    own: &[(Key, i64)],
    identity: &Identity,
) -> Result<BTreeMap<Key, Total>> {
    let mut series = saved(store)?;
    let start = store.counter(Counter::Created)?;
    for (mut key, count) in own.iter().cloned() {
        let owners = identity.owners().chain(identity.owners_by_tag());
        key.1.extend(owners.map(|(field, name)| (field.name().to_owned(), name.to_owned())));
        series.insert(key, Total { start, sum: count as f64, buckets: Vec::new() });
    }
    Ok(series)
}

/// One series' value at one time.
pub(super) struct Point<'a> {
    pub key: &'a Key,
    pub total: Total,
    pub time: Nanos,
}

pub(super) fn is_gauge((name, _): &Key) -> bool {
    METRICS.iter().any(|(known, form, ..)| known == name && *form == Form::Gauge)
}

/// Each series' points must be in order of time.
pub(super) fn encode(points: &[Point], resource: &Resource) -> Metrics {
    let mut metrics = Vec::new();
    for (name, form, unit, description) in METRICS {
        let points = Vec::from_iter(points.iter().filter(|point| point.key.0 == name));
        if points.is_empty() {
            continue;
        }
        metrics.push(Metric {
            name: name.to_owned(),
            description: description.to_owned(),
            unit: unit.to_owned(),
            data: Some(data_of(name, form, &points)),
            ..Metric::default()
        });
    }
    let scope_metrics = vec![ScopeMetrics { scope: scope(), metrics, ..ScopeMetrics::default() }];
    let resource = Some(resource.clone());
    let of_resource = ResourceMetrics { resource, scope_metrics, ..ResourceMetrics::default() };
    Metrics { resource_metrics: vec![of_resource] }
}

fn data_of(name: &str, form: Form, points: &[&Point]) -> Data {
    let aggregation_temporality = AggregationTemporality::Cumulative as i32;
    let numbers = || points.iter().map(|point| point.as_number(name)).collect();
    match form {
        Form::Counter => {
            Data::Sum(Sum { data_points: numbers(), aggregation_temporality, is_monotonic: true })
        }
        Form::Gauge => Data::Gauge(Gauge { data_points: numbers() }),
        Form::Histogram => {
            let data_points = points.iter().map(|point| point.as_histogram()).collect();
            Data::Histogram(Histogram { data_points, aggregation_temporality })
        }
    }
}

impl Point<'_> {
    fn attributes(&self) -> Vec<KeyValue> {
        self.key.1.iter().map(|(label, value)| attribute(label, value.as_str())).collect()
    }

    fn as_number(&self, metric: &str) -> NumberDataPoint {
        let value = match metric {
            COST => Number::AsDouble(self.total.sum),
            _ => Number::AsInt(self.total.sum as i64),
        };
        NumberDataPoint {
            attributes: self.attributes(),
            start_time_unix_nano: self.total.start as u64,
            time_unix_nano: self.time as u64,
            value: Some(value),
            ..NumberDataPoint::default()
        }
    }

    fn as_histogram(&self) -> HistogramDataPoint {
        HistogramDataPoint {
            attributes: self.attributes(),
            start_time_unix_nano: self.total.start as u64,
            time_unix_nano: self.time as u64,
            count: self.total.buckets.iter().sum(),
            sum: Some(self.total.sum),
            bucket_counts: self.total.buckets.clone(),
            explicit_bounds: BOUNDS_SECONDS.to_vec(),
            ..HistogramDataPoint::default()
        }
    }
}
