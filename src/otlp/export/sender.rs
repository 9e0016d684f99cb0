//! Runs the loop of one stream. The oldest goes first, one request is in flight, and the cursor
//! moves only on an answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::answer::{Answer, Fate, Share};
use super::batch_size::BatchSize;
use super::destination::Destination;
use super::retry_after::SendNow;
use super::sampling::{self, Pace, Round};
use super::source::{self, Outgoing};
use super::transport::Transport;
use super::unanswered::Unanswered;
use crate::model::record::time::{self, Nanos};
use crate::otlp::Batch;
use crate::store::{Acknowledgement, Change, Handle, Hold, Reply, Store, Stream};

const MAX_ROWS: usize = 2000;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

pub struct Sender {
    destination: Arc<Destination>,
    stream: Stream,
    transport: Arc<Transport>,
    store: Handle,
    send_now: watch::Receiver<SendNow>,
    unanswered: Unanswered,
    size: BatchSize,
    failures: u32,
    /// When the totals were last answered, by the clock that does not jump and by the one that
    /// stamps samples.
    sampled: Instant,
    last_answer: Option<Nanos>,
    /// The batch that follows the last one that was acknowledged.
    read_ahead: Option<JoinHandle<Result<Option<Outgoing>>>>,
}

/// Where a stream stands after one round.
enum Backlog {
    WasEmpty,
    Cleared,
    Remains,
}

/// A backend's final answer to one request.
struct Receipt {
    reply: Reply,
    /// This and `rejected` are log records, spans or data points.
    sent: i64,
    rejected: i64,
    /// The backend refused some of the items, and did not say which.
    unconfirmed: bool,
}

impl Sender {
    pub fn new(
        destination: Arc<Destination>,
        stream: Stream,
        transport: Arc<Transport>,
        store: Handle,
        send_now: watch::Receiver<SendNow>,
        unanswered: Unanswered,
    ) -> Self {
        let size = BatchSize::default();
        Sender {
            destination,
            stream,
            transport,
            store,
            send_now,
            unanswered,
            size,
            failures: 0,
            sampled: Instant::now(),
            last_answer: None,
            read_ahead: None,
        }
    }

    pub async fn run(mut self) {
        let mut news = self.store.news();
        // A store that cannot be read fails the first round too, which reports it.
        let _ = self.resume_hold().await;
        // How long to gather before a send. Totals are sent whole each time, so they wait longest.
        let linger = Duration::from_millis(match self.stream {
            Stream::LOGS => 40,
            Stream::TOTALS => 10_000,
            _ => 400,
        });
        loop {
            news.mark_unchanged();
            let is_totals = self.stream == Stream::TOTALS;
            let backlog = if is_totals { self.send_totals().await } else { self.send_next().await };
            let until_resampling = self.until_resampling();
            match backlog {
                Ok(Backlog::Remains) => {}
                Ok(Backlog::Cleared) => self.pause(linger).await,
                Ok(Backlog::WasEmpty) => tokio::select! {
                    _ = news.changed() => self.pause(linger).await,
                    _ = self.send_now.changed() => {}
                    () = tokio::time::sleep(until_resampling), if is_totals => {}
                },
                Err(error) => {
                    // If this fails too, the store takes no writes, which the daemon reports
                    // itself.
                    let _ = self.report_stall(&error).await;
                    self.pause(Duration::from_secs(1)).await;
                }
            }
        }
    }

    async fn resume_hold(&self) -> Result<()> {
        let (name, signal) = (self.destination.name.clone(), self.stream.signal);
        let url = self.destination.exporter.shown_url(signal);
        let hold = self.store.read(move |store| store.latest_hold(&name, signal, &url)).await?;
        if let Some((until, reply)) = hold {
            self.transport.retry_after.set(reply.time, time::duration(until - time::now()));
        }
        Ok(())
    }

    /// A pause of our own choosing, which a command may cut short.
    async fn pause(&mut self, length: Duration) {
        if tokio::time::timeout(length, self.send_now.changed()).await.is_ok() {
            self.failures = 0;
        }
    }

