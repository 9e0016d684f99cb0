//! Asks Loki which of some records it has.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, ensure};
use opentelemetry_semantic_conventions::attribute::SERVICE_INSTANCE_ID;
use reqwest::header::CACHE_CONTROL;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::client;
use super::destination::Destination;
use crate::agents::SERVICE_NAME;
use crate::enrich::json::Lenient;
use crate::model::record::Field;
use crate::otlp::{self, Batch};
use crate::system::config::{Endpoint, Exporter, Protocol, ReadBack, Signal, Verify};

/// So many keep a query's address under the 4 KB that any proxy takes.
const IDS_IN_QUERY: usize = 100;
/// It is Loki's default limit, which leaves room for copies of each entry.
const MAX_ENTRIES: usize = 5000;
const MAX_RESULT: usize = 64 << 20;

/// What a log record is found by.
#[derive(Clone)]
pub struct EntryName {
    pub event_id: String,
    pub stamp: u64,
}

impl EntryName {
    pub fn all_in(batch: &Batch) -> Vec<EntryName> {
        let Batch::Logs(logs) = batch else { return Vec::new() };
        let scopes = logs.resource_logs.iter().flat_map(|stream| &stream.scope_logs);
        let named = scopes.flat_map(|scope| &scope.log_records).map(|log| EntryName {
            event_id: event_id_in(&log.attributes).to_owned(),
            stamp: log.time_unix_nano,
        });
        named.collect()
    }
}

pub fn event_id_in(attributes: &[otlp::KeyValue]) -> &str {
    otlp::text(attributes, Field::EventId.name()).unwrap_or_default()
}

pub struct Loki {
    exporter: Exporter,
    read_back: ReadBack,
    /// The LogQL for this machine's records.
    selection: String,
    client: OnceCell<reqwest::Client>,
}

impl Loki {
    /// The Loki that `verify` names. Without that, an endpoint with Loki's own path may be one.
    pub fn behind(to: &Destination) -> Option<Loki> {
        let exporter = to.exporter.for_signal(Signal::Logs);
        let read_back = match &exporter.verify {
            Verify::Loki(read_back) => read_back.clone(),
            Verify::Flag(false) => return None,
            Verify::Flag(true) | Verify::Unset => at_endpoint(&exporter)?,
        };
        // A JSON string is a LogQL string too.
        let service = Value::from(SERVICE_NAME);
        let instance = Value::from(otlp::text(&to.resource.attributes, SERVICE_INSTANCE_ID)?);
        let selection = format!("{{service_name={service}}} | service_instance_id={instance}");
        Some(Loki { exporter, read_back, selection, client: OnceCell::new() })
    }

    /// The event ids of those entries that Loki shows.
    pub async fn find(&self, entries: &[EntryName]) -> Result<HashSet<String>> {
        let mut found = HashSet::new();
        for some in entries.chunks(IDS_IN_QUERY) {
            let result = self.query(some).await?;
            let streams = result["data"].items("result");
            for entry in streams.iter().flat_map(|stream| stream.items("values")) {
                let line: Value = serde_json::from_str(entry[1].as_str().unwrap_or_default())
                    .context("a line is not as it was sent")?;
                found.extend(line.text(Field::EventId.name()).map(str::to_owned));
            }
        }
        Ok(found)
    }

    async fn query(&self, entries: &[EntryName]) -> Result<Value> {
        let ids: Vec<&str> = entries.iter().map(|entry| entry.event_id.as_str()).collect();
        let stamps = || entries.iter().map(|entry| entry.stamp);
        let parameters = [
            ("query", format!("{} | event_id=~{}", self.selection, Value::from(ids.join("|")))),
            ("start", stamps().min().unwrap_or_default().to_string()),
            ("end", (stamps().max().unwrap_or_default() + 1).to_string()),
            ("limit", MAX_ENTRIES.to_string()),
        ];
        let ReadBack { loki_url, headers } = &self.read_back;
        let connect =
            async || anyhow::Ok(client::for_exporter(&self.exporter, &loki_url.0)?.build()?);
        let request = (self.client.get_or_try_init(connect).await?)
            .get(loki_url.joined("loki/api/v1/query_range"))
            .query(&parameters)
            .headers(headers.0.clone())
            // Loki would remember an empty result from before the entries came.
            .header(CACHE_CONTROL, "no-cache");
        let described = |error| anyhow!(client::describe(error));
        let response = request.send().await.map_err(described)?;
        let status = response.status().as_u16();
        let body = client::body(response, MAX_RESULT).await.map_err(described)?;
        let result = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let is_result = status == 200 && result["data"].is_object();
        ensure!(is_result, "HTTP {status}: {}", String::from_utf8_lossy(&body));
        Ok(result)
    }
}

fn at_endpoint(exporter: &Exporter) -> Option<ReadBack> {
    let logs_url = exporter.url_for(Signal::Logs);
    let base_path = logs_url.path().strip_suffix("/otlp/v1/logs")?;
    let mut base = logs_url.clone();
    base.set_path(base_path);
    let read_back = ReadBack { loki_url: Endpoint(base), headers: exporter.headers.clone() };
    (exporter.protocol != Protocol::Grpc).then_some(read_back)
}
