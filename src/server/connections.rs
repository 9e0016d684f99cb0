//! Accepts connections, and bounds how many there are and what each may hold.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;

use crate::store::control::POLL;
use crate::system::platform;

/// Further connections wait in the system's queue. A stream no longer counts once it is open.
const MAX_CONNECTIONS: usize = 512;
const BUFFER: usize = 64 << 10;
/// Left to itself, the kernel takes megabytes for a client that reads nothing.
const KERNEL_SEND_BUFFER: usize = 128 << 10;
/// A client that has taken none of our bytes for this long is dropped.
const STALL: Duration = Duration::from_secs(60);
/// So is one that sends no request for this long.
const IDLE: Duration = Duration::from_secs(120);

/// Never returns.
pub async fn accept(listener: TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((connection, _)) = listener.accept().await else {
            // The process is out of descriptors, for now.
            tokio::time::sleep(POLL).await;
            continue;
        };
        let routes = routes.clone();
        tokio::spawn(async move {
            converse(connection, routes).await;
            drop(place);
        });
    }
}

async fn converse(connection: TcpStream, routes: Router) {
    let _ = connection.set_nodelay(true);
    let _ = platform::limit_unsent_bytes(&connection, KERNEL_SEND_BUFFER);
    if tokio::time::timeout(IDLE, connection.readable()).await.is_err() {
        return;
    }
    let mut connection = TimeoutStream::new(connection);
    connection.set_write_timeout(Some(STALL));
    let mut http = Builder::new(TokioExecutor::new());
    http.http1().max_buf_size(BUFFER).timer(TokioTimer::new()).header_read_timeout(IDLE);
    http.http2()
        .max_concurrent_streams(1)
        .max_send_buf_size(BUFFER)
        .initial_connection_window_size(BUFFER as u32);
    let service = TowerToHyperService::new(routes);
    let _ = http.serve_connection_with_upgrades(TokioIo::new(Box::pin(connection)), service).await;
}