    /// Starts to read a batch, which goes on while this task does other things.
    fn start_reading(
        &self,
        in_flight_through: Option<i64>,
    ) -> JoinHandle<Result<Option<Outgoing>>> {
        let (store, destination, stream) =
            (self.store.clone(), self.destination.clone(), self.stream);
        let rows = self.size.at_most(MAX_ROWS);
        let read =
            move |store: &Store| source::next(store, &destination, stream, rows, in_flight_through);
        tokio::spawn(async move { store.read(read).await })
    }

    async fn send_next(&mut self) -> Result<Backlog> {
        let was_read_ahead = self.read_ahead.is_some();
        let reading = self.read_ahead.take().unwrap_or_else(|| self.start_reading(None));
        let Some(Outgoing { batch, units, done, more }) = reading.await?? else {
            // Records may have come since an earlier read found none.
            return Ok(if was_read_ahead { Backlog::Remains } else { Backlog::WasEmpty });
        };
        // In a backlog, the next batch is prepared while the backend answers this one.
        self.read_ahead =
            (more && self.failures == 0).then(|| self.start_reading(Some(done.through)));
        let outcome = self.send_and_record(batch, units, done).await;
        if !matches!(outcome, Ok(true)) {
            self.read_ahead = None;
            return outcome.map(|_| Backlog::Remains);
        }
        if self.stream == Stream::LOGS && !more {
            // The backlog that the metrics report has changed.
            self.store.announce();
        }
        Ok(if more { Backlog::Remains } else { Backlog::Cleared })
    }

    fn until_resampling(&self) -> Duration {
        sampling::INTERVAL.saturating_sub(self.sampled.elapsed())
    }

    async fn send_totals(&mut self) -> Result<Backlog> {
        let to = self.destination.clone();
        let pace =
            Pace { last_answer: self.last_answer, is_due: self.until_resampling().is_zero() };
        let read = {
            let to = to.clone();
            move |store: &Store| Round::read(store, &to, pace)
        };
        let round = self.store.read(read).await?;
        if pace.is_due && round.is_none() {
            self.sampled = Instant::now();
        }
        let Some(mut round) = round else { return Ok(Backlog::WasEmpty) };
        self.last_answer = None;
        // A lead-in holds no event, so it is no loss if the backend refuses it.
        if !self.deliver(round.lead_in.take(), 0, &mut Acknowledgement::default()).await? {
            return Ok(Backlog::Remains);
        }
        if round.has_new_values {
            self.store.write(round.change_to_save(&to.name, false)?).await?;
        }
        let done = std::mem::take(&mut round.done);
        if !self.send_and_record(Some(round.batch(&to.resource)), round.units, done).await? {
            return Ok(Backlog::Remains);
        }
        if round.has_new_values {
            self.store.write(round.change_to_save(&to.name, true)?).await?;
        }
        self.sampled = Instant::now();
        self.last_answer = Some(time::now());
        Ok(Backlog::Cleared)
    }

    async fn send_and_record(
        &mut self,
        batch: Option<Batch>,
        units: i64,
        mut done: Acknowledgement,
    ) -> Result<bool> {
        let is_answered = self.deliver(batch, units, &mut done).await?;
        if is_answered {
            self.record(done).await?;
        }
        Ok(is_answered)
    }

    /// Sends a batch in as many parts as it takes. Says no if none of it was answered, so that it
    /// can be read anew, at the size that then holds.
    async fn deliver(
        &mut self,
        batch: Option<Batch>,
        mut units: i64,
        done: &mut Acknowledgement,
    ) -> Result<bool> {
        let mut parts: Vec<Batch> = batch.into_iter().collect();
        while let Some(mut part) = parts.pop() {
            if !self.size.allows(part.items()) {
                let later_half = part.split_off_half();
                parts.extend([later_half, part]);
                continue;
            }
            let Some(receipt) = self.attempt(&part).await? else {
                // Retention may pass the next batch before its turn comes.
                self.read_ahead = None;
                if done.reply.is_none() {
                    return Ok(false);
                }
                parts.push(part);
                continue;
            };
            // The accounts are in records, of which one may make two spans and many make one
            // metric.
            let items = part.items() as i64;
            let share = if parts.is_empty() { units } else { items.min(units) };
            units -= share;
            receipt.add_to(done, share);
        }
        Ok(true)
    }

