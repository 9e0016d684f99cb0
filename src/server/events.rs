//! The event API.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Failure, Hub, Posted, read_body};
use crate::agents::json::{self, Lenient};
use crate::record::time::MILLI;
use crate::record::{Field, Filter};
use crate::spool::{Header, MAX_PAYLOAD};
use crate::store::{Kind, Page, Store, Stored};

pub const RECENT: usize = 300;
pub const MAX_RECENT: usize = 10_000;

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

/// The records after `id` as they are shown, and the id to go on from.
pub fn shown_after(
    store: &Store,
    id: i64,
    limit: usize,
    with_canaries: bool,
) -> anyhow::Result<(Vec<String>, i64)> {
    let Page { rows, reached, .. } = store.after(id, &[], limit, 16 << 20)?;
    let visible = rows.iter().filter(|row| with_canaries || Kind::of(&row.record) != Kind::Canary);
    Ok((visible.map(|row| shown(row).to_string()).collect(), reached))
}

async fn take(
    hub: &Hub,
    headers: &HeaderMap,
    body: Body,
    notify: bool,
) -> Result<Json<Value>, Failure> {
    let _permit = hub.bodies.acquire().await;
    let bytes = read_body(headers, body, MAX_PAYLOAD).await?;
    let parsed = tokio::task::spawn_blocking(move || json::parse::<Value>(&bytes, false))
        .await
        .map_err(anyhow::Error::from)?;
    let json::Parsed { value: mut payload, cut } = parsed.map_err(Failure::bad_request)?;
    let source_app = payload.text("source_app").map(str::to_owned);
    if let Some(event_type) = payload.text("hook_event_type").map(str::to_owned) {
        let Value::Object(mut inner) = payload["payload"].take() else {
            return Err(Failure::bad_request("the envelope's payload must be an object"));
        };
        inner.insert("hook_event_name".to_owned(), event_type.into());
        inner.extend(payload.text("session_id").map(|id| ("session_id".to_owned(), id.into())));
        payload = inner.into();
    }
    let stored = hub.intake.event(Posted {
        header: Header { notify, source_app, ..Header::default() },
        payload,
        cut,
    });
    let stored = stored.await.map_err(|_| hub.store_failure())?.map_err(Failure::bad_request)?;
    Ok(Json(stored.as_ref().map_or_else(
        || json!({"ignored": "this payload makes no record; `hooktel status` counts it"}),
        shown,
    )))
}

pub async fn post_event(
    State(hub): State<Arc<Hub>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Failure> {
    take(&hub, &headers, body, false).await
}

/// Claude Code reads the answer as a decision, so it is always empty.
pub async fn post_hook(
    State(hub): State<Arc<Hub>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Failure> {
    take(&hub, &headers, body, false).await.map(|_| Json(json!({})))
}

pub async fn post_notify(
    State(hub): State<Arc<Hub>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Failure> {
    take(&hub, &headers, body, true).await
}

#[derive(Deserialize)]
pub struct Recent {
    limit: Option<usize>,
}

pub async fn recent(
    State(hub): State<Arc<Hub>>,
    Query(query): Query<Recent>,
) -> Result<Json<Vec<Value>>, Failure> {
    let limit = query.limit.unwrap_or(RECENT).min(MAX_RECENT);
    let rows = hub
        .store
        .read(move |store| {
            store.after(store.id_before_last(limit)?, &[], usize::MAX >> 1, usize::MAX)
        })
        .await?;
    Ok(Json(
        rows.rows.iter().filter(|row| Kind::of(&row.record) != Kind::Canary).map(shown).collect(),
    ))
}

pub async fn filter_options(State(hub): State<Arc<Hub>>) -> Result<Json<Value>, Failure> {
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
    Ok(Json(hub.store.read(options).await?))
}
