//! Reads the `[gateway]` table, which says what happens to the agents' native telemetry on its way
//! through.

use serde::{Deserialize, Serialize};

/// In every list, a name that ends in `*` stands for all that start so. The lists that can be
/// absent take their defaults from the agents' descriptions.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GatewayLists {
    pub labels: Vec<String>,
    pub drop_attributes: Vec<String>,
    /// It adds to the attributes that are known to be metadata.
    pub allow_attributes: Vec<String>,
    pub drop_events: Option<Vec<String>>,
    pub summary_attributes: Option<Vec<String>>,
    pub full_attributes: Option<Vec<String>>,
    pub noisy_services: Option<Vec<String>>,
    pub keep_spans: Option<Vec<String>>,
    pub keep_spans_with: Option<Vec<String>>,
    pub metric_labels: Option<Vec<String>>,
}

/// Whether a list of the policy has `name`.
pub fn listed(list: &[String], name: &str) -> bool {
    list.iter().any(|entry| {
        entry.strip_suffix('*').map_or(entry == name, |prefix| name.starts_with(prefix))
    })
}

impl Default for GatewayLists {
    fn default() -> Self {
        let list = |names: &str| names.split_whitespace().map(str::to_owned).collect();
        GatewayLists {
            labels: list(
                "service.name service.namespace service.instance.id deployment.environment.name",
            ),
            drop_attributes: list(
                "user.email user.account_uuid user.account_id host.name auth.* code.* thread.name \
                 target busy_ns idle_ns gen_ai.tool.definitions",
            ),
            allow_attributes: Vec::new(),
            drop_events: None,
            summary_attributes: None,
            full_attributes: None,
            noisy_services: None,
            keep_spans: None,
            keep_spans_with: None,
            metric_labels: None,
        }
    }
}
