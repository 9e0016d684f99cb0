//! Tells which session each item of native telemetry comes from.

use std::collections::HashMap;

use opentelemetry_semantic_conventions::attribute::SERVICE_NAME;

use crate::agents::{self, AGENTS};
use crate::enrich::classify::privacy::clean_id;
use crate::otlp::{self, Batch, Item, KeyValue};

/// A request comes from one process, which has few sessions. Any beyond these count as unknown.
const MAX_ORIGINS: usize = 64;
const MAX_TRACES: usize = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// The id of a session, or of a subagent's thread.
    Thread(String),
    /// It may come from any session, as it names none.
    Unknown,
    /// Its sender is no agent, and it names no session.
    NoAgent,
}

/// Many spans name no session, but share a trace with something that does.
#[derive(Default)]
pub struct Origins {
    thread_of_trace: HashMap<Vec<u8>, String>,
}

impl Origins {
    pub fn learn_from(&mut self, batch: &mut Batch) {
        if self.thread_of_trace.len() > MAX_TRACES {
            self.thread_of_trace.clear();
        }
        batch.for_each_item(|item| {
            let has_trace = item.trace_id.len() == 16 && item.trace_id != [0; 16];
            if has_trace && let Some(thread) = thread_in(item.attributes) {
                self.thread_of_trace.insert(item.trace_id.to_owned(), thread);
            }
        });
    }

    pub fn of(&self, item: Item) -> Origin {
        let thread = thread_in(item.attributes)
            .or_else(|| self.thread_of_trace.get(item.trace_id).cloned())
            .or_else(|| thread_in(&item.resource?.attributes));
        // An agent's desktop app may spell the name with a capital.
        let service = || otlp::resource_text(item.resource, SERVICE_NAME).to_lowercase();
        match thread {
            Some(thread) => Origin::Thread(thread),
            None if agents::of_service(&service()).is_some() => Origin::Unknown,
            None => Origin::NoAgent,
        }
    }

    /// Sorts a batch's items into one batch for each origin.
    pub fn split(&mut self, mut batch: Batch) -> Vec<(Origin, Batch)> {
        self.learn_from(&mut batch);
        let mut origins = Vec::new();
        batch.for_each_item(|item| {
            let origin = self.of(item);
            if !origins.contains(&origin) && origins.len() < MAX_ORIGINS {
                origins.push(origin);
            }
        });
        if let [only] = &origins[..] {
            return vec![(only.clone(), batch)];
        }
        let mut parts = Vec::new();
        for origin in origins {
            let mut part = batch.clone();
            part.retain_items(|item| self.of(item) == origin);
            batch.retain_items(|item| self.of(item) != origin);
            parts.push((origin, part));
        }
        parts.push((Origin::Unknown, batch));
        parts
    }
}

/// An agent can be given another `service.name`, so the attributes of all agents are tried.
fn thread_in(attributes: &[KeyValue]) -> Option<String> {
    let natives = || AGENTS.iter().filter_map(|agent| agent.native.as_ref());
    let usual_names = natives().map(|native| &native.thread_attribute);
    let mut names = usual_names.chain(natives().flat_map(|it| it.other_thread_attributes));
    let text_of = |name: &&str| {
        // One name can stand twice, for a session's id and for the number of a system thread.
        let mut named = attributes.iter().filter(|attribute| attribute.key == *name);
        named.find_map(|attribute| otlp::as_text(attribute.value.as_ref()))
    };
    let mut thread = names.find_map(text_of)?.to_owned();
    clean_id(&mut thread);
    Some(thread)
}