    /// Sends one request. Gives no receipt if it must be sent again, and has then paused already.
    async fn attempt(&mut self, batch: &Batch) -> Result<Option<Receipt>> {
        self.transport.retry_after.wait(&mut self.send_now).await;
        let items = batch.items();
        let started = Instant::now();
        let Answer { fate, message, fix } = self.unanswered.watch(self.transport.send(batch)).await;
        let fix = fix.map(str::to_owned);
        let reply =
            Reply { time: time::now(), ok: fate == Fate::Delivered, message, fix, hold: None };
        let all = batch.counted_by_backend() as i64;
        let (rejected, unconfirmed) = match fate {
            Fate::Retry { after } => {
                // A backend's burst limit may be below our batch, which would then never pass.
                if reply.message.contains("rate limit") && self.failures >= 3 && items > 64 {
                    self.size.shrink_to(items / 2);
                }
                return self.back_off(reply, after).await.map(|()| None);
            }
            Fate::TimedOut => {
                // The link may be too slow for it. Each try takes a whole time-out, hence the large
                // step.
                self.size.shrink_to(items / 4);
                return self.back_off(reply, None).await.map(|()| None);
            }
            Fate::TooLarge if items > 1 => {
                self.size.shrink_to(items / 2);
                return Ok(None);
            }
            Fate::TooLarge | Fate::Refused(Share::All) => (all, false),
            Fate::Refused(Share::Items(count)) => (count.min(all), count < all),
            Fate::Refused(Share::Unknown) if all == 1 => (1, false),
            Fate::Refused(Share::Unknown) | Fate::Doubtful => (0, true),
            Fate::Delivered => (0, false),
        };
        self.failures = 0;
        self.size.note_answer(items, started.elapsed(), self.transport.timeout());
        Ok(Some(Receipt { reply, sent: all, rejected, unconfirmed }))
    }

    async fn back_off(&mut self, mut reply: Reply, asked: Option<Duration>) -> Result<()> {
        if let Some(asked) = asked {
            let length = self.transport.retry_after.set(reply.time, asked);
            let url = self.destination.exporter.shown_url(self.stream.signal);
            reply.hold = Some(Hold { until: reply.time + time::span(length), url });
        }
        self.record_reply(reply).await?;
        let ceiling = (FIRST_BACKOFF * (1 << self.failures.min(10))).min(MAX_BACKOFF);
        self.failures += 1;
        let backoff = ceiling.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.pause(backoff).await;
        self.transport.retry_after.wait(&mut self.send_now).await;
        Ok(())
    }

    /// Shows a fault on our own side where the backend's last reply would stand.
    async fn report_stall(&self, error: &anyhow::Error) -> Result<()> {
        let message = format!("cannot prepare the next batch: {error:#}");
        let fix = Some("see the daemon's log, and check the store's disk".to_owned());
        self.record_reply(Reply { time: time::now(), ok: false, message, fix, hold: None }).await
    }

    /// Keeps a reply that moves no cursor.
    async fn record_reply(&self, reply: Reply) -> Result<()> {
        self.record(Acknowledgement { reply: Some(reply), ..Acknowledgement::default() }).await
    }

    async fn record(&self, done: Acknowledgement) -> Result<()> {
        let exporter = self.destination.name.clone();
        self.store.write(Change::Acknowledge { exporter, stream: self.stream, done }).await
    }
}

impl Receipt {
    /// `share` is how many of the account's units the request stands for.
    fn add_to(self, done: &mut Acknowledgement, share: i64) {
        let rejected = if self.rejected == self.sent { share } else { self.rejected.min(share) };
        let unconfirmed = if self.unconfirmed { share - rejected } else { 0 };
        done.rejected += rejected;
        done.unconfirmed += unconfirmed;
        done.delivered += share - rejected - unconfirmed;
        if !self.reply.ok && done.refusal.is_none() {
            done.refusal = Some(self.reply.message.clone());
        }
        done.reply = Some(self.reply);
    }
}
