//! Defines events and records, which every other part speaks in.

pub mod event;
pub mod record;
