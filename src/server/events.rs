//! Serves the event API.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::bodies::Decoded;
use super::{Failure, Posted, Server};
use crate::agents::AGENTS;
use crate::enrich::json::{self, Lenient};
use crate::model::record::time::MILLI;
use crate::model::record::{Field, Filter};
use crate::spool::{Header, MAX_PAYLOAD};
use crate::store::{Kind, Page, Store, Stored};

pub const RECENT: usize = 300;
pub const MAX_RECENT: usize = 10_000;
const PAGE_BYTES: usize = 48 << 10;

/// A record with the extra names that clients of the `send_event.py` scripts read.
pub fn shown(Stored { id, record, .. }: &Stored) -> Value {
    let mut shown = record.shown(*id);
    for (name, field) in [
        ("source_app", Field::Project),
        ("session_id", Field::SessionId),
        ("hook_event_type", Field::EventType),
    ] {
        shown.insert(name.to_owned(), record.str(field).into());
    }
    shown.insert("timestamp".to_owned(), (record.time / MILLI).into());
    shown.into()
}

/// A few records as JSON texts, and the id to go on from.
pub struct ShownPage {
    pub records: Vec<String>,
    pub reached: i64,
}

/// The next records after `id`: at most `limit`, and few enough to be held for a slow client.
pub fn shown_after(
    store: &Store,
    id: i64,
    limit: usize,
    with_canaries: bool,
) -> anyhow::Result<ShownPage> {
    let Page { rows, reached, .. } = store.after(id, &[], limit, PAGE_BYTES)?;
    let visible = rows.iter().filter(|row| with_canaries || Kind::of(&row.record) != Kind::Canary);
    Ok(ShownPage { records: visible.map(|row| shown(row).to_string()).collect(), reached })
}

fn decode(bytes: Vec<u8>, sender: Header) -> Result<Decoded<Posted>, Failure> {
    let json::Parsed { value: mut payload, cut } =
        json::parse::<Value>(&bytes, false).map_err(Failure::bad_request)?;
    let source_app = payload.text("source_app").map(str::to_owned);
    if let Some(event_type) = payload.text("hook_event_type").map(str::to_owned) {
        let Value::Object(mut inner) = payload["payload"].take() else {
            return Err(Failure::bad_request("the envelope's payload must be an object"));
        };
        inner.insert("hook_event_name".to_owned(), event_type.into());
        inner.extend(payload.text("session_id").map(|id| ("session_id".to_owned(), id.into())));
        payload = inner.into();
    }
    let header = Header { source_app, ..sender };
    Ok(Decoded { value: Posted { header, payload, cut }, plain_size: bytes.len() })
}

async fn take(
    server: &Arc<Server>,
    headers: &HeaderMap,
    body: Body,
    sender: Header,
) -> Result<Json<Value>, Failure> {
    let received = server.bodies.receive(headers, body, MAX_PAYLOAD).await?;
    let storing_server = server.clone();
    let store = move |posted| storing_server.intake.event(posted);
    let committed =
        server.bodies.process(received, move |bytes| decode(bytes, sender), store).await?;
    let stored = committed.map_err(|_| server.store_failure())?.map_err(Failure::bad_request)?;
    Ok(Json(stored.as_ref().map_or_else(
        || json!({"ignored": "this payload makes no record; `hooktel status` counts it"}),
        shown,
    )))
}

pub async fn post_event(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Failure> {
    take(&server, &headers, body, Header::default()).await
}

/// The routes to which the agents can post their own payloads.
pub fn agents_routes() -> Router<Arc<Server>> {
    let mut router = Router::new();
    for agent in AGENTS {
        for route in agent.payloads.routes {
            let handler = async move |State(server): State<Arc<Server>>,
                                      headers: HeaderMap,
                                      body| {
                let sender = Header {
                    agent: agent.flag.to_owned(),
                    notify: route.takes_notify,
                    ..Header::default()
                };
                let answer = take(&server, &headers, body, sender).await?;
                Ok::<_, Failure>(if route.needs_empty_answer { Json(json!({})) } else { answer })
            };
            router = router.route(route.path, post(handler));
        }
    }
    router
}

#[derive(Deserialize)]
pub struct Recent {
    limit: Option<usize>,
}

/// The answer can be hundreds of megabytes, so it is read from the store as the client takes it.
pub async fn recent(
    State(server): State<Arc<Server>>,
    Query(query): Query<Recent>,
) -> Result<Response, Failure> {
    let limit = query.limit.unwrap_or(RECENT).min(MAX_RECENT);
    let bounds =
        server.store.read(move |store| Ok((store.id_before_last(limit)?, store.last_id()?)));
    let (after, last_id) = bounds.await?;
    let listing = Listing { server, after, last_id, separator: "" };
    let text = |text: &str| stream::once(std::future::ready(Ok(text.to_owned())));
    let array = text("[").chain(stream::try_unfold(listing, Listing::next_part)).chain(text("]"));
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(array)).into_response())
}

/// The records in `after + 1..=last_id`, on their way into a JSON array.
struct Listing {
    server: Arc<Server>,
    after: i64,
    last_id: i64,
    separator: &'static str,
}

impl Listing {
    async fn next_part(mut self) -> anyhow::Result<Option<(String, Listing)>> {
        let after = self.after;
        let left = (self.last_id - after).max(0) as usize;
        let page =
            self.server.store.read(move |store| shown_after(store, after, left, false)).await?;
        if page.reached == after {
            return Ok(None);
        }
        self.after = page.reached;
        let mut part = String::new();
        for record in page.records {
            part += self.separator;
            part += &record;
            self.separator = ",";
        }
        Ok(Some((part, self)))
    }
}

pub async fn filter_options(State(server): State<Arc<Server>>) -> Result<Json<Value>, Failure> {
    let options = |store: &Store| {
        let sessions: Vec<String> = store
            .sessions(&Filter::default(), RECENT)?
            .into_iter()
            .map(|session| session.session_id)
            .collect();
        Ok(json!({
            "source_apps": store.values_of(Field::Project)?,
            "session_ids": sessions,
            "hook_event_types": store.values_of(Field::EventType)?,
            "agent_tools": store.values_of(Field::AgentTool)?,
            "tool_types": store.values_of(Field::ToolType)?,
        }))
    };
    Ok(Json(server.store.read(options).await?))
}
