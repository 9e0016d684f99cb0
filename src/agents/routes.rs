//! Describes the route by which a payload came, so that its session can drop a second copy.
//!
//! An agent runs every hook that any of its settings name. One event can therefore come from the
//! user's hook, from the project's, from a plugin and from a script that posts it.

use serde_json::{Value, json};

use super::Arrival;
use crate::enrich::classify::Classifier;
use crate::model::event::Delivery;
use crate::model::record::{Field, Record};
use crate::spool::Header;

/// Copies are paired one to one, so these need not tell every two events apart.
const TELLING_FIELDS: [Field; 9] = [
    Field::EventType,
    Field::TurnId,
    Field::AgentId,
    Field::ToolUseId,
    Field::ToolName,
    Field::RequestId,
    Field::TaskId,
    Field::Trigger,
    Field::Summary,
];
/// Each session saves its latest deliveries, so they are kept short.
const SHORT_HASH: usize = 8;

/// The delivery of an event that `identity` tells from others, by the hook that wrote `header`.
pub fn delivery(classifier: &Classifier, identity: &Value, header: &Header) -> Delivery {
    let mut route = vec![json!(header.agent), json!(header.environment)];
    route.extend(header.scope.as_deref().map(Value::from));
    Delivery {
        event: classifier.fingerprint("event", identity),
        route: Some(classifier.fingerprint("route", &route.into())),
    }
}

/// The delivery of an event whose agent gives it no identity.
pub fn usual_delivery(classifier: &Classifier, record: &Record, arrival: &Arrival) -> Delivery {
    let identity = json!(TELLING_FIELDS.map(|field| record.str(field)));
    let mut event = classifier.fingerprint("event", &identity);
    event.truncate(SHORT_HASH);
    let route = match arrival.remote {
        true => format!("http {}", arrival.header.agent),
        false => arrival.header.scope.clone().unwrap_or_default(),
    };
    Delivery { event, route: Some(route) }
}
