//! Answers what the live page asks. These routes serve the page alone, and may change with it.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Json, Router};
use clap::ValueEnum;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::events::shown;
use super::{Failure, Server};
use crate::agents::UserFolders;
use crate::config::Budget;
use crate::health::status::Status;
use crate::home::Home;
use crate::insight::{
    self, budget, compare, findings, marks, overview, permissions, replay, report, run, sessions,
    unused,
};
use crate::install::InstallRecord;
use crate::record::time::{self, parse_moment};
use crate::record::{Field, Filter};
use crate::store::{Kind, Order, Store};

const FEED_ROWS: usize = 200;
const SESSION_ROWS: usize = 200;
const WATERFALL_ROWS: usize = 3000;

const ANSWERS_AT_ONCE: usize = 4;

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

type Parameters = Query<Vec<(String, String)>>;

/// What a route was asked, with the settings that bear on its answer.
struct Question {
    filter: Filter,
    parameters: Vec<(String, String)>,
    budget: Budget,
    home: Home,
}

impl Question {
    fn all<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.parameters.iter().filter(move |(name, _)| name == wanted);
        named.map(|(_, value)| value.as_str())
    }

    fn sort<T: ValueEnum>(&self) -> Result<Option<T>> {
        let parse = |name| T::from_str(name, false).map_err(|cause| Mistake(cause).into());
        self.all("sort").next().map(parse).transpose()
    }
}

/// An error in the question, and not in the store.
#[derive(Debug)]
struct Mistake(String);

