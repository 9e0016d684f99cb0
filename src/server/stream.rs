//! The WebSocket stream. Each client is a cursor over the store, so a slow one holds back nobody and misses nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::response::Response;
use futures_util::SinkExt;
use serde::Deserialize;

use super::Hub;
use super::events::{MAX_RECENT, RECENT, shown_after};

const HEARTBEAT: Duration = Duration::from_secs(2);
const STEP: usize = 500;

#[derive(Deserialize)]
pub struct Options {
    after: Option<i64>,
    /// Also send `{"type":"heartbeat"}` when there is nothing else, so that silence means a fault.
    #[serde(default)]
    heartbeat: bool,
    #[serde(default)]
    canaries: bool,
}

pub async fn open(
    State(hub): State<Arc<Hub>>,
    Query(options): Query<Options>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let mut rotations = hub.keys.rotations();
    upgrade.max_message_size(4096).on_upgrade(move |socket| async move {
        tokio::select! {
            biased;
            // Whoever opened this with a token that has been replaced must not go on reading.
            _ = rotations.changed() => {}
            _ = follow(&hub, socket, options) => {}
        }
    })
}

async fn follow(
    hub: &Hub,
    mut socket: WebSocket,
    Options { after, heartbeat, canaries }: Options,
) -> Result<()> {
    let _listening = hub.listeners.clone();
    let mut news = hub.store.news();
    let initial = hub.store.read(move |store| {
        // An id past the end comes from a store that was since replaced.
        let last_id = store.last_id()?;
        let start =
            after.filter(|id| *id <= last_id).map_or_else(|| store.id_before_last(RECENT), Ok)?;
        shown_after(store, start, MAX_RECENT, canaries)
    });
    let (records, mut cursor) = initial.await?;
    socket
        .send(Message::text(format!(r#"{{"type":"initial","data":[{}]}}"#, records.join(","))))
        .await?;
    drop(records);
    loop {
        news.mark_unchanged();
        let step = hub.store.read(move |store| {
            anyhow::ensure!(cursor <= store.last_id()?, "the store was replaced");
            shown_after(store, cursor, STEP, canaries)
        });
        let (records, reached) = step.await?;
        for record in records {
            socket.feed(Message::text(format!(r#"{{"type":"event","data":{record}}}"#))).await?;
        }
        socket.flush().await?;
        let mut caught_up = std::mem::replace(&mut cursor, reached) == reached;
        while caught_up {
            tokio::select! {
                _ = news.changed() => caught_up = false,
                () = tokio::time::sleep(HEARTBEAT), if heartbeat => socket.send(Message::text(r#"{"type":"heartbeat"}"#)).await?,
                incoming = socket.recv() => if matches!(incoming, None | Some(Err(_))) { return Ok(()) },
            }
        }
    }
}
