//! Answers to questions about stored records. The commands, the page and MCP all call these.

pub mod compare;
pub mod findings;
mod history;
pub mod overview;
pub mod report;
pub mod run;
mod statistics;

pub use statistics::Estimate;

/// Money is kept to the nanodollar, so that sums do not show a float's noise.
fn dollars(amount: f64) -> f64 {
    (amount * 1e9).round() / 1e9
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
