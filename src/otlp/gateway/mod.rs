//! Decides what of the agents' native telemetry is joined to sessions, and what is passed on.

mod content;
mod cumulative;
mod origins;
mod owners;
mod policy;
pub mod receive;
mod spans;

use std::sync::{Arc, Mutex, PoisonError};

use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_semantic_conventions::attribute::{
    SERVICE_INSTANCE_ID, SERVICE_NAME, SERVICE_VERSION,
};
use serde_json::Value;

pub use content::Content;
use content::{PASSED, UNLABELLED};
pub use cumulative::Cumulative;
pub use origins::{Origin, Origins};
pub use policy::Policy;

use crate::agents::{self, Agent, Native};
use crate::enrich::classify::privacy::clean_id;
use crate::model::record::time::{self, Nanos};
use crate::otlp::resource::{is_loki_label, machine_attributes};
use crate::otlp::{self, Allowance, Any, Batch, Footprint, KeyValue, Logs, Resource, attribute};
use crate::system::config::{Config, listed};

/// A queued request is sent whole, so it must stay near the size of a batch.
const MAX_QUEUED_BYTES: usize = 1_000_000;

/// A native log record that says something about a session. It is not yet redacted, and never
/// stored as it is.
pub struct NativeEvent {
    pub agent: &'static Agent,
    pub native: &'static Native,
    pub thread: String,
    pub version: String,
    pub time: Nanos,
    pub attributes: Value,
}

/// One request, or one session's part of it, after the policy.
pub struct Delivery {
    pub origin: Origin,
    pub events: Vec<NativeEvent>,
    pub batch: Batch,
    pub received: usize,
    /// Tells a retried request from a new one.
    pub digest: [u8; 32],
}

#[derive(Default)]
pub struct Gateway {
    ancestry: Mutex<spans::Ancestry>,
    origins: Mutex<Origins>,
}

impl Gateway {
    /// Where some sessions are left out, a request is first split by session, since the policy may
    /// drop what names one.
    pub fn take(
        &self,
        batch: Batch,
        digest: [u8; 32],
        config: &Arc<Config>,
        installation_id: &str,
    ) -> Vec<Delivery> {
        if !config.capture.has_rules() {
            return vec![self.apply(batch, digest, config, installation_id)];
        }
        let parts = self.origins.lock().unwrap_or_else(PoisonError::into_inner).split(batch);
        let deliver = |(number, (origin, part)): (usize, _)| {
            let digest = *blake3::keyed_hash(&digest, &number.to_le_bytes()).as_bytes();
            Delivery { origin, ..self.apply(part, digest, config, installation_id) }
        };
        parts.into_iter().enumerate().map(deliver).collect()
    }

    pub fn apply(
        &self,
        mut batch: Batch,
        digest: [u8; 32],
        config: &Arc<Config>,
        installation_id: &str,
    ) -> Delivery {
        let (received, mut events) = (batch.items(), Vec::new());
        let instance_id = config.identity.instance_id.as_deref().unwrap_or(installation_id);
        batch.retain_resources(|resource| {
            let of = |key| otlp::text(&resource.attributes, key);
            of(PASSED) != Some(installation_id)
                && (of(SERVICE_NAME), of(SERVICE_INSTANCE_ID))
                    != (Some(agents::SERVICE_NAME), Some(instance_id))
        });
        let policy = Policy::of(&config.gateway);
        match &mut batch {
            Batch::Logs(logs) => events = sift_logs(logs, &policy),
            Batch::Traces(traces) => {
                self.ancestry.lock().unwrap_or_else(PoisonError::into_inner).thin(traces, &policy)
            }
            Batch::Metrics(_) => {}
        }
        Content::new(config, config.store.content).clean(&mut batch);
        batch.retain_resources(|resource| {
            relabel(resource, config, installation_id);
            resource.attributes.push(attribute(PASSED, installation_id));
            true
        });
        owners::stamp(&mut batch, &config.identity);
        Delivery { origin: Origin::Unknown, events, batch, received, digest }
    }
}

/// Encodes a batch as requests of a bounded size, each with its number of items.
pub fn in_pieces(mut batch: Batch, pieces: &mut Vec<(usize, Vec<u8>)>) {
    let items = batch.items();
    let fits =
        Footprint::of_batch(&batch).fits(Allowance::Small) && batch.size() <= MAX_QUEUED_BYTES;
    if !fits && items > 1 {
        let later = batch.split_off_half();
        in_pieces(batch, pieces);
        in_pieces(later, pieces);
    } else if items > 0 {
        pieces.push((items, batch.encode()));
    }
}

/// Stamps this machine's identity, and renames the labels that the policy does not keep, which
/// makes them metadata.
fn relabel(resource: &mut Resource, config: &Config, installation_id: &str) {
    let stamps = machine_attributes(&config.identity, installation_id);
    resource.attributes.retain(|attribute| attribute.key != PASSED);
    for KeyValue { key, .. } in &mut resource.attributes {
        if is_loki_label(key) && !listed(&config.gateway.labels, key)
            || stamps.iter().any(|stamp| stamp.key == *key)
        {
            key.insert_str(0, UNLABELLED);
        }
    }
    resource.attributes.extend(stamps);
}

/// Mends timestamps, drops noise, and copies out the events that sessions need.
fn sift_logs(logs: &mut Logs, policy: &Policy) -> Vec<NativeEvent> {
    let (now, mut events) = (time::now(), Vec::new());
    for resource in &mut logs.resource_logs {
        let [service, version] = [SERVICE_NAME, SERVICE_VERSION]
            .map(|key| otlp::resource_text(resource.resource.as_ref(), key));
        let sender = agents::of_service(service);
        for scope in &mut resource.scope_logs {
            scope.log_records.retain_mut(|log| {
                let name = otlp::text(&log.attributes, "event.name").unwrap_or_default();
                if log.time_unix_nano == 0 {
                    let stated =
                        otlp::text(&log.attributes, "event.timestamp").and_then(time::from_rfc3339);
                    log.time_unix_nano = Some(log.observed_time_unix_nano)
                        .filter(|time| *time > 0)
                        .unwrap_or(stated.unwrap_or(now) as u64);
                }
                if let Some((agent, native)) = sender
                    && native.events.contains(&name)
                {
                    events.extend(native_event(agent, native, version, log));
                }
                !listed(&policy.drop_events, name)
            });
        }
    }
    events
}

fn native_event(
    agent: &'static Agent,
    native: &'static Native,
    version: &str,
    log: &LogRecord,
) -> Option<NativeEvent> {
    let plain = |attribute: &KeyValue| {
        let value = match attribute.value.as_ref()?.value.as_ref()? {
            Any::StringValue(text) => text[..text.floor_char_boundary(8 << 10)].into(),
            Any::IntValue(number) => (*number).into(),
            Any::DoubleValue(number) => (*number).into(),
            Any::BoolValue(flag) => (*flag).into(),
            _ => return None,
        };
        Some((attribute.key.clone(), value))
    };
    let mut thread = otlp::text(&log.attributes, native.thread_attribute)?.to_owned();
    clean_id(&mut thread);
    let attributes = Value::Object(log.attributes.iter().filter_map(plain).collect());
    Some(NativeEvent {
        agent,
        native,
        thread,
        version: version.to_owned(),
        time: Nanos::try_from(log.time_unix_nano).ok()?,
        attributes,
    })
}
