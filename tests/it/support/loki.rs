//! A double of Loki 3's OTLP ingestion with its default limits, written from its documentation.

use std::collections::{BTreeMap, HashMap};

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use serde_json::{Value, json};

const MINUTE: i64 = 60_000_000_000;
/// Loki refuses what is over a week old. The week counts back from 2026-12-25, when the oldest
/// sessions in `tests/data` were recorded, so that they are accepted on whatever day the tests run.
const OLDEST_ACCEPTED: i64 = 1_797_552_000_000_000_000;
const DEFAULT_LABELS: &[&str] = &[
    "service.name",
    "service.namespace",
    "service.instance.id",
    "deployment.environment",
    "deployment.environment.name",
    "cloud.region",
    "cloud.availability_zone",
    "container.name",
    "k8s.cluster.name",
    "k8s.namespace.name",
    "k8s.pod.name",
];

pub type Pairs = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub labels: Pairs,
    pub time: i64,
    pub line: String,
    pub metadata: Pairs,
}

#[derive(Default)]
pub struct Loki {
    pub entries: Vec<Entry>,
    /// Attributes that the operator has made index labels.
    pub promoted: Vec<&'static str>,
    /// Default labels that the operator has made structured metadata.
    pub demoted: Vec<&'static str>,
    /// Closes blocks as Loki does, after which it no longer knows their entries for repeats.
    pub closes_blocks: bool,
    /// Leaves out of a query's result what is over three hours old, as Loki does until it flushes.
    pub hides_old_entries: bool,
    newest: HashMap<Pairs, i64>,
    open_blocks: HashMap<Pairs, Block>,
}

#[derive(Default)]
struct Block {
    bytes: usize,
    by_time: HashMap<i64, Vec<usize>>,
}

pub fn shown(value: &Option<AnyValue>) -> String {
    match value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(Any::StringValue(text)) => text.clone(),
        Some(Any::IntValue(number)) => number.to_string(),
        Some(Any::DoubleValue(number)) => number.to_string(),
        Some(Any::BoolValue(flag)) => flag.to_string(),
        other => format!("{other:?}"),
    }
}

pub fn pairs(attributes: &[KeyValue]) -> Pairs {
    attributes.iter().map(|attribute| (attribute.key.clone(), shown(&attribute.value))).collect()
}

