//! Serves HTTP: the event API, the stream, the gateway's receiver and the live page.

mod access;
mod api;
mod bodies;
mod connections;
mod events;
mod grpc;
mod keys;
mod otlp;
mod page;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, oneshot, watch};

use crate::otlp::gateway::{Delivery, Gateway};
use crate::spool::Header;
use crate::store::control::DaemonState;
use crate::store::{Change, Handle, Stored};
use crate::system::config::{Config, local_url};
use crate::system::home::Home;
use access::Area;
use bodies::Bodies;
pub use keys::Keys;

const REBIND: Duration = Duration::from_secs(2);

/// A payload that came over HTTP.
pub struct Posted {
    pub header: Header,
    pub payload: Value,
    pub cut: bool,
}

/// The way into the store. Each answer comes after the commit, and none comes if that fails.
pub trait Intake: Send + Sync {
    /// Gives the record, none for a payload that makes no record, or why the payload is unfit.
    fn event(&self, posted: Posted) -> oneshot::Receiver<Result<Option<Stored>, String>>;
    fn native(&self, deliveries: Vec<Delivery>) -> oneshot::Receiver<()>;
}

pub struct Server {
    home: Home,
    instance_id: String,
    keys: Arc<Keys>,
    store: Handle,
    config: watch::Receiver<Arc<Config>>,
    daemon_state: watch::Sender<DaemonState>,
    intake: Box<dyn Intake>,
    gateway: Gateway,
    bodies: Bodies,
    streams: stream::Allowance,
    /// Held while a check that the page has asked for runs.
    checking: Arc<Mutex<()>>,
}

impl Server {
    pub fn new(
        home: Home,
        instance_id: String,
        keys: Arc<Keys>,
        store: Handle,
        config: watch::Receiver<Arc<Config>>,
        daemon_state: watch::Sender<DaemonState>,
        intake: Box<dyn Intake>,
    ) -> Arc<Server> {
        Arc::new(Server {
            home,
            instance_id,
            keys,
            store,
            config,
            daemon_state,
            intake,
            gateway: Gateway::default(),
            bodies: Bodies::new(),
            streams: stream::Allowance::new(),
            checking: Arc::default(),
        })
    }

    pub fn has_listeners(&self) -> bool {
        self.streams.is_in_use()
    }

    fn store_failure(&self) -> Failure {
        let cause = self
            .daemon_state
            .borrow()
            .store_error
            .clone()
            .unwrap_or_else(|| "see the daemon's log".to_owned());
        Failure(StatusCode::SERVICE_UNAVAILABLE, format!("the store does not take writes: {cause}"))
    }
}

struct Failure(StatusCode, String);

impl Failure {
    fn bad_request(cause: impl ToString) -> Failure {
        Failure(StatusCode::BAD_REQUEST, cause.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Failure(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

fn routes(server: Arc<Server>) -> Router {
    let guard = |area| middleware::from_fn_with_state((server.clone(), area), access::guard);
    let writing = Router::new()
        .route("/events", post(events::post_event))
        .merge(events::agents_routes())
        .merge(otlp::routes())
        .route_layer(guard(Area::Writing));
    let reading = Router::new()
        .route("/events/recent", get(events::recent))
        .route("/events/filter-options", get(events::filter_options))
        .route("/stream", get(stream::open))
        .route_layer(guard(Area::Reading));
    let unknown = async || Failure(StatusCode::NOT_FOUND, "no such route".to_owned());
    writing
        .merge(reading)
        .merge(api::routes().route_layer(guard(Area::Page)))
        .merge(page::files())
        .route("/", get(access::sign_in))
        .route("/health", get(health))
        .fallback(unknown)
        .layer(middleware::map_response(access::harden))
        .with_state(server)
}

async fn health(server: axum::extract::State<Arc<Server>>) -> Result<Json<Value>, Failure> {
    // Every transaction first takes what waits in the spool, so an empty one proves both.
    match tokio::time::timeout(Duration::from_secs(5), server.store.write(Change::Nothing)).await {
        Ok(Ok(())) => Ok(Json(json!({"status": "ok"}))),
        Ok(Err(_)) => Err(server.store_failure()),
        Err(_) => Err(Failure(
            StatusCode::SERVICE_UNAVAILABLE,
            "the store has not answered for 5 seconds".to_owned(),
        )),
    }
}

/// Serves for ever, following the config's `listen`. A busy port is reported and tried again;
/// nothing else waits for it.
pub async fn serve(server: Arc<Server>) {
    let mut config = server.config.clone();
    loop {
        let address = config.borrow_and_update().listen;
        let serving = async {
            match TcpListener::bind(address).await {
                Ok(listener) => {
                    server.daemon_state.send_modify(|daemon_state| {
                        (daemon_state.url, daemon_state.port_error) =
                            (listener.local_addr().ok().map(local_url), None)
                    });
                    connections::accept(listener, routes(server.clone())).await;
                }
                Err(error) => server.daemon_state.send_modify(|daemon_state| {
                    (daemon_state.url, daemon_state.port_error) =
                        (None, Some(format!("cannot listen on {address}: {error}")))
                }),
            }
            tokio::time::sleep(REBIND).await;
        };
        tokio::select! {
            () = serving => {}
            _ = async { config.wait_for(|config| config.listen != address).await.map(drop) } => {}
        }
    }
}
