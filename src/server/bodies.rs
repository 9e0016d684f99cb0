//! Takes in request bodies within a fixed amount of memory.
//!
//! A request waits for its turn unread, so waiting costs nothing. A few small bodies and one large
//! one are held at a time. A decoded body can take many times its size, so only one is decoded at a
//! time, and unless it is tiny the next waits until it is stored.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::Failure;
use crate::system::platform;

const SMALL_BODY: usize = 1 << 20;
const SMALL_BODIES_AT_ONCE: usize = 8;
const TINY_BODY: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Bodies {
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
    decoding: Arc<Semaphore>,
}

/// A whole body, with its place among those that are held.
pub struct Received {
    bytes: Vec<u8>,
    place: OwnedSemaphorePermit,
}

pub struct Decoded<T> {
    pub value: T,
    /// The body's size after decompression.
    pub plain_size: usize,
}

async fn turn_at(lane: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    lane.clone().acquire_owned().await.expect("no lane is ever closed")
}

impl Bodies {
    pub fn new() -> Bodies {
        Bodies {
            small: Arc::new(Semaphore::new(SMALL_BODIES_AT_ONCE)),
            large: Arc::new(Semaphore::new(1)),
            decoding: Arc::new(Semaphore::new(1)),
        }
    }

    pub async fn receive(
        &self,
        headers: &HeaderMap,
        body: Body,
        limit: usize,
    ) -> Result<Received, Failure> {
        let too_large = || {
            Failure(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over the limit of {} MiB", limit >> 20),
            )
        };
        let too_slow =
            |_| Failure(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time".to_owned());
        let length = headers.get(header::CONTENT_LENGTH);
        let declared: usize =
            length.and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0);
        if declared > limit {
            discard(body).await;
            return Err(too_large());
        }
        let mut is_large = declared > SMALL_BODY;
        let mut place = turn_at(if is_large { &self.large } else { &self.small }).await;
        let mut deadline = Instant::now() + BODY_TIMEOUT;
        let mut bytes = Vec::with_capacity(declared);
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(too_slow)? {
            let chunk = chunk.map_err(|_| Failure::bad_request("the body broke off"))?;
            if bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            bytes.extend_from_slice(&chunk);
            // A body that declares no length shows only now that it is large.
            if !is_large && bytes.len() > SMALL_BODY {
                is_large = true;
                place = turn_at(&self.large).await;
                deadline = Instant::now() + BODY_TIMEOUT;
            }
        }
        Ok(Received { bytes, place })
    }

    /// Decodes a body off the runtime's thread, and gives what `store` makes of it.
    pub async fn process<T, Storing>(
        &self,
        Received { bytes, place }: Received,
        decode: impl FnOnce(Vec<u8>) -> Result<Decoded<T>, Failure> + Send + 'static,
        store: impl FnOnce(T) -> Storing + Send + 'static,
    ) -> Result<Storing::Output, Failure>
    where
        T: Send + 'static,
        Storing: Future<Output: Send + 'static> + Send,
    {
        let turn = turn_at(&self.decoding).await;
        // This is a task of its own, so that its memory still counts if the client hangs up.
        let work = tokio::spawn(async move {
            let _place = place;
            let decoding = tokio::task::spawn_blocking(move || decode(bytes));
            let Decoded { value, plain_size } = decoding.await.map_err(anyhow::Error::from)??;
            if plain_size <= TINY_BODY {
                drop(turn);
            }
            let stored = store(value).await;
            if plain_size > SMALL_BODY {
                // What one large body left free in one heap would not serve the next, in another.
                platform::give_back_free_memory();
            }
            Ok(stored)
        });
        work.await.map_err(anyhow::Error::from)?
    }
}

/// Reads a refused body for a moment: a client that is still writing would see a reset instead of
/// our answer.
pub async fn discard(body: Body) {
    let mut chunks = body.into_data_stream();
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(2) {
        let Ok(Some(Ok(_))) = timeout(Duration::from_millis(200), chunks.next()).await else {
            return;
        };
    }
}
