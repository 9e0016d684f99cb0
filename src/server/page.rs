//! Serves the live page's files, which are built into the program.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

use super::Server;

macro_rules! files {
    ($($name:literal),*) => { &[$((concat!("/", $name), include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "style.css",
    "icon.svg",
    "app.js",
    "api.js",
    "charts.js",
    "detail.js",
    "dom.js",
    "feed.js",
    "findings.js",
    "format.js",
    "live.js",
    "overview.js",
    "pipeline.js",
    "place.js",
    "session.js",
    "sessions.js",
    "waterfall.js"
);

pub async fn index() -> Html<&'static str> {
    Html(include_str!("page/index.html"))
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
