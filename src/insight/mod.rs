//! Answers questions about stored records. The commands, the page and MCP all call these.

pub mod budget;
pub mod compare;
pub mod figures;
pub mod findings;
mod history;
pub mod marks;
pub mod overview;
pub mod permissions;
mod pull_requests;
pub mod replay;
pub mod report;
pub mod run;
pub mod sessions;
mod statistics;
pub mod unused;
pub mod words;

use anyhow::Result;

pub use statistics::Estimate;

use crate::agents;
use crate::record::{Field, Filter};
use crate::store::Store;

/// What to tell someone who asks a question of a store with no records.
pub const EMPTY_STORE: &str = "Nothing is stored yet. `hooktel init` captures new sessions, and `hooktel import` adds past ones.";

/// Money is kept to the nanodollar, so that sums do not show a float's noise.
fn dollars(amount: f64) -> f64 {
    (amount * 1e9).round() / 1e9
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A filter in the store's terms, in which an agent's flag has become its `agent_tool`.
pub fn resolve(store: &Store, mut filter: Filter) -> Result<Filter> {
    for condition in &mut filter.conditions {
        if let (Field::AgentTool, Some(agent)) = (condition.field, agents::named(&condition.value))
        {
            condition.value = agent.tool.to_owned();
        }
    }
    store.resolve(filter)
}
