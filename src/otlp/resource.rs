//! Lists the resource attributes that name a machine, and those that Loki makes labels.

use opentelemetry_semantic_conventions::attribute::{
    CLOUD_AVAILABILITY_ZONE, CLOUD_REGION, CONTAINER_NAME, DEPLOYMENT_ENVIRONMENT_NAME,
    SERVICE_INSTANCE_ID, SERVICE_NAME, SERVICE_NAMESPACE,
};

use super::{KeyValue, attribute};
use crate::system::config::Identity;

const LOKI_LABELS: &[&str] = &[
    SERVICE_NAME,
    SERVICE_NAMESPACE,
    SERVICE_INSTANCE_ID,
    // The conventions have dropped this name, but Loki has not.
    "deployment.environment",
    DEPLOYMENT_ENVIRONMENT_NAME,
    CLOUD_REGION,
    CLOUD_AVAILABILITY_ZONE,
    CONTAINER_NAME,
];

/// Whether a default Loki indexes a resource attribute, so that each of its values opens a stream.
pub fn is_loki_label(key: &str) -> bool {
    LOKI_LABELS.contains(&key) || key.starts_with("k8s.") && key.ends_with(".name")
}

/// What tells this machine's data from that of others.
pub fn machine_attributes(identity: &Identity, installation_id: &str) -> Vec<KeyValue> {
    let instance_id = identity.instance_id.as_deref().unwrap_or(installation_id);
    let named = [
        (SERVICE_INSTANCE_ID, Some(instance_id)),
        (SERVICE_NAMESPACE, identity.namespace.as_deref()),
        (DEPLOYMENT_ENVIRONMENT_NAME, identity.environment.as_deref()),
    ];
    named.into_iter().filter_map(|(key, value)| Some(attribute(key, value?))).collect()
}
