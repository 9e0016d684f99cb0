//! Drops an agent's internal spans without leaving the others with a parent that never arrives.
//!
//! A span is exported when it ends, so a parent usually comes in a later request than its children.
//! A kept span is attached to its nearest ancestor that is kept or not yet seen; an unseen one is
//! then kept when it comes.

use std::collections::{HashMap, HashSet};

use opentelemetry_semantic_conventions::attribute::SERVICE_NAME;

use super::policy::Policy;
use crate::otlp::{Traces, resource_text};
use crate::system::config::listed;

/// How many spans are remembered, at least. Twice as many at most.
const MEMORY: usize = 20_000;

type Id = u64;

fn id_of(bytes: &[u8]) -> Option<Id> {
    bytes.try_into().ok().map(Id::from_be_bytes).filter(|id| *id != 0)
}

#[derive(Clone, Copy)]
enum Fate {
    /// Dropped; this was its parent.
    Dropped(Option<Id>),
    /// A kept span names it as its parent.
    Needed,
}

#[derive(Default)]
pub struct Ancestry {
    newer: HashMap<Id, Fate>,
    older: HashMap<Id, Fate>,
}

impl Ancestry {
    fn get(&self, id: Id) -> Option<Fate> {
        self.newer.get(&id).or(self.older.get(&id)).copied()
    }

    pub fn thin(&mut self, traces: &mut Traces, policy: &Policy) {
        if self.newer.len() > MEMORY {
            self.older = std::mem::take(&mut self.newer);
        }
        let noisy = traces.resource_spans.iter_mut().filter(|it| {
            listed(&policy.noisy_services, resource_text(it.resource.as_ref(), SERVICE_NAME))
        });
        let mut scopes: Vec<_> = noisy.flat_map(|resource| &mut resource.scope_spans).collect();
        let (mut kept, mut present) = (Vec::new(), HashSet::new());
        for span in scopes.iter().flat_map(|scope| &scope.spans) {
            let Some(id) = id_of(&span.span_id) else { continue };
            present.insert(id);
            let useful = listed(&policy.keep_spans, &span.name)
                || span.attributes.iter().any(|it| listed(&policy.keep_spans_with, &it.key));
            if useful || matches!(self.get(id), Some(Fate::Needed)) {
                kept.push((id, id_of(&span.parent_span_id)));
            } else {
                self.newer.insert(id, Fate::Dropped(id_of(&span.parent_span_id)));
            }
        }
        let mut parents: HashMap<Id, Option<Id>> = HashMap::new();
        for (id, mut parent) in kept {
            // The bound only guards against a cycle.
            for _ in 0..1000 {
                match parent.map(|parent| (parent, self.get(parent))) {
                    // A trace keeps its root, if that is still to be had.
                    Some((root, Some(Fate::Dropped(None)))) if present.contains(&root) => {
                        _ = parents.insert(root, None)
                    }
                    Some((_, Some(Fate::Dropped(above)))) => {
                        parent = above;
                        continue;
                    }
                    _ => {}
                }
                break;
            }
            self.newer.extend(parent.map(|parent| (parent, Fate::Needed)));
            parents.insert(id, parent);
        }
        for scope in &mut scopes {
            scope.spans.retain_mut(|span| {
                let Some(parent) = id_of(&span.span_id).and_then(|id| parents.get(&id)) else {
                    return false;
                };
                span.parent_span_id =
                    parent.map(|parent| parent.to_be_bytes().to_vec()).unwrap_or_default();
                true
            });
        }
    }
}
