//! Gives the daemon's tasks the store. They read off the runtime's thread, and write through the
//! one writer.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use tokio::sync::{oneshot, watch};

use super::{Acknowledgement, Store, Stream, UnreadableRow, Writer};
use crate::system::config::Prices;

const IDLE_READERS: usize = 2;

/// What a task can ask of the writer.
pub enum Change {
    Acknowledge {
        exporter: String,
        stream: Stream,
        done: Acknowledgement,
    },
    /// A large batch of logs, which ends with the record `through`, is about to go to `url`.
    AnnounceLargeBatch {
        url: String,
        through: i64,
    },
    CountUnreadable(Vec<UnreadableRow>),
    /// A reader has met damage. Only the writer can repair the store, and it may never touch the
    /// damaged page itself.
    Verify,
    SetSentTotals {
        exporter: String,
        totals: Vec<u8>,
    },
    /// This only proves that the store takes writes.
    Nothing,
}

/// Passes a change to the writer. The answer comes after the commit, and none if that fails.
type Submit = dyn Fn(Change) -> oneshot::Receiver<()> + Send + Sync;

#[derive(Clone)]
pub struct Handle(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// Rises when another file takes the store's place.
    generation: AtomicU64,
    readers: Mutex<Vec<(u64, Store)>>,
    submit: Box<Submit>,
    news: watch::Sender<()>,
    prices: watch::Sender<Arc<Prices>>,
}

impl Writer {
    /// Whether a change only says that an exporter has caught up. If a power cut undoes that, one
    /// batch is sent again, just as if it had been in flight.
    pub fn only_catches_up(&self, change: &Change) -> Result<bool> {
        match change {
            Change::Acknowledge { stream, done, .. } => Ok(done.through >= self.end_of(*stream)?),
            _ => Ok(false),
        }
    }

    pub fn apply(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Acknowledge { exporter, stream, done } => {
                self.acknowledge(&exporter, stream, &done)
            }
            Change::AnnounceLargeBatch { url, through } => self.announce_large_batch(&url, through),
            Change::CountUnreadable(rows) => self.count_unreadable(&rows),
            Change::Verify => self.verify(),
            Change::SetSentTotals { exporter, totals } => self.set_sent_totals(&exporter, &totals),
            Change::Nothing => Ok(()),
        }
    }
}

impl Handle {
    pub fn new(
        path: PathBuf,
        submit: impl Fn(Change) -> oneshot::Receiver<()> + Send + Sync + 'static,
    ) -> Self {
        let (generation, readers) = Default::default();
        Handle(Arc::new(Shared {
            path,
            generation,
            readers,
            submit: Box::new(submit),
            news: watch::Sender::new(()),
            prices: Default::default(),
        }))
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        let answer = tokio::task::spawn_blocking(move || {
            let readers = || shared.readers.lock().unwrap_or_else(PoisonError::into_inner);
            let generation = shared.generation.load(Ordering::Acquire);
            let idle = readers().pop().filter(|(opened_in, _)| *opened_in == generation);
            let mut store =
                idle.map_or_else(|| Store::open(&shared.path), |(_, store)| Ok(store))?;
            store.prices = Some(shared.prices.borrow().clone());
            let answer = store.snapshot(|| query(&store))?;
            let skipped = store.take_skipped();
            if !skipped.is_empty() {
                drop((shared.submit)(Change::CountUnreadable(skipped)));
            }
            let mut readers = readers();
            // A stand-in for a store that does not exist yet has no path, and would stay empty.
            if readers.len() < IDLE_READERS && store.connection.path() != Some("") {
                readers.push((generation, store));
            }
            Ok(answer)
        });
        match answer.await? {
            Err(error) if super::is_corrupt(&error) => {
                drop((self.0.submit)(Change::Verify));
                Err(error.context("the store is damaged, and is being repaired"))
            }
            answer => answer,
        }
    }

    pub async fn write(&self, change: Change) -> Result<()> {
        (self.0.submit)(change).await.context("the store does not take writes")
    }

    /// Changes whenever there is something new to read.
    pub fn news(&self) -> watch::Receiver<()> {
        self.0.news.subscribe()
    }

    pub fn announce(&self) {
        self.0.news.send_replace(());
    }

    pub fn set_prices(&self, prices: Prices) {
        self.0.prices.send_replace(Arc::new(prices));
    }

    pub fn forget_readers(&self) {
        self.0.generation.fetch_add(1, Ordering::Release);
    }
}