impl std::fmt::Display for Mistake {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Mistake {}

/// `since`, `until` and `q`, and any field's name with the value that it must have.
fn filter_of(parameters: &[(String, String)]) -> Result<Filter, Failure> {
    let mut filter = Filter::default();
    for (name, value) in parameters {
        match (name.as_str(), Field::named(name)) {
            ("since", _) => filter.since = Some(parse_moment(value).map_err(Failure::bad_request)?),
            ("until", _) => filter.until = Some(parse_moment(value).map_err(Failure::bad_request)?),
            ("q", _) => filter.search = Some(value.clone()),
            (_, Some(field)) => filter = filter.with(field, value),
            _ => {}
        }
    }
    Ok(filter)
}

pub fn routes() -> Router<Arc<Server>> {
    let places = Arc::new(Semaphore::new(ANSWERS_AT_ONCE));
    let question = |answer: fn(&Store, &Question) -> Result<Value>| {
        let places = places.clone();
        get(move |State(server): State<Arc<Server>>, Query(parameters): Parameters| async move {
            let filter = filter_of(&parameters)?;
            let budget = server.config.borrow().budget;
            let home = server.home.clone();
            let place = places.acquire_owned().await.map_err(anyhow::Error::from)?;
            let held = server.store.read(move |store| {
                let filter =
                    insight::resolve(store, filter).map_err(|it| Mistake(it.to_string()))?;
                let question = Question { filter, parameters, budget, home };
                let json = serde_json::to_vec(&answer(store, &question)?)?;
                Ok(HeldAnswer { json, _place: place })
            });
            let held = held.await.map_err(|error| match error.downcast() {
                Ok(Mistake(cause)) => Failure::bad_request(cause),
                Err(fault) => Failure::from(fault),
            })?;
            Ok::<_, Failure>(([(CONTENT_TYPE, "application/json")], Bytes::from_owner(held)))
        })
    };
    Router::new()
        .route(
            "/api/overview",
            question(|store, asked| Ok(json!(overview::overview(store, &asked.filter)?))),
        )
        .route("/api/feed", question(feed))
        .route("/api/report", question(report))
        .route("/api/sessions", question(sessions))
        .route("/api/show", question(show))
        .route(
            "/api/permissions",
            question(|store, asked| Ok(json!(permissions::permissions(store, &asked.filter)?))),
        )
        .route("/api/unused", question(unused))
        .route(
            "/api/budget",
            question(|store, asked| Ok(json!(budget::standing(store, asked.budget)?))),
        )
        .route("/api/session", question(session))
        .route("/api/findings", question(findings))
        .route("/api/pipeline", get(pipeline))
        .route("/api/drawn", post(drawn))
}

fn feed(store: &Store, Question { filter, .. }: &Question) -> Result<Value> {
    Ok(
        json!({"last_id": store.last_id()?, "records": store.last(filter, &[], FEED_ROWS)?.iter().map(shown).collect::<Value>()}),
    )
}

fn report(store: &Store, asked: &Question) -> Result<Value> {
    let by = asked.all("by").map(|name| name.parse().map_err(Mistake));
    let by = by.collect::<Result<Vec<_>, _>>()?;
    Ok(json!(report::report(store, &asked.filter, &by, asked.sort()?)?))
}

/// `offset` is the number of sessions to pass over.
fn sessions(store: &Store, asked: &Question) -> Result<Value> {
    let offset = asked.all("offset").next().map(str::parse::<usize>).transpose();
    let offset = offset.map_err(|cause| Mistake(format!("offset: {cause}")))?.unwrap_or(0);
    let page = offset..offset.saturating_add(SESSION_ROWS);
    let listing = sessions::list(store, &asked.filter, asked.sort()?.unwrap_or_default(), page)?;
    Ok(json!(listing.sessions))
}

fn show(store: &Store, asked: &Question) -> Result<Value> {
    let session = store.session(asked.filter.pinned(Field::SessionId).unwrap_or("last"))?;
    Ok(json!(session.map(|it| replay::replay(store, &it.session_id)).transpose()?))
}

/// The daemon is in no project, so this covers the user's own settings.
fn unused(store: &Store, asked: &Question) -> Result<Value> {
    let folders = UserFolders::as_installed(&InstallRecord::load(&asked.home));
    Ok(json!(unused::unused(store, &asked.filter, None, &folders)?))
}

fn session(store: &Store, Question { filter, .. }: &Question) -> Result<Value> {
    let Some(session) = store.session(filter.pinned(Field::SessionId).unwrap_or("last"))? else {
        return Ok(Value::Null);
    };
    let own = Filter::default().with(Field::SessionId, &session.session_id);
    let kinds = [Kind::Call, Kind::Request, Kind::Turn, Kind::Milestone];
    let mut rows = Vec::new();
    store.select(&own, &kinds, Order::NewestFirst, |mut row| {
        row.record.remove(Field::Detail);
        rows.push(row);
        if rows.len() < WATERFALL_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    rows.reverse();
    Ok(
        json!({"run": run::explain(store, &session.session_id)?, "truncated": rows.len() == WATERFALL_ROWS, "records": rows.iter().map(shown).collect::<Value>()}),
    )
}

/// `label` picks the mark to compare around.
fn findings(store: &Store, Question { filter, budget, .. }: &Question) -> Result<Value> {
    let mut work = filter.clone();
    work.conditions.retain(|condition| condition.field != Field::Label);
    let marks = marks::all(store)?;
    let chosen = marks::choose(&marks, filter.pinned(Field::Label), &work).ok();
    Ok(json!({
        "findings": findings::find(store, &work, *budget)?,
        "marks": marks.iter().map(|mark| mark.label.as_str()).collect::<Value>(),
        "comparison": chosen.map(|mark| compare::around(store, &work, mark, &marks)).transpose()?,
    }))
}

async fn pipeline(State(server): State<Arc<Server>>) -> Result<Json<Value>, Failure> {
    let (home, daemon_state, sample) =
        (server.home.clone(), server.daemon_state.borrow().clone(), server.config.borrow().sample);
    let answer = server.store.read(move |store| {
        let status = Status::read(&home, store, Ok(Some(daemon_state)))?;
        Ok(json!({"sample": sample, "problems": status.now.problems.iter().map(|it| &it.message).collect::<Vec<_>>(), "status": status, "check": crate::health::last_receipts(store)?}))
    });
    Ok(Json(answer.await?))
}

#[derive(serde::Deserialize)]
struct Drawn {
    id: i64,
}

async fn drawn(
    State(server): State<Arc<Server>>,
    Query(Drawn { id }): Query<Drawn>,
) -> Json<Value> {
    server.daemon_state.send_modify(|daemon_state| daemon_state.drawn = Some((id, time::now())));
    Json(json!({}))
}
