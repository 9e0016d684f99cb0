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
use super::large_batches::LargeBatches;
use super::retry_after::SendNow;
use super::sampling::{self, Pace, Round};
use super::source::{self, Bounds, Outgoing};
use super::transport::{Transport, safe_to_show};
use super::unanswered::Unanswered;
use crate::model::record::time::{self, Nanos};
use crate::otlp::Batch;
use crate::store::{Acknowledgement, Change, Handle, Hold, Reply, Store, Stream};

const MAX_ROWS: usize = 2000;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const CHECK_QUERIES: &str = "the backlog is kept until Loki answers queries; with verify = false it \
    is sent at once, and some records may then count twice";

pub struct Sender {
    destination: Arc<Destination>,
    stream: Stream,
    transport: Arc<Transport>,
    store: Handle,
    send_now: watch::Receiver<SendNow>,
    unanswered: Unanswered,
    size: BatchSize,
    large_batches: LargeBatches,
    failures: u32,
    /// When the totals were last answered, by the clock that does not jump and by the one that
    /// stamps samples.
    sampled: Instant,
    last_answer: Option<Nanos>,
    /// The batch that follows the last one that was acknowledged.
    read_ahead: Option<JoinHandle<Result<Option<Outgoing>>>>,
    /// The acknowledgement of a large batch, which is stored while the next batch is in flight.
    storing: Option<JoinHandle<Result<()>>>,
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
            large_batches: LargeBatches::new(&destination, stream),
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
            storing: None,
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
                    self.read_ahead = None;
                    self.large_batches.note_failure();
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
        let (store, to, stream) = (self.store.clone(), self.destination.clone(), self.stream);
        let url = to.exporter.shown_url(stream.signal);
        let bounds =
            Bounds { rows: self.size.at_most(MAX_ROWS), allowance: self.large_batches.allowance() };
        let read = move |store: &Store| source::next(store, &to, stream, bounds, in_flight_through);
        tokio::spawn(async move {
            let outgoing = store.read(read).await?;
            if let Some(Outgoing { is_large: true, done, .. }) = &outgoing {
                store.write(Change::AnnounceLargeBatch { url, through: done.through }).await?;
            }
            Ok(outgoing)
        })
    }

    async fn send_next(&mut self) -> Result<Backlog> {
        self.large_batches.recover(&self.store).await?;
        let was_read_ahead = self.read_ahead.is_some();
        if !was_read_ahead {
            self.finish_storing().await?;
        }
        let reading = self.read_ahead.take().unwrap_or_else(|| self.start_reading(None));
        let Some(mut outgoing) = reading.await?? else {
            // Records may have come since an earlier read found none.
            return Ok(if was_read_ahead { Backlog::Remains } else { Backlog::WasEmpty });
        };
        if !self.drop_stored(&mut outgoing).await? {
            return Ok(Backlog::Remains);
        }
        let trial = self.large_batches.entry_for_trial(&outgoing);
        let Outgoing { batch, units, mut done, ids_behind, is_large } = outgoing;
        let has_more = ids_behind > 0;
        // In a backlog, the next batch is prepared while the backend answers this one.
        self.read_ahead =
            (has_more && self.failures == 0).then(|| self.start_reading(Some(done.through)));
        if !self.deliver(batch, units, &mut done).await? {
            return Ok(Backlog::Remains);
        }
        let is_in_loki =
            done.reply.as_ref().is_some_and(|it| Answer::is_lokis_success(&it.message));
        self.finish_storing().await?;
        if is_large && has_more {
            // If this is lost, Loki is asked about the batch, so nothing needs to wait for it.
            self.storing = Some(tokio::spawn(self.record(done)));
        } else {
            self.record(done).await?;
        }
        if let Some(entry) = trial.filter(|_| is_in_loki) {
            self.large_batches.run_trial(entry).await;
        }
        if self.stream == Stream::LOGS && !has_more {
            // The backlog that the metrics report has changed.
            self.store.announce();
        }
        Ok(if has_more { Backlog::Remains } else { Backlog::Cleared })
    }

    async fn finish_storing(&mut self) -> Result<()> {
        match self.storing.take() {
            Some(storing) => storing.await?,
            None => Ok(()),
        }
    }

    /// Leaves out what Loki already has. Says no if it could not be asked, and has then paused
    /// already.
    async fn drop_stored(&mut self, outgoing: &mut Outgoing) -> Result<bool> {
        self.transport.retry_after.wait(&mut self.send_now).await;
        let Err(error) = self.large_batches.drop_stored(outgoing).await else { return Ok(true) };
        let words = format!("cannot ask Loki whether it has the last batch: {error:#}");
        let message = safe_to_show(&words, &self.destination.exporter);
        let fix = Some(CHECK_QUERIES.to_owned());
        let reply = Reply { time: time::now(), ok: false, message, fix, hold: None };
        self.back_off(reply, None).await?;
        Ok(false)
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
        let mut done = std::mem::take(&mut round.done);
        if !self.deliver(Some(round.batch(&to.resource)), round.units, &mut done).await? {
            return Ok(Backlog::Remains);
        }
        self.record(done).await?;
        if round.has_new_values {
            self.store.write(round.change_to_save(&to.name, true)?).await?;
        }
        self.sampled = Instant::now();
        self.last_answer = Some(time::now());
        Ok(Backlog::Cleared)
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
        let answer = self.unanswered.watch(self.transport.send(batch)).await;
        if answer.leaves_doubt() {
            self.large_batches.note_failure();
        }
        let Answer { fate, message, fix } = answer;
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

    fn record(&self, done: Acknowledgement) -> impl Future<Output = Result<()>> + use<> {
        let (store, exporter) = (self.store.clone(), self.destination.name.clone());
        let change = Change::Acknowledge { exporter, stream: self.stream, done };
        async move { store.write(change).await }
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
