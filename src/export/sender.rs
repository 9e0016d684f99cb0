//! The loop of one stream: oldest first, one request in flight, and the cursor moves only on an answer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use super::answer::{Answer, Fate};
use super::source::{self, Parcel};
use super::transport::Transport;
use super::{Destination, metrics};
use crate::config::Signal;
use crate::record::time;
use crate::store::{Acknowledgement, Handle, Reply, Stream};

const MAX_ROWS: usize = 2000;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// After this many full batches in a row go through, a size that a backend once refused is tried again.
const REGROW_AFTER: u32 = 20;

pub struct Sender {
    destination: Arc<Destination>,
    stream: Stream,
    transport: Arc<Transport>,
    store: Handle,
    hurry: watch::Receiver<()>,
    row_limit: usize,
    streak: u32,
    failures: u32,
    /// hooktel's own figures as they were last sent.
    reported: Option<metrics::OwnFigures>,
}

impl Sender {
    pub fn new(
        destination: Arc<Destination>,
        stream: Stream,
        transport: Arc<Transport>,
        store: Handle,
        hurry: watch::Receiver<()>,
    ) -> Self {
        Sender {
            destination,
            stream,
            transport,
            store,
            hurry,
            row_limit: MAX_ROWS,
            streak: 0,
            failures: 0,
            reported: None,
        }
    }

    pub async fn run(mut self) {
        let mut news = self.store.news();
        // How long to gather before a send. Totals are sent whole each time, so they wait longest.
        let linger = Duration::from_millis(match self.stream {
            Stream::LOGS => 40,
            Stream { signal: Signal::Metrics, native: false } => 10_000,
            _ => 400,
        });
        loop {
            news.mark_unchanged();
            match self.send_next().await {
                Ok(Some(true)) => {}
                Ok(Some(false)) => self.pause(linger).await,
                Ok(None) => tokio::select! {
                    _ = news.changed() => self.pause(linger).await,
                    _ = self.hurry.changed() => {}
                },
                Err(error) => {
                    // If this fails too, the store takes no writes, which the daemon reports itself.
                    let _ = self.report_stall(&error).await;
                    self.pause(Duration::from_secs(1)).await;
                }
            }
        }
    }

    async fn pause(&mut self, length: Duration) {
        if tokio::time::timeout(length, self.hurry.changed()).await.is_ok() {
            self.failures = 0;
        }
    }

    /// Gives `None` if there was nothing to send, else whether to go on at once.
    async fn send_next(&mut self) -> Result<Option<bool>> {
        let (destination, stream, limit, reported) =
            (self.destination.clone(), self.stream, self.row_limit, self.reported.clone());
        let parcel = self
            .store
            .read(move |store| source::next(store, &destination, stream, limit, reported.as_ref()))
            .await?;
        let Some(Parcel { batch, rows, mut units, mut done, figures, more }) = parcel else {
            return Ok(None);
        };
        let mut parts: Vec<_> = batch.into_iter().collect();
        while let Some(mut part) = parts.pop() {
            let Answer { fate, message, fix } = self.transport.send(&part).await;
            let reply = Reply {
                time: time::now(),
                ok: fate == Fate::Delivered,
                message,
                fix: fix.map(str::to_owned),
            };
            let items = part.items() as i64;
            let (rejected, unconfirmed) = match fate {
                Fate::Retry { after } => {
                    // A backend's burst limit may be below our batch, which would then never pass.
                    if reply.message.contains("rate limit") && self.failures >= 3 && rows > 64 {
                        (self.row_limit, self.streak) = (rows / 2, 0);
                    }
                    self.back_off(reply, after, done.after).await?;
                    return Ok(Some(true));
                }
                Fate::TooLarge if rows > 1 => {
                    (self.row_limit, self.streak) = (rows / 2, 0);
                    return Ok(Some(true));
                }
                Fate::TooLarge if items > 1 => {
                    parts.extend([part.split_off_half(), part]);
                    continue;
                }
                Fate::TooLarge => (items, 0),
                Fate::Refused { rejected: Some(count) } => {
                    (count.min(items), items - count.min(items))
                }
                Fate::Refused { rejected: None } if items == 1 => (1, 0),
                Fate::Refused { rejected: None } => (0, items),
                Fate::Delivered => (0, 0),
            };
            // The accounts are in records, of which one may make two spans and many make one metric.
            let share = if parts.is_empty() { units } else { items.min(units) };
            let rejected = if rejected == items { share } else { rejected.min(share) };
            let unconfirmed = if unconfirmed > 0 { share - rejected } else { 0 };
            units -= share;
            done.rejected += rejected;
            done.unconfirmed += unconfirmed;
            done.delivered += share - rejected - unconfirmed;
            done.refusal = done.refusal.take().or((!reply.ok).then(|| reply.message.clone()));
            done.reply = Some(reply);
        }
        self.record(done).await?;
        if self.stream == Stream::LOGS && !more {
            // The backlog that the metrics report has changed.
            self.store.announce();
        }
        (self.failures, self.reported) = (0, figures);
        self.streak += u32::from(rows == self.row_limit);
        if self.streak >= REGROW_AFTER {
            (self.row_limit, self.streak) = ((self.row_limit * 2).min(MAX_ROWS), 0);
        }
        Ok(Some(more))
    }

    async fn back_off(
        &mut self,
        reply: Reply,
        asked: Option<Duration>,
        position: i64,
    ) -> Result<()> {
        self.record(Acknowledgement {
            after: position,
            through: position,
            reply: Some(reply),
            ..Acknowledgement::default()
        })
        .await?;
        let backoff = (FIRST_BACKOFF * (1 << self.failures.min(10)))
            .min(MAX_BACKOFF)
            .mul_f64(0.5 + fastrand::f64() / 2.0);
        self.failures += 1;
        self.pause(backoff.max(asked.unwrap_or_default().min(MAX_RETRY_AFTER))).await;
        Ok(())
    }

    /// Shows a fault on our own side where the backend's last reply would stand.
    async fn report_stall(&self, error: &anyhow::Error) -> Result<()> {
        let reply = Reply {
            time: time::now(),
            ok: false,
            message: format!("cannot prepare the next batch: {error:#}"),
            fix: Some("see the daemon's log, and check the store's disk".to_owned()),
        };
        self.record(Acknowledgement { reply: Some(reply), ..Acknowledgement::default() }).await
    }

    async fn record(&self, done: Acknowledgement) -> Result<()> {
        let (name, stream) = (self.destination.name.clone(), self.stream);
        self.store.write(move |writer| writer.acknowledge(&name, stream, &done)).await
    }
}
