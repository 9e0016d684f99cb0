//! Writes figures so that what they lack shows.

use anyhow::Result;

use crate::cli::output::{count, counted, money, or_dash, say};
use crate::insight::figures::Figures;
use crate::model::record::time::spoken;

pub fn cost(figures: &Figures) -> String {
    or_dash(
        figures.cost_usd.map(|cost| money(cost) + if figures.is_cost_partial() { "+" } else { "" }),
    )
}

/// A sum or a percentile of times, given how many of its parts are known and how many are not.
pub fn time_of(millis: i64, timed: u64, untimed: u64) -> String {
    match (timed, untimed) {
        (0, _) => or_dash(None),
        (_, 0) => spoken(millis),
        _ => spoken(millis) + "+",
    }
}

pub fn timed_requests(figures: &Figures) -> u64 {
    figures.requests - figures.untimed_requests
}

/// Says what a total's cost, failures and times lack.
pub fn print_gaps(total: &Figures) -> Result<()> {
    if total.unpriced_requests > 0 {
        say!(
            "\nThe cost lacks {} of unknown price. `hooktel report --by model --by service_tier` shows which; add them under [prices] in the config.",
            counted(total.unpriced_requests, "model request")
        )?;
    }
    if total.partly_priced_requests > 0 {
        say!(
            "\nThe cost of {} lacks a part with no known rate, such as a search's fee. `hooktel report --by model --where cost_partial=true` shows which.",
            counted(total.partly_priced_requests, "model request")
        )?;
    }
    if total.unknown_calls > 0 {
        say!(
            "\nThe failures and their rate lack {} whose outcome is unknown.",
            counted(total.unknown_calls, "call")
        )?;
    }
    if total.untimed_calls > 0 {
        say!(
            "\nTool time and percentiles lack {} whose time is unknown or cannot be told from waiting.",
            counted(total.untimed_calls, "call")
        )?;
    }
    if total.untimed_requests > 0 {
        say!(
            "\nModel time lacks {} of unknown length.",
            counted(total.untimed_requests, "request")
        )?;
    }
    Ok(())
}

pub fn tokens(it: &Figures) -> String {
    or_dash((it.requests > 0).then(|| count(it.tokens())))
}
