//! Writes figures so that what they lack shows.

use anyhow::Result;

use crate::cli::output::{count, counted, money, or_dash, prose};
use crate::insight::figures::Figures;
use crate::model::record::Filter;
use crate::model::record::time::{self, spoken};
use crate::store::Store;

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

/// The period that an answer covers.
pub fn period(store: &Store, filter: &Filter) -> Result<String> {
    let minute = |moment| {
        let local = time::to_local(moment);
        local.rsplit_once(':').map(|(minute, _)| minute.to_owned()).unwrap_or_default()
    };
    let end = filter.until.map_or("now".to_owned(), minute);
    Ok(match (filter.since, store.earliest_time()?) {
        (Some(start), _) => format!("From {} to {end}", minute(start)),
        (None, Some(first)) => format!("From the first record, {}, to {end}", minute(first)),
        (None, None) => format!("Up to {end}"),
    })
}

/// Says what a total's cost, failures and times lack.
pub fn print_gaps(total: &Figures) -> Result<()> {
    let gaps = gaps_in(total);
    if gaps.is_empty() { Ok(()) } else { prose!("\n{}", gaps.join("\n")) }
}

fn gaps_in(total: &Figures) -> Vec<String> {
    let mut gaps = Vec::new();
    if total.unpriced_requests > 0 {
        gaps.push(format!(
            "The cost lacks {} of unknown price. `hooktel report --by model --by service_tier` shows which; add them under [prices] in the config.",
            counted(total.unpriced_requests, "model request")
        ));
    }
    if total.partly_priced_requests > 0 {
        gaps.push(format!(
            "The cost of {} lacks a part with no known rate, such as a search's fee. `hooktel report --by model --where cost_partial=true` shows which.",
            counted(total.partly_priced_requests, "model request")
        ));
    }
    if total.unknown_calls > 0 {
        gaps.push(format!(
            "The failures and their rate lack {} whose outcome is unknown.",
            counted(total.unknown_calls, "call")
        ));
    }
    if total.untimed_calls > 0 {
        gaps.push(format!(
            "Tool time lacks {} whose time is unknown or cannot be told from waiting.",
            counted(total.untimed_calls, "call")
        ));
    }
    if total.subagent_ms > 0 {
        gaps.push(format!(
            "Subagents ran for {}. The total counts only their own calls and requests.",
            spoken(total.subagent_ms)
        ));
    }
    if total.untimed_requests > 0 {
        let requests = counted(total.untimed_requests, "request");
        gaps.push(format!("Model time lacks {requests} of unknown length."));
    }
    gaps
}

pub fn tokens(it: &Figures) -> String {
    or_dash((it.requests > 0).then(|| count(it.tokens())))
}
