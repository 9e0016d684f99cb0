//! Defines events and records, which every other part speaks in.

pub mod billed;
pub mod check;
pub mod derived_ids;
pub mod dropped;
pub mod edit;
pub mod event;
pub mod record;
pub mod summary;
pub mod trouble;
mod turn_check;
