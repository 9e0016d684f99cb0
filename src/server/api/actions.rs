//! Carries out the few things that the page may do.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::health::doctor;
use crate::insight::marks;
use crate::model::record::moment::parse_moment;
use crate::model::record::time::{self};
use crate::server::{Failure, Server};
use crate::store::control::{self, PATIENCE, Request};
use crate::system::platform;

const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `doctor` on the agents that `init` has wired, and answers once its verdict is stored.
pub async fn check(State(server): State<Arc<Server>>) -> Result<Json<Value>, Failure> {
    // The check runs the commands in the settings, which root must not do for another user.
    if platform::is_root_in_anothers_folder(&server.home.state_dir) {
        let cause = "the daemon runs as root in another user's folder; run `hooktel doctor`";
        return Err(Failure(StatusCode::FORBIDDEN, cause.to_owned()));
    }
    let Ok(only_check) = server.checking.clone().try_lock_owned() else {
        return Err(Failure(StatusCode::CONFLICT, "a check is running already".to_owned()));
    };
    let checked = tokio::task::spawn_blocking(move || {
        let _held = only_check;
        doctor::check_as_installed(&server.home, CHECK_TIMEOUT)
    });
    checked.await.map_err(anyhow::Error::from)??;
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
pub struct NewMark {
    label: String,
    project: Option<String>,
    at: Option<String>,
}

pub async fn mark(
    State(server): State<Arc<Server>>,
    Query(NewMark { label, project, at }): Query<NewMark>,
) -> Result<Json<Value>, Failure> {
    let at = at.as_deref().map(parse_moment).transpose().map_err(Failure::bad_request)?;
    if at.is_some_and(|at| at > time::now()) {
        return Err(Failure::bad_request("a mark cannot lie in the future"));
    }
    let config = server.config.borrow().clone();
    let record =
        marks::new_record(&label, project.as_deref(), at.unwrap_or_else(time::now), &config)
            .map_err(Failure::bad_request)?;
    let answer = json!(record.fields);
    let request = Request::Append { records: vec![record], note: None };
    let stored =
        tokio::task::spawn_blocking(move || control::ask(&server.home, &request, PATIENCE));
    stored.await.map_err(anyhow::Error::from)??;
    Ok(Json(answer))
}

#[derive(Deserialize)]
pub struct Drawn {
    id: i64,
}

pub async fn drawn(
    State(server): State<Arc<Server>>,
    Query(Drawn { id }): Query<Drawn>,
) -> Json<Value> {
    server.daemon_state.send_modify(|daemon_state| daemon_state.drawn = Some((id, time::now())));
    Json(json!({}))
}
