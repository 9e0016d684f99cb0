//! Handles points and spans of time, both as nanoseconds.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub type Nanos = i64;

pub const MILLI: Nanos = 1_000_000;
pub const SECOND: Nanos = 1000 * MILLI;
pub const MINUTE: Nanos = 60 * SECOND;
pub const HOUR: Nanos = 60 * MINUTE;
pub const DAY: Nanos = 24 * HOUR;

pub fn now() -> Nanos {
    span(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub fn span(duration: Duration) -> Nanos {
    Nanos::try_from(duration.as_nanos()).unwrap_or(Nanos::MAX)
}

pub fn duration(span: Nanos) -> Duration {
    Duration::from_nanos(span.max(0) as u64)
}

pub fn to_rfc3339(time: Nanos) -> String {
    jiff::Timestamp::from_nanosecond(time.into())
        .map(|time| format!("{time:.3}"))
        .unwrap_or_default()
}

pub fn from_rfc3339(text: &str) -> Option<Nanos> {
    text.parse::<jiff::Timestamp>().ok()?.as_nanosecond().try_into().ok()
}

/// Keeps a time that an agent can have written, between 1970 and 2200. Spans between such times
/// cannot overflow.
pub fn plausible(time: Nanos) -> Option<Nanos> {
    (1..230 * 365 * DAY).contains(&time).then_some(time)
}

/// Reads a time in a history.
pub fn written(text: &str) -> Option<Nanos> {
    plausible(from_rfc3339(text)?)
}

pub fn to_local(time: Nanos) -> String {
    let local = jiff::Timestamp::from_nanosecond(time.into())
        .map(|time| time.to_zoned_datetime(jiff::tz::TimeZone::system()));
    local.map(|time| time.strftime("%Y-%m-%d %H:%M:%S").to_string()).unwrap_or_default()
}

/// A length of time as people say it: `850ms`, `4.2s`, `3m 05s`, `55h 10m`, `4d 6h`, `7d`.
pub fn spoken(millis: i64) -> String {
    let seconds = millis / 1000;
    let hours = seconds / 3600;
    match millis {
        ..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{:.1}s", millis as f64 / 1000.0),
        60_000..3_600_000 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ if hours < 100 => format!("{hours}h {:02}m", seconds / 60 % 60),
        _ if hours % 24 == 0 || hours >= 100 * 24 => format!("{}d", hours / 24),
        _ => format!("{}d {}h", hours / 24, hours % 24),
    }
}

/// Writes a time as RFC 3339 in files that people read.
pub mod rfc3339 {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(time: &super::Nanos, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&super::to_rfc3339(*time))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<super::Nanos, D::Error> {
        super::from_rfc3339(&String::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("expected an RFC 3339 time"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_time_keeps_its_hours() {
        let said = [55, 99, 100, 168, 191].map(|hours| spoken(hours * HOUR / MILLI));
        assert_eq!(said, ["55h 00m", "99h 00m", "4d 4h", "7d", "7d 23h"]);
    }
}
