//! Describes the route by which a payload came, so that its session can drop a second copy.
//!
//! An agent runs every hook that any of its settings name. One event can therefore come from the
//! user's hook, from the project's, from a plugin and from a script that posts it.

use serde_json::{Value, json};

use super::Arrival;
use crate::enrich::classify::Classifier;
use crate::model::event::{Delivery, Event, Learned};
use crate::model::record::Field;
use crate::spool::Header;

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
pub fn usual_delivery(classifier: &Classifier, event: &Event, arrival: &Arrival) -> Delivery {
    let identity = json!(telling_texts(event));
    let mut event = classifier.fingerprint("event", &identity);
    event.truncate(SHORT_HASH);
    let route = match arrival.remote {
        true => format!("http {}", arrival.header.agent),
        false => arrival.header.scope.clone().unwrap_or_default(),
    };
    Delivery { event, route: Some(route) }
}

/// Copies are paired one to one, so these need not tell every two events apart.
fn telling_texts(event: &Event) -> [&str; 9] {
    let (note, call) = (event.note(), event.call());
    let details = &note.details;
    [
        &note.event_type,
        note.place.turn.or_empty(),
        note.place.subagent.or_empty(),
        call.map_or(details.str(Field::ToolUseId), |call| call.id.or_empty()),
        call.map_or(details.str(Field::ToolName), |call| call.tool.name.or_empty()),
        details.str(Field::RequestId),
        details.str(Field::TaskId),
        details.str(Field::Trigger),
        details.str(Field::Summary),
    ]
}
