//! Reads the moments and periods that people type.

use std::time::Duration;

use super::calendar::start_of_named_day;
use super::time::{Nanos, from_rfc3339, now, span};

/// Reads `now`, an age such as `90m`, a day such as `today` or `monday`, an RFC 3339 time, or a
/// local date with an optional time.
pub fn parse_moment(text: &str) -> Result<Nanos, String> {
    let local = || {
        let zoned = text
            .parse::<jiff::civil::DateTime>()
            .ok()?
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .ok()?;
        zoned.timestamp().as_nanosecond().try_into().ok()
    };
    let age =
        if text == "now" { Some(Duration::ZERO) } else { humantime::parse_duration(text).ok() };
    age.map(|age| now().saturating_sub(span(age)))
        .or_else(|| from_rfc3339(text))
        .or_else(local)
        .or_else(|| start_of_named_day(text, now(), &jiff::tz::TimeZone::system()))
        .ok_or_else(|| {
            format!("{text:?} is not an age (90m, 2d), a day (today, yesterday, monday), a date (2026-12-01) or an RFC 3339 time")
        })
}

/// Reads `START..END`. An empty end is now.
pub fn parse_period(text: &str) -> Result<std::ops::Range<Nanos>, String> {
    let (start, end) = text.split_once("..").ok_or("expected START..END, such as 14d..7d")?;
    let period = parse_moment(start)?..parse_moment(if end.is_empty() { "now" } else { end })?;
    if period.is_empty() { Err("the period ends before it starts".to_owned()) } else { Ok(period) }
}
