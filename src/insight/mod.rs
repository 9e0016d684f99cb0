//! Answers questions about stored records. The commands, the page and MCP all call these.

pub mod budget;
pub mod capture;
pub mod compare;
mod conversation;
pub mod fate;
pub mod feed;
pub mod figures;
pub mod findings;
mod history;
pub mod listing;
pub mod marks;
pub mod overview;
mod passes;
pub mod permissions;
mod pull_requests;
pub mod replay;
pub mod report;
pub mod search;
pub mod sessions;
mod statistics;
pub mod summary;
mod token_kinds;
pub mod transcripts;
pub mod unused;
pub mod words;

use anyhow::Result;

pub use statistics::Estimate;

use crate::agents;
use crate::model::record::{Field, Filter};
use crate::store::Store;

/// What to tell someone who asks a question of a store with no records.
pub const EMPTY_STORE: &str = "Nothing is stored yet. `hooktel init` captures new sessions, and `hooktel demo` shows samples.";

/// Money is kept to the nanodollar, so that sums do not show a float's noise.
fn dollars(amount: f64) -> f64 {
    (amount * 1e9).round() / 1e9
}

/// Only none reads as 0%, and only all as 100%.
pub fn percent(share: f64) -> String {
    match format!("{:.0}%", share * 100.0) {
        rounded if rounded == "0%" && share > 0.0 => "<1%".to_owned(),
        rounded if rounded == "100%" && share < 1.0 => ">99%".to_owned(),
        rounded => rounded,
    }
}

/// A filter in the store's terms, in which an agent's flag has become its `agent_tool`.
pub fn resolve(store: &Store, mut filter: Filter) -> Result<Filter> {
    for condition in &mut filter.conditions {
        if condition.field == Field::AgentTool
            && let Some(name) = condition.whole_value_mut()
            && let Some(agent) = agents::named(name)
        {
            *name = agent.tool.to_owned();
        }
    }
    let filter = store.resolve(filter)?;
    store.ask_about(&filter)?;
    Ok(filter)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_share_is_never_rounded_to_none_or_all() {
        let shares = [0.0, 1.0 / 300.0, 0.5, 299.0 / 300.0, 1.0, 1.5];
        assert_eq!(shares.map(super::percent), ["0%", "<1%", "50%", ">99%", "100%", "150%"]);
    }
}
