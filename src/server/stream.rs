//! Serves the WebSocket stream. Each client is a cursor over the store, so a slow one holds back
//! nobody and misses nothing.
//!
//! A client holds one small page of records at a time. Only its first message, the replay, can be
//! larger, and all replays share one allowance of memory. What does not fit follows as events.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::SinkExt;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::events::{MAX_RECENT, RECENT, shown_after};
use super::{Failure, Server};
use crate::store::Store;

pub const HEARTBEAT: Duration = Duration::from_secs(2);
const MAX_STREAMS: usize = 256;
const MAX_REPLAY_BYTES: usize = 16 << 20;
/// A replay takes twice its size while it is being sent.
const ALL_REPLAYS_BYTES: usize = 24 << 20;
const SOCKET_BUFFER: usize = 4 << 10;

/// What all streams together may take.
pub struct Allowance {
    streams: Arc<Semaphore>,
    replay_bytes: Arc<Semaphore>,
}

impl Allowance {
    pub fn new() -> Allowance {
        Allowance {
            streams: Arc::new(Semaphore::new(MAX_STREAMS)),
            replay_bytes: Arc::new(Semaphore::new(ALL_REPLAYS_BYTES)),
        }
    }

    pub fn is_in_use(&self) -> bool {
        self.streams.available_permits() < MAX_STREAMS
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Options {
    after: Option<i64>,
    /// Also send `{"type":"heartbeat"}` when there is nothing else, so that silence means a fault.
    #[serde(default)]
    heartbeat: bool,
    #[serde(default)]
    canaries: bool,
}

pub async fn open(
    State(server): State<Arc<Server>>,
    Query(options): Query<Options>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Failure> {
    let serve =
        move |server: Arc<Server>, socket| async move { follow(&server, socket, options).await };
    accept(server, upgrade, serve)
}

/// Opens a socket within the limits that all streams share, and lets `serve` write to it.
pub fn accept<Served: Future<Output = Result<()>> + Send>(
    server: Arc<Server>,
    upgrade: WebSocketUpgrade,
    serve: impl FnOnce(Arc<Server>, WebSocket) -> Served + Send + 'static,
) -> Result<Response, Failure> {
    let Ok(place) = server.streams.streams.clone().try_acquire_owned() else {
        let cause = format!("{MAX_STREAMS} streams are open, which is the limit");
        return Err(Failure(StatusCode::SERVICE_UNAVAILABLE, cause));
    };
    let mut rotations = server.keys.rotations();
    let upgrade = upgrade
        .max_message_size(SOCKET_BUFFER)
        .max_frame_size(SOCKET_BUFFER)
        .read_buffer_size(SOCKET_BUFFER)
        .write_buffer_size(SOCKET_BUFFER);
    Ok(upgrade.on_upgrade(move |socket| async move {
        tokio::select! {
            biased;
            // Whoever opened this with a token that has been replaced must not go on reading.
            _ = rotations.changed() => {}
            _ = serve(server, socket) => {}
        }
        drop(place);
    }))
}

struct Replay {
    message: String,
    reached: i64,
    /// A socket keeps a buffer as large as its largest message, so this is held until it closes.
    allowance: Vec<OwnedSemaphorePermit>,
}

fn replay(store: &Store, options: Options, allowed: &Arc<Semaphore>) -> Result<Replay> {
    // An id past the end comes from a store that was since replaced.
    let last_id = store.last_id()?;
    let start = match options.after {
        Some(id) if id <= last_id => id,
        _ => store.id_before_last(RECENT)?,
    };
    let message = r#"{"type":"initial","data":["#.to_owned();
    let mut replay = Replay { message, reached: start, allowance: Vec::new() };
    let mut count = 0;
    loop {
        let page = shown_after(store, replay.reached, MAX_RECENT - count, options.canaries)?;
        let text = page.records.join(",");
        let is_too_long = replay.message.len() + text.len() + ",]}".len() > MAX_REPLAY_BYTES;
        if page.reached == replay.reached || is_too_long {
            break;
        }
        // Every client may have its first page.
        if count > 0 && !text.is_empty() {
            let Ok(bytes) = allowed.clone().try_acquire_many_owned(text.len() as u32) else {
                break;
            };
            replay.allowance.push(bytes);
            replay.message.push(',');
        }
        replay.message += &text;
        replay.reached = page.reached;
        count += page.records.len();
    }
    replay.message += "]}";
    Ok(replay)
}

async fn follow(server: &Server, mut socket: WebSocket, options: Options) -> Result<()> {
    let mut news = server.store.news();
    let allowed = server.streams.replay_bytes.clone();
    let Replay { message, reached: mut cursor, allowance: _held } =
        server.store.read(move |store| replay(store, options, &allowed)).await?;
    socket.send(Message::text(message)).await?;
    loop {
        news.mark_unchanged();
        let next_page = server.store.read(move |store| {
            anyhow::ensure!(cursor <= store.last_id()?, "the store was replaced");
            shown_after(store, cursor, MAX_RECENT, options.canaries)
        });
        let page = next_page.await?;
        for record in page.records {
            socket.feed(Message::text(format!(r#"{{"type":"event","data":{record}}}"#))).await?;
        }
        socket.flush().await?;
        let mut caught_up = page.reached == cursor;
        cursor = page.reached;
        while caught_up {
            tokio::select! {
                _ = news.changed() => caught_up = false,
                () = tokio::time::sleep(HEARTBEAT), if options.heartbeat => {
                    socket.send(Message::text(r#"{"type":"heartbeat"}"#)).await?;
                }
                incoming = socket.recv() => {
                    if matches!(incoming, None | Some(Err(_))) {
                        return Ok(());
                    }
                }
            }
        }
    }
}
