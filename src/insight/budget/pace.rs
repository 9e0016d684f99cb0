//! Estimates when the present pace of work reaches a plan's limit.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::record::time::{self, DAY, HOUR, MILLI, MINUTE, Nanos};

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Pace {
    /// The time up to now over which it is measured.
    pub over_ms: i64,
    pub percent_per_hour: f64,
    /// When the limit would be reached. It is absent if the window starts anew before that.
    pub reaches_limit_at: Option<String>,
}

/// How much of a window was used at one time.
#[derive(Clone, Copy)]
pub struct Point {
    pub time: Nanos,
    pub percent: f64,
}

impl Pace {
    /// `points` are in order of time. A limit that is reached has no pace.
    pub fn estimate(window: Range<Nanos>, points: &[Point], now: Nanos) -> Option<Pace> {
        let used = points.last().filter(|last| last.percent < 100.0)?.percent;
        // People do not work all day, so a window of days goes by a whole one.
        let span = match window.end - window.start > DAY {
            true => DAY,
            false => (now - window.start).clamp(10 * MINUTE, HOUR),
        };
        let gain = (used - used_at(now - span, window.start, points)).max(0.0);
        let time_to_limit = (100.0 - used) / gain * span as f64;
        let comes_first = time_to_limit < (window.end - now) as f64;
        Some(Pace {
            over_ms: span / MILLI,
            percent_per_hour: (gain * HOUR as f64 / span as f64 * 100.0).round() / 100.0,
            reaches_limit_at: comes_first.then(|| time::to_rfc3339(now + time_to_limit as Nanos)),
        })
    }
}

/// Use is taken to rise evenly from one report to the next, and from nothing at the start.
fn used_at(moment: Nanos, start: Nanos, points: &[Point]) -> f64 {
    let (earlier, later) = points.split_at(points.partition_point(|it| it.time <= moment));
    let before = earlier.last().copied().unwrap_or(Point { time: start, percent: 0.0 });
    let Some(after) = later.first().filter(|_| moment > before.time) else { return before.percent };
    let share = (moment - before.time) as f64 / (after.time - before.time) as f64;
    before.percent + share * (after.percent - before.percent)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rate, and the minute at which the limit is reached. Times are minutes into the window.
    fn estimate(length: Nanos, points: &[(i64, f64)], now: i64) -> Option<(f64, Option<i64>)> {
        let point = |&(minute, percent): &(i64, f64)| Point { time: minute * MINUTE, percent };
        let points = Vec::from_iter(points.iter().map(point));
        let pace = Pace::estimate(0..length, &points, now * MINUTE)?;
        let reached = pace.reaches_limit_at.and_then(|it| time::from_rfc3339(&it));
        Some((pace.percent_per_hour, reached.map(|it| it / MINUTE)))
    }

    #[test]
    fn a_window_of_hours_goes_by_the_last_hour() {
        let of = |points, now| estimate(5 * HOUR, points, now);
        assert_eq!(of(&[(60, 10.0), (120, 70.0)], 120), Some((60.0, Some(150))));
        assert_eq!(of(&[(60, 10.0), (120, 20.0)], 120), Some((10.0, None)));
        assert_eq!(of(&[(120, 50.0)], 120), Some((25.0, Some(240))));
        assert_eq!(of(&[(30, 50.0)], 30), Some((100.0, Some(60))));
        assert_eq!(of(&[(1, 2.0)], 1), Some((12.0, None)));
        assert_eq!(of(&[(60, 90.0)], 180), Some((0.0, None)));
        assert_eq!(of(&[(60, 90.0), (120, 20.0)], 120), Some((0.0, None)));
        assert_eq!(of(&[(60, 100.0)], 60), None);
    }

    #[test]
    fn a_busy_morning_is_not_taken_to_last_all_week() {
        assert_eq!(estimate(7 * DAY, &[(240, 12.0)], 240), Some((0.5, None)));
        assert_eq!(estimate(7 * DAY, &[(1440, 4.0), (2880, 52.0)], 2880), Some((2.0, Some(4320))));
    }
}
