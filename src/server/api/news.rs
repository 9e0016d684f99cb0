//! Tells the page when to ask again. It carries no records, so a flood of them costs the page
//! nothing, and the page never has to judge what matches its filters.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use serde_json::json;

use crate::server::stream::{self, HEARTBEAT};
use crate::server::{Failure, Server};
use crate::store::Store;

/// News that comes faster than this is told once.
const LEAST_GAP: Duration = Duration::from_millis(25);

pub async fn open(
    State(server): State<Arc<Server>>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Failure> {
    stream::accept(server, upgrade, |server, socket| async move { tell(&server, socket).await })
}

async fn tell(server: &Server, mut socket: WebSocket) -> Result<()> {
    let mut news = server.store.news();
    news.mark_changed();
    loop {
        let message = tokio::select! {
            _ = news.changed() => {
                json!({"type": "news", "last_id": server.store.read(Store::last_id).await?})
            }
            () = tokio::time::sleep(HEARTBEAT) => json!({"type": "heartbeat"}),
            incoming = socket.recv() => match incoming {
                Some(Ok(_)) => continue,
                None | Some(Err(_)) => return Ok(()),
            }
        };
        socket.send(Message::text(message.to_string())).await?;
        tokio::time::sleep(LEAST_GAP).await;
    }
}
