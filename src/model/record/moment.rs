//! Reads the moments and periods that people type.

use jiff::tz::TimeZone;

use super::calendar::{months_before, start_of_named};
use super::time::{Nanos, from_rfc3339, now, span};

/// Reads `now`, an age such as `90m`, a name such as `monday` or `last-month`, an RFC 3339 time, or
/// a local year, month or date with an optional time.
pub fn parse_moment(text: &str) -> Result<Nanos, String> {
    moment_at(text, now(), &TimeZone::system()).ok_or_else(|| {
        format!(
            "{text:?} is not an age (90m, 2d, 1mo), a name (today, monday, this-week, last-month), a month (2026-12), a date (2026-12-01) or an RFC 3339 time"
        )
    })
}

fn moment_at(text: &str, now: Nanos, zone: &TimeZone) -> Option<Nanos> {
    let local = || {
        let zoned = text.parse::<jiff::civil::DateTime>().ok()?.to_zoned_datetime(zone.clone());
        zoned.ok()?.timestamp().as_nanosecond().try_into().ok()
    };
    (text == "now")
        .then_some(now)
        .or_else(|| months_before(text, now, zone))
        .or_else(|| Some(now.saturating_sub(span(humantime::parse_duration(text).ok()?))))
        .or_else(|| from_rfc3339(text))
        .or_else(local)
        .or_else(|| start_of_named(text, now, zone))
}

/// Reads `START..END`. An empty end is now.
pub fn parse_period(text: &str) -> Result<std::ops::Range<Nanos>, String> {
    let (start, end) = text.split_once("..").ok_or("expected START..END, such as 14d..7d")?;
    let period = parse_moment(start)?..parse_moment(if end.is_empty() { "now" } else { end })?;
    if period.is_empty() { Err("the period ends before it starts".to_owned()) } else { Ok(period) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_people_type_is_read_by_the_local_calendar() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let early_on_tuesday = from_rfc3339("2026-03-31T00:30:00+02:00").unwrap();
        for (text, moment) in [
            ("90m", "2026-03-30T23:00:00+02:00"),
            ("1mo", "2026-02-28T00:30:00+01:00"),
            ("2 months", "2026-01-31T00:30:00+01:00"),
            ("1y", "2025-03-31T00:30:00+02:00"),
            ("today", "2026-03-31T00:00:00+02:00"),
            ("Tuesday", "2026-03-31T00:00:00+02:00"),
            ("yesterday", "2026-03-30T00:00:00+02:00"),
            ("wed", "2026-03-25T00:00:00+01:00"),
            ("this-week", "2026-03-30T00:00:00+02:00"),
            ("last-week", "2026-03-23T00:00:00+01:00"),
            ("this_month", "2026-03-01T00:00:00+01:00"),
            ("Last month", "2026-02-01T00:00:00+01:00"),
            ("this-year", "2026-01-01T00:00:00+01:00"),
            ("last-year", "2025-01-01T00:00:00+01:00"),
            ("march", "2026-03-01T00:00:00+01:00"),
            ("apr", "2025-04-01T00:00:00+02:00"),
            ("2026-02", "2026-02-01T00:00:00+01:00"),
            ("2025", "2025-01-01T00:00:00+01:00"),
            ("2026-02-03", "2026-02-03T00:00:00+01:00"),
        ] {
            assert_eq!(moment_at(text, early_on_tuesday, &berlin), from_rfc3339(moment), "{text}");
        }
        for wrong in ["someday", "next-month", "2026-13", "26-02", "-1mo", "30", "1800", "2100", ""]
        {
            assert_eq!(moment_at(wrong, early_on_tuesday, &berlin), None, "{wrong}");
        }
    }
}
