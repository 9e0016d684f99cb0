//! Serves the live page's files, which are built into the program.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

use super::Server;
use crate::model::record::Field;

macro_rules! files {
    ($($name:literal),*) => {
        &[$((concat!("/", $name), include_str!(concat!("../../web/page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files!(
    "style.css",
    "icon.svg",
    "app.js",
    "core/address.js",
    "core/aiming.js",
    "core/answers.js",
    "core/drawing.js",
    "core/format.js",
    "core/live.js",
    "core/navigation.js",
    "core/render.js",
    "core/signing.js",
    "parts/chart.js",
    "parts/detail.js",
    "parts/events.js",
    "parts/figures.js",
    "parts/filters.js",
    "parts/header.js",
    "parts/marking.js",
    "parts/meters.js",
    "parts/table.js",
    "parts/widgets.js",
    "views/breakdowns.js",
    "views/changes.js",
    "views/comparison.js",
    "views/context.js",
    "views/feed.js",
    "views/findings.js",
    "views/overview.js",
    "views/permissions.js",
    "views/pipeline.js",
    "views/replay.js",
    "views/session.js",
    "views/sessions.js",
    "views/spend.js",
    "views/steps.js",
    "views/unused.js",
    "views/waterfall.js"
);

/// The page is told the fields' names, by which it knows a filter from any other parameter.
/// `session` is empty unless the browser has just signed in.
pub fn index(session: &str) -> Html<String> {
    let in_records = Field::ALL.iter().filter(|field| **field != Field::EditHashes);
    let names: Vec<&str> = in_records.map(|field| field.name()).collect();
    let page = include_str!("../../web/page/index.html").replace("{fields}", &names.join(" "));
    Html(page.replace("{session}", session))
}

pub fn files() -> Router<Arc<Server>> {
    FILES.iter().fold(Router::new(), |routes, &(path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        routes.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    })
}
