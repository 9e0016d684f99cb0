//! Words the status line.

use crate::enrich::redact::printable;
use crate::insight::budget::NEAR_PERCENT;
use crate::insight::budget::status_line::{Limit, Line, Waiting};
use crate::insight::words::cents;
use crate::model::record::time::{DAY, HOUR, MILLI, MINUTE, Nanos};

const LONGEST_NAME: usize = 24;

/// The sessions that wait come first, because an agent cuts off the end of a long line.
pub fn of(line: &Line, now: Nanos) -> String {
    let mut parts = Vec::new();
    parts.extend(waits(line.waiting.as_deref().unwrap_or_default(), now));
    parts.extend(line.estimated_cost_usd.map(|cost| format!("~{}", cents(cost))));
    parts.extend(line.context_percent.map(|used| gauge(format!("context {used}%"), used)));
    parts.extend(line.cache_left_ms.map(cache));
    parts.extend(line.plan_windows.iter().map(|it| limit(it, now)));
    if parts.is_empty() { "hooktel: nothing to show yet".to_owned() } else { parts.join(" · ") }
}

fn waits(waiting: &[Waiting], now: Nanos) -> Option<String> {
    let (longest, others) = waiting.split_first()?;
    let name = harmless(longest.project.as_ref().unwrap_or(&longest.agent_tool));
    let text = format!("{name} has waited {}", brief(now - longest.since));
    Some(highlighted(match others.len() {
        0 => text,
        more => format!("{text} (+{more} more)"),
    }))
}

fn cache(left_ms: i64) -> String {
    match left_ms {
        0 => "cache expired".to_owned(),
        _ => format!("cache {} left", brief(left_ms * MILLI)),
    }
}

fn limit(window: &Limit, now: Nanos) -> String {
    let (length, left) = (brief(window.window_ms * MILLI), brief(window.resets_at - now));
    gauge(format!("{length} {}% (resets in {left})", window.used_percent), window.used_percent)
}

fn gauge(text: String, used_percent: i64) -> String {
    if used_percent >= NEAR_PERCENT { highlighted(text) } else { text }
}

/// The agent draws the line, so colour is wanted although the output is a pipe.
fn highlighted(text: String) -> String {
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if is_plain { text } else { format!("\x1b[33m{text}\x1b[0m") }
}

/// A name that stays on its line and cannot steer the terminal.
fn harmless(name: &str) -> String {
    let name = printable(name).replace(char::is_whitespace, " ");
    crate::cli::output::shortened(&name, LONGEST_NAME)
}

/// A span in its two largest units, down to the minute.
fn brief(span: Nanos) -> String {
    match (span / DAY, span % DAY / HOUR, span % HOUR / MINUTE) {
        _ if span < MINUTE => "<1m".to_owned(),
        (0, 0, minutes) => format!("{minutes}m"),
        (0, hours, 0) => format!("{hours}h"),
        (0, hours, minutes) => format!("{hours}h{minutes:02}m"),
        (days, 0, _) => format!("{days}d"),
        (days, hours, _) => format!("{days}d{hours}h"),
    }
}
