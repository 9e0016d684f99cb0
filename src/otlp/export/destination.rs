//! Holds what the streams of one exporter share.

use std::sync::Arc;

use crate::otlp::{InstrumentationScope, Resource};
use crate::system::config::{Config, Exporter};
use crate::system::home::Home;

pub struct Destination {
    pub name: String,
    pub exporter: Exporter,
    pub config: Arc<Config>,
    pub home: Home,
    pub resource: Resource,
}

/// The scope of all that is sent. It has no version, so that an upgrade changes no byte of a
/// retried record.
pub fn scope() -> Option<InstrumentationScope> {
    Some(InstrumentationScope { name: "hooktel".to_owned(), ..InstrumentationScope::default() })
}
