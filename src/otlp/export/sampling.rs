//! Decides which samples of the running totals a backend gets, so that `rate` and `increase` count
//! every event once.
//!
//! The values that are about to be sent are saved first. A lead-in repeats those, so it is never
//! below what the backend may have from a request whose answer was lost. That would read as a reset.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::destination::Destination;
use super::lead_in;
use super::metrics::{self, Key, Point, Total};
use crate::model::record::time::{self, Nanos};
use crate::otlp::{Batch, Resource};
use crate::store::{Acknowledgement, Change, Counter, Store, Stream, Writer};
use crate::system::config::Config;
use crate::system::home::Home;

/// Totals that do not change are sent again this often, as OpenTelemetry's SDKs do.
pub const INTERVAL: Duration = Duration::from_secs(60);
const POINTS_IN_LEAD_IN: usize = 4000;

/// What an exporter was last sent, or was about to be sent.
#[derive(Default, Serialize, Deserialize)]
struct Sent {
    /// It is absent while these are only the totals from before the exporter came.
    time: Option<Nanos>,
    is_answered: bool,
    /// The sum and the buckets of each series, by a hash of its name and labels.
    values: BTreeMap<u64, (f64, Vec<u64>)>,
    own_figures: Vec<i64>,
}

fn hash_of(key: &Key) -> u64 {
    xxh3_64(&serde_json::to_vec(key).unwrap_or_default())
}

fn counts_of(own: &[(Key, i64)]) -> Vec<i64> {
    own.iter().map(|(_, count)| *count).collect()
}

impl Sent {
    fn load(store: &Store, exporter: &str) -> Result<Option<Sent>> {
        Ok(store.sent_totals(exporter)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    fn of(series: &BTreeMap<Key, Total>, own: &[(Key, i64)]) -> Sent {
        let value = |(key, total): (_, &Total)| (hash_of(key), (total.sum, total.buckets.clone()));
        let values = series.iter().map(value).collect();
        Sent { time: None, is_answered: true, values, own_figures: counts_of(own) }
    }

    /// A series that was forgotten and has begun again counts as new.
    fn value_before(&self, key: &Key, total: &Total) -> Option<Total> {
        let (sum, buckets) = self.values.get(&hash_of(key)).filter(|(sum, _)| *sum <= total.sum)?;
        Some(Total { start: total.start, sum: *sum, buckets: buckets.clone() })
    }
}

/// Notes the totals that each new exporter starts from. What was counted before it came must not
/// show there as a rise.
pub fn begin(writer: &Writer, home: &Home, config: &Config) -> Result<()> {
    for (exporter, _) in writer.streams()?.iter().filter(|(_, stream)| *stream == Stream::TOTALS) {
        if Sent::load(writer, exporter)?.is_none() {
            let own = metrics::own_figures(writer, home)?;
            let sent = Sent::of(&metrics::all_series(writer, &own, &config.identity)?, &own);
            writer.set_sent_totals(exporter, &serde_json::to_vec(&sent)?)?;
        }
    }
    Ok(())
}

/// Whether a backend has answered hooktel's own figures as they are now.
pub fn has_own_figures(store: &Store, home: &Home, exporter: &str) -> Result<bool> {
    let counts = counts_of(&metrics::own_figures(store, home)?);
    Ok(Sent::load(store, exporter)?.is_none_or(|it| it.is_answered && it.own_figures == counts))
}

/// What a sender knows that the store does not.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub last_answer: Option<Nanos>,
    /// A whole [`INTERVAL`] has passed with nothing to send.
    pub is_due: bool,
}

/// One sending of all the totals.
pub struct Round {
    pub lead_in: Option<Batch>,
    pub units: i64,
    pub done: Acknowledgement,
    pub has_new_values: bool,
    series: BTreeMap<Key, Total>,
    sent: Sent,
}

impl Round {
    pub fn read(store: &Store, to: &Destination, pace: Pace) -> Result<Option<Round>> {
        let Some(account) = store.account(&to.name, Stream::TOTALS)? else { return Ok(None) };
        let (after, through) = (account.position, store.last_id()?);
        let earlier = Sent::load(store, &to.name)?.unwrap_or_default();
        let own = metrics::own_figures(store, &to.home)?;
        let is_current = earlier.is_answered && earlier.own_figures == counts_of(&own);
        if after >= through && is_current && !pace.is_due {
            return Ok(None);
        }
        let series = metrics::all_series(store, &own, &to.config.identity)?;
        let now = time::now();
        let sent = Sent { time: Some(now), ..Sent::of(&series, &own) };
        let last_reply = account.last_reply.filter(|reply| reply.ok).map(|reply| reply.time);
        let is_recent = pace.last_answer.is_some_and(|answer| now - answer < lead_in::RECENT);
        let created = store.counter(Counter::Created)?;
        let silent_since = earlier.time.max(last_reply).unwrap_or(created);
        let flat =
            Flat { earlier: &earlier, created, silent_since: (!is_recent).then_some(silent_since) };
        let points = flat.points(&series, now);
        Ok(Some(Round {
            lead_in: (!points.is_empty())
                .then(|| Batch::Metrics(metrics::encode(&points, &to.resource))),
            units: account.pending,
            done: Acknowledgement {
                after,
                through,
                filtered: store.unsendable_between(after, through)?,
                ..Acknowledgement::default()
            },
            has_new_values: !is_current || sent.values != earlier.values,
            series,
            sent,
        }))
    }

    pub fn batch(&self, resource: &Resource) -> Batch {
        let time = time::now();
        let point = |(key, total): (_, &Total)| Point { key, total: total.clone(), time };
        Batch::Metrics(metrics::encode(&Vec::from_iter(self.series.iter().map(point)), resource))
    }

    pub fn change_to_save(&mut self, exporter: &str, is_answered: bool) -> Result<Change> {
        self.sent.is_answered = is_answered;
        let totals = serde_json::to_vec(&self.sent)?;
        Ok(Change::SetSentTotals { exporter: exporter.to_owned(), totals })
    }
}

/// What a lead-in goes by.
struct Flat<'a> {
    earlier: &'a Sent,
    /// Another machine may have used the same series until this store was made.
    created: Nanos,
    /// The time of the backend's latest samples, unless that is recent.
    silent_since: Option<Nanos>,
}

impl Flat<'_> {
    fn points<'k>(&self, series: &'k BTreeMap<Key, Total>, now: Nanos) -> Vec<Point<'k>> {
        let mut rising = Vec::new();
        for (key, total) in series.iter().filter(|(key, _)| !metrics::is_gauge(key)) {
            let zero =
                Total { start: total.start, sum: 0.0, buckets: vec![0; total.buckets.len()] };
            let (before, since) = match self.earlier.value_before(key, total) {
                Some(before) => (before, self.silent_since),
                None => (zero, Some(self.created)),
            };
            rising.extend(since.filter(|_| before != *total).map(|since| (key, before, since)));
        }
        let count = (POINTS_IN_LEAD_IN / rising.len().max(1)).clamp(1, lead_in::MOST_POINTS);
        let mut points = Vec::new();
        for (key, total, since) in rising {
            let times = lead_in::times(since, now, count).into_iter();
            points.extend(times.map(|time| Point { key, total: total.clone(), time }));
        }
        points
    }
}
