//! Recognises an event that has already come through another hook.
//!
//! An agent runs the hooks of all its settings files, and some run another agent's as well.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::event::Delivery;
use crate::model::record::time::{MINUTE, Nanos};
use crate::system::queue::push_bounded;

/// A slow script can be this far behind while subagents work side by side.
const REMEMBERED_EVENTS: usize = 256;
/// The hooks of one event run one after another, and a user's own may come between two of ours.
const LONGEST_GAP: Nanos = MINUTE;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Deliveries(VecDeque<Delivered>);

#[derive(Debug, Serialize, Deserialize)]
struct Delivered {
    event: String,
    at: Nanos,
    routes: Vec<String>,
}

impl Deliveries {
    /// Takes note of a delivery, and says whether it is the first of its event.
    pub fn note(&mut self, delivery: Delivery, at: Nanos) -> bool {
        let Delivery { event, route } = delivery;
        self.0.retain(|earlier| at - earlier.at <= LONGEST_GAP);
        let is_same_event = |earlier: &&mut Delivered| {
            let is_other_route = route.as_ref().is_none_or(|it| !earlier.routes.contains(it));
            earlier.event == event && is_other_route
        };
        if let Some(earlier) = self.0.iter_mut().find(is_same_event) {
            earlier.routes.extend(route);
            return false;
        }
        let delivered = Delivered { event, at, routes: Vec::from_iter(route) };
        push_bounded(&mut self.0, REMEMBERED_EVENTS, delivered);
        true
    }
}
