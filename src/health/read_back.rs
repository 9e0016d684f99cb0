//! Reads records back from Loki, and checks which side of the label/metadata split their fields are
//! on.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::verdict::{Check, Fault, Receipt};
use crate::agents::SERVICE_NAME;
use crate::enrich::json::Lenient;
use crate::model::record::Field;
use crate::model::record::time::Nanos;
use crate::otlp::export::{client, safe_to_show};
use crate::store::Stored;
use crate::system::config::{Config, Exporter, Installation};
use crate::system::config::{ReadBack, Signal};

const PAGE: usize = 1000;
const MAX_RESULT: usize = 64 << 20;

#[derive(Default)]
struct Found {
    event_ids: HashSet<String>,
    /// Loki said which fields are labels. An old one does not.
    categorised: bool,
    /// `service_instance_id` is no label, as Loki's documentation now advises.
    shares_stream: bool,
}

const SHARED_STREAM: &str = "but service_instance_id is not a label: machines share a stream, so \
    Loki refuses a backlog that is an hour behind another machine, unless it has \
    shard_streams.time_sharding_enabled";

pub async fn from_loki(following: &Followed<'_>, loki: &ReadBack, check: &Check<'_>) -> Receipt {
    let total = following.records.len();
    let (mut missing, mut pause) = (None, Duration::from_millis(25));
    // What was accepted a moment ago may not be visible yet.
    while let Ok(answer) =
        tokio::time::timeout_at(following.deadline.into(), query(following, loki)).await
    {
        let found = match answer {
            Ok(found) => found,
            Err(Fault { evidence, fix }) => {
                return check.failed(
                    safe_to_show(&format!("{}: {evidence}", loki.loki_url), following.exporter),
                    fix,
                );
            }
        };
        missing = Some(
            following
                .records
                .iter()
                .filter(|row| !found.event_ids.contains(row.record.str(Field::EventId)))
                .count(),
        );
        if missing == Some(0) {
            let split = if found.shares_stream {
                SHARED_STREAM
            } else if found.categorised {
                "with labels and metadata on the right sides"
            } else {
                "but does not say which fields are labels"
            };
            return check.passed(format!("{} returns {total} of {total}, {split}", loki.loki_url));
        }
        if Instant::now() + pause >= following.deadline {
            break;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(1));
    }
    let Some(missing) = missing else {
        return check.failed(
            format!("{} did not answer in time", loki.loki_url),
            "check that loki_url is reachable, or raise --timeout",
        );
    };
    check.failed(
        format!("{} returns {} of {total}", loki.loki_url, total - missing),
        "check that loki_url and its tenant are where the exporter writes, that no collector in between drops data, and this machine's clock",
    )
}

fn unreachable(cause: String) -> Fault {
    Fault::new(cause, "check loki_url, and the exporter's proxy and ca_file")
}

/// Asks for the records page by page.
async fn query(following: &Followed<'_>, loki: &ReadBack) -> Result<Found, Fault> {
    let client =
        client::for_exporter(&following.exporter.for_signal(Signal::Logs), &loki.loki_url.0)
            .and_then(|builder| Ok(builder.build()?))
            .map_err(|error| unreachable(format!("{error:#}")))?;
    let logql = logql_for(following);
    let stamps = || following.records.iter().map(|row| row.stamp);
    let mut start = stamps().min().unwrap_or_default();
    let end = stamps().max().unwrap_or_default() + 1;
    let mut found = Found::default();
    loop {
        let page = fetch_page(&client, loki, &logql, start..end).await?;
        let mut entries = 0;
        let mut newest = start;
        for stream in page["data"].items("result") {
            for entry in stream.items("values") {
                found.add(&stream["stream"], entry)?;
                entries += 1;
                if let Some(stamp) = entry[0].as_str().and_then(|stamp| stamp.parse().ok()) {
                    newest = newest.max(stamp);
                }
            }
        }
        if entries < PAGE || newest == start {
            return Ok(found);
        }
        start = newest;
    }
}

fn logql_for(following: &Followed<'_>) -> String {
    // A JSON string is a LogQL string too.
    let quoted = |text: &str| Value::from(text).to_string();
    let configured = following.config.identity.instance_id.as_deref();
    let instance = quoted(configured.unwrap_or(&following.installation.instance_id));
    let service = quoted(SERVICE_NAME);
    let field = if following.records.len() == 1 { Field::EventId } else { Field::SessionId };
    let value = quoted(following.records[0].record.str(field));
    format!(
        "{{service_name={service}}} | service_instance_id={instance} | {}={value}",
        field.name()
    )
}

async fn fetch_page(
    client: &reqwest::Client,
    loki: &ReadBack,
    logql: &str,
    range: Range<Nanos>,
) -> Result<Value, Fault> {
    let parameters = [
        ("query", logql.to_owned()),
        ("start", range.start.to_string()),
        ("end", range.end.to_string()),
        ("limit", PAGE.to_string()),
        ("direction", "forward".to_owned()),
    ];
    let request = client
        .get(loki.loki_url.joined("loki/api/v1/query_range"))
        .query(&parameters)
        .headers(loki.headers.0.clone())
        .header("X-Loki-Response-Encoding-Flags", "categorize-labels");
    let as_fault = |error| unreachable(client::describe(error));
    let response = request.send().await.map_err(as_fault)?;
    let status = response.status().as_u16();
    let body = client::body(response, MAX_RESULT).await.map_err(as_fault)?;
    let page = serde_json::from_slice::<Value>(&body).unwrap_or_default();
    if status == 200 && page["data"].is_object() {
        return Ok(page);
    }
    let fix = match status {
        401 | 403 => {
            "reading needs its own credentials: on Grafana Cloud, the Loki user id and a token with logs:read"
        }
        _ => "loki_url is Loki's base address, without /otlp or /loki",
    };
    Err(Fault::new(format!("HTTP {status}: {}", String::from_utf8_lossy(&body)), fix))
}

impl Found {
    /// An entry is its time, its line and, from a recent Loki, its metadata.
    fn add(&mut self, labels: &Value, entry: &Value) -> Result<(), Fault> {
        let line: Value =
            serde_json::from_str(entry[1].as_str().unwrap_or_default()).unwrap_or_default();
        self.event_ids.extend(line.text("event_id").map(str::to_owned));
        if entry[2].is_object() {
            check_split(labels, &entry[2]["structuredMetadata"])?;
            self.categorised = true;
            self.shares_stream |= labels.get("service_instance_id").is_none();
        }
        Ok(())
    }
}

fn check_split(labels: &Value, metadata: &Value) -> Result<(), Fault> {
    const FIX: &str =
        "in Loki's otlp_config, index only bounded fields and keep the rest as structured metadata";
    let unbounded = |field: &&Field| !field.is_dimension() && labels.get(field.name()).is_some();
    match Field::ALL.iter().find(unbounded) {
        Some(field) => Err(Fault::new(
            format!("{} is an index label, which opens a stream for each value", field.name()),
            FIX,
        )),
        None if metadata.get("event_id").is_none() => {
            Err(Fault::new("the fields are not kept as structured metadata", FIX))
        }
        None => Ok(()),
    }
}

/// Some records' way through one exporter.
pub struct Followed<'a> {
    pub name: &'a str,
    pub exporter: &'a Exporter,
    pub config: &'a Config,
    pub installation: &'a Installation,
    pub records: &'a [Stored],
    pub deadline: Instant,
}