fn normalised(name: &str) -> String {
    name.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

impl Loki {
    /// Stores what is valid. The error is the text of the 400.
    pub fn push(&mut self, request: &ExportLogsServiceRequest) -> Result<(), String> {
        let (mut invalid, mut behind, mut total) = (None, 0, 0);
        for resource in &request.resource_logs {
            let of_resource = pairs(&resource.resource.clone().unwrap_or_default().attributes);
            for log in resource.scope_logs.iter().flat_map(|scope| &scope.log_records) {
                let (mut labels, mut metadata) = (Pairs::new(), Pairs::new());
                for (name, value, on_resource) in of_resource
                    .iter()
                    .map(|(k, v)| (k.clone(), v.clone(), true))
                    .chain(pairs(&log.attributes).into_iter().map(|(k, v)| (k, v, false)))
                {
                    if normalised(&name).is_empty() {
                        return Err("label name is empty".to_owned());
                    }
                    let is_default = on_resource && DEFAULT_LABELS.contains(&name.as_str());
                    let indexed = is_default && !self.demoted.contains(&name.as_str())
                        || self.promoted.contains(&name.as_str());
                    if indexed { &mut labels } else { &mut metadata }
                        .insert(normalised(&name), value);
                }
                let extras = [
                    ("trace_id", hex::encode(&log.trace_id)),
                    ("span_id", hex::encode(&log.span_id)),
                    ("severity_text", log.severity_text.clone()),
                ];
                metadata.extend(
                    extras
                        .into_iter()
                        .filter(|(_, value)| !value.is_empty())
                        .map(|(name, value)| (name.to_owned(), value)),
                );
                let entry = Entry {
                    labels,
                    time: log.time_unix_nano as i64,
                    line: shown(&log.body),
                    metadata,
                };
                total += 1;
                match violation(&entry) {
                    Some(reason) => invalid = Some(reason),
                    None => behind += usize::from(!self.store(entry)),
                }
            }
        }
        match (behind, invalid) {
            (0, None) => Ok(()),
            (0, Some(reason)) => Err(reason.to_owned()),
            _ => Err(format!("entry too far behind, total ignored: {behind} out of {total}")),
        }
    }

    fn store(&mut self, entry: Entry) -> bool {
        let newest = self.newest.entry(entry.labels.clone()).or_default();
        *newest = entry.time.max(*newest);
        let in_window = entry.time >= *newest - 60 * MINUTE;
        let block = self.open_blocks.entry(entry.labels.clone()).or_default();
        if self.closes_blocks && block.bytes >= 256 << 10 {
            *block = Block::default();
        }
        let same_time = block.by_time.entry(entry.time).or_default();
        if in_window && !same_time.iter().any(|at| self.entries[*at] == entry) {
            same_time.push(self.entries.len());
            block.bytes += entry.line.len() + 8 * entry.metadata.len();
            self.entries.push(entry);
        }
        in_window
    }

    /// Evaluates `{a="b"}` followed by `| json`, `| a="b"` and `| a=~"b|c"` stages.
    pub fn select(&self, query: &str) -> Vec<&Entry> {
        let matcher = |text: &str| {
            let (name, value) = text.trim().split_once('=')?;
            let unquoted = |value| serde_json::from_str::<String>(value).unwrap();
            let values = match value.strip_prefix('~') {
                Some(choices) => unquoted(choices).split('|').map(str::to_owned).collect(),
                None => vec![unquoted(value)],
            };
            Some((name.to_owned(), values))
        };
        let (selector, stages) = query.trim_start_matches('{').split_once('}').unwrap();
        let selector: Vec<_> = selector.split(',').filter_map(matcher).collect();
        let stages: Vec<_> = stages.split("| ").skip(1).map(|it| (it, matcher(it))).collect();
        let holds = |entry: &&Entry| {
            let mut known = entry.metadata.clone();
            known.extend(entry.labels.clone());
            selector
                .iter()
                .all(|(name, values)| entry.labels.get(name).is_some_and(|it| values.contains(it)))
                && stages.iter().all(|(stage, matcher)| match matcher {
                    Some((name, values)) => {
                        values.contains(known.get(name).unwrap_or(&String::new()))
                    }
                    None => {
                        assert_eq!(stage.trim(), "json");
                        let parsed: serde_json::Map<String, Value> =
                            serde_json::from_str(&entry.line).unwrap();
                        parsed.into_iter().for_each(|(name, value)| {
                            _ = known
                                .entry(name)
                                .or_insert(value.as_str().map_or(value.to_string(), str::to_owned))
                        });
                        true
                    }
                })
        };
        self.entries.iter().filter(holds).collect()
    }

    /// Answers `query_range` with labels categorised.
    pub fn query_range(&self, parameters: &HashMap<String, String>) -> Value {
        let number = |name: &str| parameters[name].parse::<i64>().unwrap();
        let mut found = self.select(&parameters["query"]);
        found.retain(|entry| (number("start")..number("end")).contains(&entry.time));
        if self.hides_old_entries {
            found.retain(|entry| entry.time > super::now() - 180 * MINUTE);
        }
        found.sort_by_key(|entry| entry.time);
        let stream = |entry: &&Entry| json!({"stream": entry.labels, "values": [[entry.time.to_string(), entry.line, {"structuredMetadata": entry.metadata}]]});
        let result: Vec<Value> =
            found.iter().take(number("limit").min(5000) as usize).map(stream).collect();
        json!({"status": "success", "data": {"resultType": "streams", "encodingFlags": ["categorize-labels"], "result": result}})
    }
}

fn violation(entry: &Entry) -> Option<&'static str> {
    let metadata_size: usize =
        entry.metadata.iter().map(|(name, value)| name.len() + value.len()).sum();
    let rules = [
        (entry.line.len() > 256_000, "max entry size exceeded"),
        (metadata_size > 64_000, "structured metadata too large"),
        (entry.metadata.len() > 128, "too many structured metadata labels"),
        (
            entry.labels.len() > 15 || entry.labels.values().any(|value| value.len() > 2048),
            "too many labels, or one too long",
        ),
        (entry.time < OLDEST_ACCEPTED, "timestamp too old"),
        (entry.time > super::now() + 10 * MINUTE, "timestamp too new"),
    ];
    rules.into_iter().find(|(broken, _)| *broken).map(|(_, reason)| reason)
}
