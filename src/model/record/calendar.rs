//! Divides time into the hours, days, weeks and months of the user's time zone.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::time::{HOUR, MINUTE, Nanos, SECOND};

#[derive(
    Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    Hour,
    Day,
    /// It starts on Monday.
    Week,
    Month,
}

/// One hour, day, week or month.
#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    pub range: Range<Nanos>,
    /// Its start as a date, so that labels sort in order of time.
    pub label: String,
}

impl Unit {
    /// The interval that a moment falls in. It is `None` only at the ends of the calendar.
    pub fn around(self, moment: Nanos, zone: &TimeZone) -> Option<Interval> {
        let local = local_time(moment, zone)?;
        let date = local.date();
        let (first_day, length, format) = match self {
            Unit::Hour => {
                let into_hour = Nanos::from(local.minute()) * MINUTE
                    + Nanos::from(local.second()) * SECOND
                    + Nanos::from(local.subsec_nanosecond());
                let start = moment.checked_sub(into_hour)?;
                let label = local.strftime("%Y-%m-%d %H:00").to_string();
                return Some(Interval { range: start..start.checked_add(HOUR)?, label });
            }
            Unit::Day => (date, jiff::Span::new().days(1), "%Y-%m-%d"),
            Unit::Week => (latest_weekday(date, "monday")?, jiff::Span::new().days(7), "%Y-%m-%d"),
            Unit::Month => (date.first_of_month(), jiff::Span::new().months(1), "%Y-%m"),
        };
        let next_first_day = first_day.series(length).nth(1)?;
        Some(Interval {
            range: start_of(first_day, zone)?..start_of(next_first_day, zone)?,
            label: first_day.strftime(format).to_string(),
        })
    }
}

/// The start of a day, week, month or year that has a name, such as `today`, `last-month` or
/// `2026-02`. A weekday or a month's name means the latest one, the present included.
pub fn start_of_named(name: &str, now: Nanos, zone: &TimeZone) -> Option<Nanos> {
    let today = local_time(now, zone)?.date();
    let monday = latest_weekday(today, "monday")?;
    let day = match name.to_lowercase().replace([' ', '_'], "-").as_str() {
        "today" => today,
        "yesterday" => today.yesterday().ok()?,
        "this-week" => monday,
        "last-week" => latest_weekday(monday.yesterday().ok()?, "monday")?,
        "this-month" => today.first_of_month(),
        "last-month" => month_before(today)?,
        "this-year" => today.first_of_year(),
        "last-year" => today.first_of_year().yesterday().ok()?.first_of_year(),
        other => latest_weekday(today, other)
            .or_else(|| latest_month(today, other))
            .or_else(|| format!("{other}-01").parse().ok())
            .or_else(|| first_of_year(today, other))?,
    };
    start_of(day, zone)
}

/// Goes back by an age that has months or years, whose lengths only the calendar knows.
pub fn months_before(age: &str, now: Nanos, zone: &TimeZone) -> Option<Nanos> {
    let has_months = |age: &jiff::Span| age.get_years() > 0 || age.get_months() > 0;
    let then = local_time(now, zone)?.checked_sub(age.parse().ok().filter(has_months)?).ok()?;
    then.timestamp().as_nanosecond().try_into().ok()
}

/// Any other bare number is more likely an age that lacks its unit.
fn first_of_year(today: Date, year: &str) -> Option<Date> {
    let year = year.parse().ok().filter(|year| (2000..=today.year() + 1).contains(year))?;
    Date::new(year, 1, 1).ok()
}

fn month_before(day: Date) -> Option<Date> {
    Some(day.first_of_month().yesterday().ok()?.first_of_month())
}

fn latest_weekday(today: Date, name: &str) -> Option<Date> {
    let backwards = std::iter::successors(Some(today), |day| day.yesterday().ok());
    backwards.take(7).find(|day| is_spelt(*day, ["%A", "%a"], name))
}

fn latest_month(today: Date, name: &str) -> Option<Date> {
    let backwards = std::iter::successors(Some(today.first_of_month()), |day| month_before(*day));
    backwards.take(12).find(|day| is_spelt(*day, ["%B", "%b"], name))
}

fn is_spelt(day: Date, formats: [&str; 2], name: &str) -> bool {
    formats.iter().any(|format| day.strftime(format).to_string().eq_ignore_ascii_case(name))
}

fn local_time(moment: Nanos, zone: &TimeZone) -> Option<jiff::ZonedDateTime> {
    let timestamp = jiff::Timestamp::from_nanosecond(moment.into()).ok()?;
    Some(timestamp.to_zoned_datetime(zone.clone()))
}

fn start_of(day: Date, zone: &TimeZone) -> Option<Nanos> {
    let midnight = day.to_zoned_datetime(zone.clone()).ok()?;
    midnight.timestamp().as_nanosecond().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::time::from_rfc3339;

    fn berlin() -> TimeZone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
    }

    fn at(text: &str) -> Nanos {
        from_rfc3339(text).unwrap()
    }

    #[test]
    fn intervals_follow_the_local_clock_through_its_change() {
        let sunday_night = at("2026-10-25T22:30:00Z");
        for (unit, label, start, hours) in [
            (Unit::Hour, "2026-10-25 23:00", "2026-10-25T22:00:00Z", 1),
            (Unit::Day, "2026-10-25", "2026-10-24T22:00:00Z", 25),
            (Unit::Week, "2026-10-19", "2026-10-18T22:00:00Z", 7 * 24 + 1),
            (Unit::Month, "2026-10", "2026-09-30T22:00:00Z", 31 * 24 + 1),
        ] {
            let range = at(start)..at(start) + hours * HOUR;
            let expected = Interval { range, label: label.to_owned() };
            assert_eq!(unit.around(sunday_night, &berlin()), Some(expected));
        }
    }
}
