//! Routes what the live page asks. These routes serve the page alone, and may change with it.

mod actions;
mod answers;
mod news;
mod question;
mod session;

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use futures_util::future::OptionFuture;
use serde_json::Value;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::{Failure, Server};
use crate::store::Store;
use crate::system::platform;
use question::{Mistake, Parameters, Question};

const ANSWERS_AT_ONCE: usize = 4;
/// These hold something of each record in memory until they are done.
const ONE_AT_A_TIME: [&str; 3] = ["/api/session", "/api/findings", "/api/cited"];

type Answerer = fn(&Store, &Question) -> Result<Value>;

const QUESTIONS: [(&str, Answerer); 14] = [
    ("/api/budget", answers::budget),
    ("/api/cited", answers::cited),
    ("/api/event", answers::event),
    ("/api/feed", answers::feed),
    ("/api/findings", answers::findings),
    ("/api/marks", answers::marks),
    ("/api/now", answers::now),
    ("/api/overview", answers::overview),
    ("/api/permissions", answers::permissions),
    ("/api/pipeline", answers::pipeline),
    ("/api/report", answers::report),
    ("/api/session", session::answer),
    (question::SESSIONS, answers::sessions),
    ("/api/unused", answers::unused),
];

/// An answer that keeps its place until the client has taken the last of its bytes.
struct HeldAnswer {
    json: Vec<u8>,
    _place: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for HeldAnswer {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

async fn answer(
    server: Arc<Server>,
    path: &'static str,
    parameters: Parameters,
    answerer: Answerer,
    places: Arc<Semaphore>,
    room: Option<Arc<Mutex<()>>>,
) -> Result<impl IntoResponse, Failure> {
    let room = OptionFuture::from(room.map(Mutex::lock_owned)).await;
    let place = places.acquire_owned().await.map_err(anyhow::Error::from)?;
    let asked = server.clone();
    let held = server.store.read(move |store| {
        let question = Question::new(&asked, store, path, parameters)?;
        let json = serde_json::to_vec(&answerer(store, &question)?)?;
        if room.is_some() {
            // The next of these may run on another thread, which has a heap of its own.
            platform::give_back_free_memory();
        }
        Ok((HeldAnswer { json, _place: place }, store.take_shortfall()?))
    });
    let (held, shortfall) = held.await.map_err(|error| match error.downcast() {
        Ok(Mistake(cause)) => Failure::bad_request(cause),
        Err(fault) => Failure::from(fault),
    })?;
    let shortfall = shortfall.map(|words| [("hooktel-shortfall", words)]);
    Ok(([(CONTENT_TYPE, "application/json")], shortfall, Bytes::from_owner(held)))
}

pub fn routes() -> Router<Arc<Server>> {
    let places = Arc::new(Semaphore::new(ANSWERS_AT_ONCE));
    let large_room = Arc::new(Mutex::new(()));
    let mut router = Router::new();
    for (path, answerer) in QUESTIONS {
        let places = places.clone();
        let room = ONE_AT_A_TIME.contains(&path).then(|| large_room.clone());
        let handler = move |State(server), Query(parameters)| {
            answer(server, path, Parameters(parameters), answerer, places, room)
        };
        router = router.route(path, get(handler));
    }
    router
        .route("/api/news", get(news::open))
        .route("/api/check", post(actions::check))
        .route("/api/mark", post(actions::mark))
        .route("/api/drawn", post(actions::drawn))
}
